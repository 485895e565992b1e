#include "python/bridge/environment.h"

#include <algorithm>
#include <array>

#include "python/bridge/operands.h"
#include "python/bridge/torch_api.h"

namespace vkc::bridge {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view nesting = "autocast_nesting";
constexpr std::string_view forward_level = "forward_ad_level";
constexpr std::string_view saved_tensor_hooks = "has_saved_tensor_hooks";

constexpr std::array getters{
    "is_grad_enabled"sv,
    "is_autocast_enabled"sv,
    "get_autocast_dtype"sv,
    "is_autocast_cache_enabled"sv,
    "get_default_dtype"sv,
    "_get_default_device"sv,
    "is_inference_mode_enabled"sv,
    "is_anomaly_enabled"sv,
    "_get_tracing_state"sv,
    "_is_tracing"sv,
    "_are_functorch_transforms_active"sv,
    "_is_torch_function_enabled"sv,
    "_is_torch_function_mode_enabled"sv,
    "_is_torch_function_all_disabled"sv,
    "_len_torch_function_stack"sv,
    "_len_torch_dispatch_stack"sv,
    "_is_fwd_grad_enabled"sv,
    "_is_any_autocast_enabled"sv,
    "_get_deterministic_algorithms"sv,
    "_get_deterministic_algorithms_warn_only"sv,
    "_get_privateuse1_backend_name"sv,
    "_get_float32_matmul_precision"sv,
    "get_num_threads"sv,
    "_accelerator_getAccelerator"sv,
};

constexpr std::array<std::pair<std::string_view, std::string_view>, 9> setters{{
    {"_set_grad_enabled", "is_grad_enabled"},
    {"set_autocast_enabled", "is_autocast_enabled"},
    {"set_autocast_dtype", "get_autocast_dtype"},
    {"set_autocast_cache_enabled", "is_autocast_cache_enabled"},
    {"_set_sdp_use_cudnn", "_get_cudnn_sdp_enabled"},
    {"_set_sdp_use_flash", "_get_flash_sdp_enabled"},
    {"_set_sdp_use_math", "_get_math_sdp_enabled"},
    {"_set_sdp_use_mem_efficient", "_get_mem_efficient_sdp_enabled"},
    {"_set_sdp_use_overrideable", "_get_overrideable_sdp_enabled"},
}};

// Their results depend on their arguments alone.
constexpr std::array pure_functions{"device"sv, "finfo"sv, "iinfo"sv, "_is_autocast_available"sv,
                                    "_log_api_usage_once"sv};

[[noreturn]] void refuse() {
  throw ops::Refusal{BreakKind::OpaqueCall, "it has no model for these arguments"};
}

bool is_getter(std::string_view name) {
  return std::ranges::count(getters, name) != 0 ||
         (name.starts_with("_get_") && name.ends_with("_enabled"));
}

bool is_per_device(std::string_view getter) {
  return getter == "is_autocast_enabled" || getter == "get_autocast_dtype";
}

// Only one spelling of each device is modelled, so that a setting has one entry.
nb::object device_name(nb::handle argument) {
  for (const char* name : {"cpu", "cuda", "mps", "xpu"}) {
    if (PyUnicode_CheckExact(argument.ptr()) &&
        PyUnicode_CompareWithASCIIString(argument.ptr(), name) == 0)
      return nb::borrow(argument);
  }
  refuse();
}

Operand as_operand(const nb::object& value) {
  if (PyLong_CheckExact(value.ptr())) return Sym(nb::cast<int64_t>(value));
  return value;
}

Operand call_pure(const LibraryCall& call, const std::vector<nb::object>& arguments,
                  Symbols& symbols) {
  nb::list positional;
  nb::dict keywords;
  for (const nb::object& argument : arguments) positional.append(argument);
  for (const auto& [name, value] : call.keywords) keywords[name] = to_constant(value, symbols);
  try {
    return as_operand(call.callee(*positional, **keywords));
  } catch (nb::python_error& error) {
    if (!error.matches(PyExc_Exception)) throw;
    throw ops::Refusal{BreakKind::OperationRaises, nb::str(error.value()).c_str()};
  }
}

Operand make_size(const LibraryCall& call) {
  if (call.arguments.size() != 1 || !call.keywords.empty()) refuse();
  const auto* group = std::get_if<OperandGroup>(call.arguments.data());
  const auto is_integer = [](const Operand& item) { return std::holds_alternative<Sym>(item); };
  if (group == nullptr || group->type.ptr() == reinterpret_cast<PyObject*>(&PySlice_Type) ||
      !std::ranges::all_of(group->items, is_integer)) {
    refuse();
  }
  return OperandGroup{torch().size_type, group->items};
}

}  // namespace

nb::object Environment::Setting::read() const {
  PyObject* const arguments[] = {argument.ptr()};
  return checked(
      PyObject_Vectorcall(getter.ptr(), arguments, argument.is_valid() ? 1 : 0, nullptr));
}

Environment::Setting& Environment::setting(std::string_view name, nb::handle argument) {
  for (Setting& known : settings_) {
    if (known.name == name && (!argument.is_valid() || known.argument.equal(argument)))
      return known;
  }
  Setting fresh{.name = std::string(name), .argument = nb::borrow(argument)};
  if (name == forward_level) {
    fresh.getter = torch().module.attr("autograd").attr("forward_ad").attr("__dict__").attr("get");
    fresh.argument = nb::str("_current_level");
  } else {
    const bool is_ours = name == nesting || name == saved_tensor_hooks;
    fresh.getter = (is_ours ? torch().helpers : torch().core).attr(fresh.name.c_str());
  }
  fresh.initial = fresh.current = fresh.read();
  return settings_.emplace_back(std::move(fresh));
}

