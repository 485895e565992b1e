#include "python/builtin/eager.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <unordered_map>

#include "python/bridge/operands.h"

namespace vkc::builtin {
namespace {

using Kind = Output::Kind;
using bridge::torch;

constexpr size_t kMaxKeys = 8192;
// For one key. They differ in the floats that the op treats as constants.
constexpr size_t kMaxVariants = 16;
constexpr int kMaxDepth = 8;

class CurrentModes final : public ops::Modes {
 public:
  bool grad_enabled() override { return settings().grad_enabled; }
  bool inference_mode() override { return settings().inference_mode; }
  std::optional<DType> autocast_type() override {
    return settings().autocast_enabled ? std::optional(settings().autocast_type) : std::nullopt;
  }
  DType default_dtype() override { return builtin::default_dtype(); }
  bool flash_attention_enabled() override { return true; }
};

nb::object items_of(nb::handle object) {
  if (PyList_Check(object.ptr()) || PyTuple_Check(object.ptr())) return nb::borrow(object);
  if (!PySlice_Check(object.ptr())) return {};
  const auto* slice = reinterpret_cast<PySliceObject*>(object.ptr());
  return checked(PyTuple_Pack(3, slice->start, slice->stop, slice->step));
}

bool is_integer(nb::handle object) {
  return PyLong_Check(object.ptr()) && !PyBool_Check(object.ptr());
}

// What finds a call's routines, and what they take. Integers and layouts are part of the key.
struct Request {
  explicit Request(const EagerCall& call) : is_subscript(call.name->ends_with("item__")) {
    const Settings& now = settings();
    note<const void*>(call.op);
    for (const bool flag :
         {call.is_method, now.grad_enabled, now.inference_mode, now.autocast_enabled})
      note(flag);
    note(now.autocast_type);
    note(default_dtype());
    for (PyObject* argument : call.arguments) add(argument, 0);
    if (call.keyword_names.is_valid()) add(call.keyword_names, 0);
  }

  template <class T>
  void note(T value) {
    key.append(reinterpret_cast<const char*>(&value), sizeof(T));
  }

  void add(nb::handle object, int depth) {
    PyObject* const raw = object.ptr();
    if (is_tensor(object)) return add_tensor(object);
    note<const void*>(Py_TYPE(raw));
    if (is_integer(object)) {
      int overflow = 0;
      note(PyLong_AsLongLongAndOverflow(raw, &overflow));
      ops::require(overflow == 0, "an integer does not fit in 64 bits");
    } else if (PyFloat_Check(raw)) {
      reals.push_back(PyFloat_AS_DOUBLE(raw));
    } else if (PyUnicode_CheckExact(raw)) {
      note(PyUnicode_GET_LENGTH(raw));
      key += utf8(object);
    } else if (const nb::object items = items_of(object)) {
      // Positions in a list would become constants of a new kernel.
      ops::cover_only(depth < kMaxDepth && !(is_subscript && PyList_Check(raw)), "it takes a list");
      note(nb::len(items));
      for (const nb::handle item : items) add(item, depth + 1);
    } else {
      // Each of these lasts as long as the process.
      const nb::handle type = object.type();
      ops::cover_only(raw == Py_None || raw == Py_Ellipsis || PyBool_Check(raw) ||
                          type.is(torch().dtypes[0].type()) || type.is(torch().device_type) ||
                          type.is(torch().strided.type()) ||
                          type.is(torch().memory_formats[0].type()),
                      "it has no kernel for these arguments");
      note<const void*>(raw);
    }
  }

  size_t position(nb::handle tensor) const { return positions.at(tensor.ptr()); }

  void add_tensor(nb::handle object) {
    const auto [entry, is_new] = positions.try_emplace(object.ptr(), tensors.size());
    note(entry->second);
    if (!is_new) return;
    const TensorObject& tensor = as_tensor(tensors.emplace_back(nb::borrow(object)));
    note(requires_grad(tensor));
    note(tensor.elements.dtype);
    note(tensor.elements.sizes.size());
    for (const int64_t size : tensor.elements.sizes) note(size);
    for (const int64_t stride : tensor.elements.strides) note(stride);
  }

