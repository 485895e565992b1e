#include "python/builtin/module.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <stdexcept>

#include "python/builtin/eager.h"
#include "python/builtin/exchange.h"
#include "python/builtin/natives.h"
#include "python/builtin/size.h"

namespace vkc::builtin {
namespace {

// Python knows a dtype by its position in DType.
DType dtype_at(int number) {
  if (number < 0 || number > static_cast<int>(DType::F64)) throw nb::value_error("no such dtype");
  return static_cast<DType>(number);
}

void check_layout(const Sizes& sizes, const Sizes& strides) {
  const auto is_negative = [](int64_t value) { return value < 0; };
  if (sizes.size() != strides.size() || std::ranges::any_of(sizes, is_negative) ||
      std::ranges::any_of(strides, is_negative)) {
    throw std::runtime_error("sizes and strides must be equally many, and not negative");
  }
}

// `offset` counts bytes from the start of the storage.
nb::object restride(nb::handle tensor, int dtype, Sizes sizes, Sizes strides, int64_t offset) {
  check_layout(sizes, strides);
  Elements elements = as_tensor(tensor).elements;
  elements.dtype = dtype_at(dtype);
  elements.sizes = std::move(sizes);
  elements.strides = std::move(strides);
  elements.offset = offset;
  if (offset < 0 || elements.reach() > static_cast<double>(elements.capacity - offset))
    throw std::runtime_error("the sizes, strides and offset reach outside the tensor's memory");
  return make_tensor(bridge::torch().tensor_type, std::move(elements));
}

void define_tensors(nb::module_& module) {
  module.attr("TensorBase") = nb::handle(as_object(tensor_base()));
  module.def("allocate", [](nb::handle type, int dtype, Sizes sizes, Sizes strides) {
    check_layout(sizes, strides);
    return make_tensor(type,
                       Elements::allocate(dtype_at(dtype), std::move(sizes), std::move(strides)));
  });
  module.attr("Size") = size_type();
  module.def("restride", restride);
  module.def("alias", [](nb::handle type, nb::handle tensor) {
    return make_tensor(type, as_tensor(tensor).elements);
  });
  module.def("copy_to_host", [](nb::handle tensor) {
    return make_tensor(bridge::torch().tensor_type, copy_to_host(tensor));
  });
  module.def("is_resident",
             [](nb::handle tensor) { return as_tensor(tensor).elements.is_resident; });
  module.def("capacity", [](nb::handle tensor) { return as_tensor(tensor).elements.capacity; });
  module.def("assign", [](nb::handle tensor, nb::handle source) {
    Elements elements = as_tensor(source).elements;
    elements.version = as_tensor(tensor).elements.version;
    as_tensor(tensor).elements = std::move(elements);
  });
  module.def("requires_grad", [](nb::handle tensor) { return requires_grad(as_tensor(tensor)); });
  module.def("version", [](nb::handle tensor) { return *as_tensor(tensor).elements.version; });
  module.def("set_version", [](nb::handle tensor, int64_t version) {
    *as_tensor(tensor).elements.version = version;
  });
  module.def("byte_offset", [](nb::handle tensor) { return as_tensor(tensor).elements.offset; });
  module.def("address", [](nb::handle tensor) {
    return reinterpret_cast<uintptr_t>(as_tensor(tensor).elements.memory().address);
  });
}

void define_steps(nb::module_& module) {
  nb::class_<Step>(module, "Step")
      .def("run",
           [](Step& step, const std::vector<nb::object>& inputs) {
             return step.routine->run(inputs, step.bindings);
           })
      .def("first_strides",
           [](const Step& step) {
             return nb::tuple(nb::cast(sizes_of(step.routine->input_layout(0).strides)));
           })
      .def("sources",
           [](const Step& step, int output, const std::vector<int>& wanted) {
             return step.routine->pullback(output, wanted).sources;
           })
      .def("pullback", [](const Step& step, int output, const std::vector<int>& wanted) {
        const std::shared_ptr<Routine>& routine = step.routine->pullback(output, wanted).routine;
        return routine ? nb::cast(Step{routine, step.symbols, step.bindings}) : nb::none();
      });
  module.def("connect", [](nb::object recover, nb::object run_tracked, nb::object next_seed) {
    helpers() = {std::move(recover), std::move(run_tracked), std::move(next_seed)};
  });
}

template <bool Settings::* Flag>
void define_flag(nb::module_& module, const std::string& name) {
  module.def(name.c_str(), [] { return settings().*Flag; });
  module.def(("set_" + name).c_str(), [](bool value) { settings().*Flag = value; });
}

void define_settings(nb::module_& module) {
  define_flag<&Settings::grad_enabled>(module, "grad_enabled");
  define_flag<&Settings::inference_mode>(module, "inference_mode");
  define_flag<&Settings::autocast_enabled>(module, "autocast_enabled");
  module.def("autocast_type", [] { return static_cast<int>(settings().autocast_type); });
  module.def("set_autocast_type", [](int dtype) { settings().autocast_type = dtype_at(dtype); });
  module.def("default_dtype", [] { return static_cast<int>(default_dtype()); });
  module.def("set_default_dtype", [](int dtype) { default_dtype() = dtype_at(dtype); });
}

}  // namespace

void define_module(nb::module_ module) {
  define_tensors(module);
  define_steps(module);
  define_settings(module);
  define_natives(module);
  define_exchange(module);
}

}  // namespace vkc::builtin