bool Environment::grad_enabled() { return setting("is_grad_enabled").current.ptr() == Py_True; }

bool Environment::inference_mode() {
  return setting("is_inference_mode_enabled").current.ptr() == Py_True;
}

bool Environment::flash_attention_enabled() {
  return setting("_get_flash_sdp_enabled").current.ptr() == Py_True;
}

std::optional<DType> Environment::autocast_type() {
  const nb::str cpu("cpu");
  if (setting("is_autocast_enabled", cpu).current.ptr() != Py_True) return std::nullopt;
  const std::optional<DType> dtype = to_dtype(setting("get_autocast_dtype", cpu).current);
  if (dtype != DType::F16 && dtype != DType::BF16) {
    throw ops::Refusal{BreakKind::TorchModeActive, "autocast is set to an unusual dtype"};
  }
  return dtype;
}

DType Environment::default_dtype() {
  return to_dtype(setting("get_default_dtype").current).value();
}

void Environment::require_no_modes() {
  if (modes_checked_) return;
  constexpr std::pair<std::string_view, const char*> modes[] = {
      {"_is_torch_function_mode_enabled", "a torch function mode is active"},
      {"_len_torch_dispatch_stack", "a dispatch mode is active"},
      {"_is_tracing", "torch.jit.trace is recording"},
      {"_are_functorch_transforms_active", "a torch.func transform is active"},
  };
  for (const auto& [name, reason] : modes) {
    if (PyObject_IsTrue(setting(name).current.ptr()) != 0)
      throw ops::Refusal{BreakKind::TorchModeActive, reason};
  }
  if (nb::cast<int>(setting(forward_level).current) >= 0) {
    throw ops::Refusal{BreakKind::TorchModeActive, "forward-mode differentiation is active"};
  }
  modes_checked_ = true;
}

void Environment::require_no_saved_tensor_hooks() {
  if (setting(saved_tensor_hooks).current.ptr() == Py_True) {
    throw ops::Refusal{BreakKind::TorchModeActive, "hooks on saved tensors are active"};
  }
}

Environment::Outcome Environment::assign(std::string_view getter, nb::handle setter,
                                         const std::vector<nb::object>& arguments) {
  // Some setters are visible to function modes.
  require_no_modes();
  if (arguments.size() != (is_per_device(getter) ? 2 : 1)) refuse();
  Setting& target =
      is_per_device(getter) ? setting(getter, device_name(arguments[0])) : setting(getter);
  if (!arguments.back().type().is(target.current.type())) refuse();
  target.current = arguments.back();
  target.setter = nb::borrow(setter);
  return {nb::object(nb::none()), true};
}

Environment::Outcome Environment::change_nesting(int change) {
  Setting& depth = setting(nesting);
  depth.current = depth.current + nb::int_(change);
  return {as_operand(depth.current), true};
}

Environment::Outcome Environment::call(const std::string& name, const LibraryCall& call,
                                       Symbols& symbols) {
  if (name == "Size") return {make_size(call)};
  const auto setter =
      std::ranges::find(setters, name, [](const auto& entry) { return entry.first; });
  const bool is_pure = std::ranges::count(pure_functions, name) != 0;
  const bool is_bookkeeping = name == "autocast_increment_nesting" ||
                              name == "autocast_decrement_nesting" ||
                              name == "clear_autocast_cache";
  if (!is_pure && !is_bookkeeping && !is_getter(name) && setter == setters.end()) {
    throw ops::Refusal{BreakKind::OpaqueCall, "it is a native function of PyTorch with no model"};
  }
  std::vector<nb::object> arguments;
  for (const Operand& argument : call.arguments)
    arguments.push_back(to_constant(argument, symbols));
  if (is_pure) {
    if (name == "device") require_no_modes();
    if (name == "finfo" && arguments.empty()) default_dtype();
    return {call_pure(call, arguments, symbols)};
  }

  if (!call.keywords.empty()) refuse();
  if (setter != setters.end()) return assign(setter->second, call.callee, arguments);
  if (name == "is_autocast_enabled" && arguments.empty()) arguments.push_back(nb::str("cuda"));
  if (arguments.size() != (is_per_device(name) ? 1 : 0)) refuse();
  if (name == "clear_autocast_cache") return {nb::object(nb::none()), true};
  if (is_bookkeeping) return change_nesting(name == "autocast_increment_nesting" ? 1 : -1);
  if (name == "_get_tracing_state" && setting("_is_tracing").current.ptr() == Py_True)
    require_no_modes();
  if (name == "_is_any_autocast_enabled") {
    for (const Setting& known : settings_) {
      if (known.name == "is_autocast_enabled" && !known.current.is(known.initial)) refuse();
    }
  }
  return {as_operand(
      (arguments.empty() ? setting(name) : setting(name, device_name(arguments[0]))).current)};
}

bool Environment::holds(std::string* why) const {
  for (const Setting& known : settings_) {
    const nb::object now = known.read();
    if (now.is(known.initial) || now.equal(known.initial)) continue;
    if (why != nullptr) {
      *why = known.name + "() was " + to_text(nb::handle(known.initial)) + " and is " +
             to_text(nb::handle(now));
    }
    return false;
  }
  return true;
}

void Environment::restore() const {
  for (const Setting& known : settings_) {
    if (known.name == nesting) {
      const int excess = nb::cast<int>(known.read() - known.initial);
      const nb::object step = torch().core.attr(excess > 0 ? "autocast_decrement_nesting"
                                                           : "autocast_increment_nesting");
      for (int i = 0; i < std::abs(excess); ++i) step();
    } else if (known.setter.is_valid() && known.argument.is_valid()) {
      known.setter(known.argument, known.initial);
    } else if (known.setter.is_valid()) {
      known.setter(known.initial);
    }
  }
}

}  // namespace vkc::bridge