  bool is_subscript;
  std::string key;
  std::vector<nb::object> tensors;
  std::unordered_map<PyObject*, size_t> positions;
  std::vector<double> reals;
};

// One recorded call. An input's id, storage and port are all its position.
class Recorded {
 public:
  Recorded(const EagerCall& call, const Request& request) {
    CurrentModes modes;
    ops::Builder builder(symbols_, modes);
    std::vector<NodeId> loads;
    for (const nb::object& object : request.tensors) {
      const TensorObject& tensor = as_tensor(object);
      const Elements& x = tensor.elements;
      const int port = builder.graph().add_port(
          {x.dtype, {x.sizes.begin(), x.sizes.end()}, {x.strides.begin(), x.strides.end()}});
      builder.input(port, requires_grad(tensor) ? ops::Grad::Yes : ops::Grad::No);
      // Random ops then have kernels.
      builder.storages()[port].is_resident = true;
      loads.push_back(builder.storages()[port].value);
    }
    input_count_ = static_cast<int>(loads.size());

    builder.begin_op();
    const ops::Arg result = ops::apply(*call.op, builder, arguments_of(call, request, builder));
    const ops::Effects& effects = builder.effects();
    if (!effects.host_op_reason.empty()) throw ops::Uncovered{effects.host_op_reason};
    result_ = bridge::to_operand(result);
    seeds_ = builder.seeds();
    limits_ = builder.real_limits();

    std::vector<Output> outputs;
    const auto add = [&](const ops::Tensor& tensor, Output output) {
      const auto is_save = [&](const auto& save) {
        return save == std::pair(tensor.storage, output.value);
      };
      output.is_kept = tensor.parent == nullptr && std::ranges::any_of(effects.saves, is_save);
      track(builder, tensor, output, outputs.size());
      output_numbers_[tensor.id] = outputs.size();
      outputs.push_back(std::move(output));
    };
    for (int input = 0; input < input_count_; ++input) {
      const ops::Storage& storage = builder.storages()[input];
      if (std::ranges::count(effects.saves, std::pair(input, loads[input])) != 0 &&
          !storage.written)
        kept_.append(input);
      if (!storage.written) continue;
      builder.graph().store(input, storage.value, true);
      add(*storage.root, {.kind = Kind::Written,
                          .layout = builder.graph().ports()[input],
                          .value = storage.value,
                          .port = input,
                          .has_version = storage.version_changed});
    }
    result.for_each_tensor([&](const ops::Tensor& tensor) {
      if (tensor.id < input_count_ || output_numbers_.contains(tensor.id)) return;
      add(tensor, tensor.parent == nullptr ? store(builder, tensor)
                                           : view(builder, tensor, result.is_sequence()));
    });
    routine_ = std::make_shared<Routine>(std::move(builder.graph()), loads, std::move(outputs));
  }

  std::optional<Step> accept(const Request& request) const {
    Bindings bindings(symbols_);
    for (size_t i = 0; i < reals_.size(); ++i) bindings.bind(reals_[i], request.reals[i]);
    if (!bindings.guards_hold()) return std::nullopt;
    return Step{routine_, symbols_, std::move(bindings)};
  }

  // Null if the data fails a check.
  nb::object run(const std::string& name, const Request& request, Step step) const {
    for (const auto& [real, largest] : limits_) {
      const double value = step.bindings[real];
      ops::require(!std::isfinite(value) || std::abs(value) <= largest,
                   "the scalar does not fit the tensor's dtype");
    }
    for (const Sym seed : seeds_)
      step.bindings.bind(seed, nb::cast<int64_t>(helpers().next_seed()));
    using Outputs = std::optional<std::vector<nb::object>>;
    const Outputs outputs = tracked_.size() == 0
                                ? routine_->run(request.tensors, step.bindings)
                                : nb::cast<Outputs>(helpers().run_tracked(
                                      name, std::move(step), request.tensors, tracked_, kept_));
    return outputs ? build(result_, request, *outputs) : nb::object();
  }

 private:
  ops::CallArgs arguments_of(const EagerCall& call, const Request& request,
                             const ops::Builder& builder) {
    ops::CallArgs args{.is_method = call.is_method};
    const size_t count =
        call.arguments.size() - (call.keyword_names ? nb::len(call.keyword_names) : 0);
    for (size_t i = 0; i < call.arguments.size(); ++i) {
      ops::Arg arg = bridge::to_arg(to_operand(request, call.arguments[i]), builder);
      if (i < count) {
        args.positional.push_back(std::move(arg));
      } else {
        args.keywords.emplace_back(utf8(nb::object(call.keyword_names[i - count])), std::move(arg));
      }
    }
    return args;
  }

  // Meets the floats in the order that the request did.
  Operand to_operand(const Request& request, nb::handle object) {
    if (is_tensor(object)) return static_cast<TensorId>(request.position(object));
    if (is_integer(object)) return Sym(PyLong_AsLongLong(object.ptr()));
    if (PyFloat_Check(object.ptr()))
      return reals_.emplace_back(symbols_.new_real(PyFloat_AS_DOUBLE(object.ptr())));
    const nb::object items = items_of(object);
    if (!items) return nb::borrow(object);
    OperandGroup group{nb::borrow(object.type())};
    for (const nb::handle item : items) group.items.push_back(to_operand(request, item));
    return group;
  }

  static Output store(ops::Builder& builder, const ops::Tensor& tensor) {
    Output output{.layout = {tensor.dtype, tensor.sizes, tensor.strides},
                  .value = builder.storages()[tensor.storage].value};
    output.port = builder.graph().add_port(output.layout);
    builder.graph().store(output.port, output.value);
    return output;
  }

  Output view(ops::Builder& builder, const ops::Tensor& tensor, bool is_one_of_several) const {
    Output output{.kind = tensor.grad_base == tensor.storage ? Kind::View : Kind::Detached,
                  .layout = {tensor.dtype, tensor.sizes, tensor.strides},
                  .value = builder.read(tensor).id(),
                  .port = tensor.storage,
                  .has_version = tensor.shares_version};
    if (is_one_of_several) output.view_kind = ViewKind::OneOfSeveral;
    if (tensor.viewed_without_grad) output.view_kind = ViewKind::MadeWithoutGrad;
    for (const ops::Tensor* part = &tensor; part->parent != nullptr; part = part->parent) {
      const ops::ViewStep& step = part->step;
      ops::cover_only(step.kind != ops::ViewStep::Kind::Pick || input_count_ == 1,
                      "a tensor stands for an integer");
      if (step.kind == ops::ViewStep::Kind::Slice)
        output.offset += step.start.hint() * part->parent->strides[step.axis].hint();
    }
    return output;
  }

  // Notes an output that gets a history, with the inputs that get gradients from it.
  void track(ops::Builder& builder, const ops::Tensor& tensor, const Output& output,
             size_t number) {
    if (!settings().grad_enabled || builder.grad(tensor) == ops::Grad::No) return;
    const ops::Effects& effects = builder.effects();
    nb::list wanted;
    for (int input = 0; input < input_count_; ++input) {
      if (output.kind == Kind::View ? input == output.port
                                    : std::ranges::count(effects.tracked_sources, input) != 0) {
        wanted.append(input);
      }
    }
    tracked_.append(
        nb::make_tuple(number, wanted, output.kind == Kind::Written ? output.port : -1));
  }

  nb::object build(const Operand& operand, const Request& request,
                   const std::vector<nb::object>& outputs) const {
    if (const auto* id = std::get_if<TensorId>(&operand)) {
      const int slot = bridge::slot_of(*id);
      return slot < input_count_ ? request.tensors[slot] : outputs[output_numbers_.at(slot)];
    }
    if (const auto* integer = std::get_if<Sym>(&operand)) return nb::int_(integer->hint());
    const auto* group = std::get_if<OperandGroup>(&operand);
    if (group == nullptr) return std::get<nb::object>(operand);
    nb::list items;
    for (const Operand& item : group->items) items.append(build(item, request, outputs));
    if (group->type.is(items.type())) return items;
    return checked(
        PyTuple_Type.tp_new(as_type(group->type.ptr()), nb::make_tuple(items).ptr(), nullptr));
  }

  Symbols symbols_;
  std::vector<Real> reals_;
  std::vector<Sym> seeds_;
  std::vector<ops::RealLimit> limits_;
  int input_count_ = 0;
  std::unordered_map<int, size_t> output_numbers_;
  Operand result_;
  std::shared_ptr<Routine> routine_;
  // (output, inputs that get gradients, the input that it overwrites or -1)
  nb::list tracked_;
  // The inputs that eager's backward keeps.
  nb::list kept_;
};

nb::object find_and_run(const EagerCall& call) {
  // It holds Python objects, so it is never destroyed.
  static auto& cache = *new std::unordered_map<std::string, std::vector<std::shared_ptr<Recorded>>>;
  const Request request(call);
  if (const auto found = cache.find(request.key); found != cache.end()) {
    for (const std::shared_ptr<Recorded>& variant : found->second) {
      if (std::optional<Step> step = variant->accept(request))
        return std::shared_ptr(variant)->run(*call.name, request, *std::move(step));
    }
  }
  const auto recorded = std::make_shared<Recorded>(call, request);
  if (cache.size() >= kMaxKeys) {
    cache.clear();
    forget_cpu_kernels();
  }
  std::vector<std::shared_ptr<Recorded>>& variants = cache[request.key];
  if (variants.size() >= kMaxVariants) variants.pop_back();
  variants.insert(variants.begin(), recorded);
  return recorded->run(*call.name, request, recorded->accept(request).value());
}

}  // namespace

Settings& settings() {
  thread_local Settings current;
  return current;
}

DType& default_dtype() {
  static DType dtype = DType::F32;
  return dtype;
}

Helpers& helpers() {
  static auto* const all = new Helpers;
  return *all;
}

nb::object run_eagerly(const EagerCall& call) {
  const char* problem = "data";
  std::string reason;
  try {
    if (nb::object result = find_and_run(call)) return result;
  } catch (const ops::Refusal& refusal) {
    problem = refusal.kind == BreakKind::OperationRaises ? "refused" : "uncovered";
    reason = refusal.reason;
  } catch (const ops::Uncovered& form) {
    problem = "uncovered";
    reason = form.reason;
  } catch (const std::overflow_error&) {
    problem = "refused";
    reason = "a size does not fit in 64 bits";
  }
  const size_t count =
      call.arguments.size() - (call.keyword_names ? nb::len(call.keyword_names) : 0);
  nb::dict keywords;
  for (size_t i = count; i < call.arguments.size(); ++i)
    keywords[call.keyword_names[i - count]] = nb::handle(call.arguments[i]);
  return helpers().recover(*call.name, call.is_method, tuple_of(call.arguments.first(count)),
                           keywords, problem, reason);
}

}  // namespace vkc::builtin
