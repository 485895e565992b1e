#include "python/bridge/inputs.h"

#include <algorithm>

#include "python/bridge/torch_api.h"

namespace vkc::bridge {
namespace {

bool says_yes(nb::handle method, PyObject* tensor) {
  return checked(PyObject_Vectorcall(method.ptr(), &tensor, 1, nullptr)).ptr() == Py_True;
}

// What DLPack does not show. Null for a plain tensor.
const char* hidden_oddity(PyObject* tensor, bool in_inference_mode) {
  if (says_yes(torch().is_neg, tensor)) return "is a lazily negated view";
  if (!in_inference_mode && says_yes(torch().is_inference, tensor)) {
    return "was made in inference mode, which is now off";
  }
  return nullptr;
}

std::string kind_of(nb::handle tensor) {
  const nb::str text =
      nb::str(" (it is {} on {}, with layout {})")
          .format(tensor.attr("dtype"), tensor.attr("device"), tensor.attr("layout"));
  return text.c_str();
}

bool needs_grad(PyObject* tensor) {
  return read_attribute(torch().requires_grad, tensor).ptr() == Py_True;
}

std::string list_text(std::span<const int64_t> values) {
  return to_string(Shape(values.begin(), values.end()));
}

constexpr const char* not_plain = "is not a strided CPU tensor of a real, unquantized dtype";

}  // namespace

InputGuard::InputGuard(PyObject* tensor, SizeHistory& history, Symbols& symbols,
                       Environment& environment)
    : in_inference_mode_(environment.inference_mode()) {
  const std::optional<Memory> memory = memory_of(tensor);
  const char* oddity = memory ? hidden_oddity(tensor, in_inference_mode_) : not_plain;
  if (!memory)
    throw Break{BreakKind::UnusualTensor, std::string("the tensor ") + oddity + kind_of(tensor)};
  if (oddity != nullptr) throw Break{BreakKind::UnusualTensor, std::string("the tensor ") + oddity};
  requires_grad_ = needs_grad(tensor);

  const int rank = static_cast<int>(memory->sizes.size());
  layout_ = {memory->dtype, Shape(rank), Shape(rank)};
  for (int axis = 0; axis < rank; ++axis) {
    const int64_t size = memory->sizes[axis];
    layout_.sizes[axis] = size;
    // Sizes may be equal by chance, so each has its own symbol until an op compares them.
    if (history.varies(axis, false, size) && size >= 2) {
      layout_.sizes[axis] = symbols.new_integer(size, 2);
    }
  }

  for (int axis = rank - 1; axis >= 0; --axis) axes_by_stride_.push_back(axis);
  std::ranges::stable_sort(axes_by_stride_, {}, [&](int axis) { return memory->strides[axis]; });
  Shape extents;
  for (const int axis : axes_by_stride_) {
    const int64_t stride = memory->strides[axis];
    const bool varies = history.varies(axis, true, stride);
    const auto packed = std::ranges::find(extents, stride, &Sym::hint);
    if (stride >= 2 && packed != extents.end()) {
      layout_.strides[axis] = *packed;
    } else {
      layout_.strides[axis] = stride >= 2 && varies ? symbols.new_integer(stride, 2) : Sym(stride);
    }
    extents.push_back(layout_.strides[axis] * layout_.sizes[axis]);
  }
}

bool InputGuard::accepts(PyObject* tensor, Bindings& bindings, std::string* why) const {
  const auto reject = [why](const auto& describe) {
    if (why != nullptr) *why = describe();
    return false;
  };
  const std::optional<Memory> memory = memory_of(tensor);
  if (!memory) return reject([] { return not_plain; });
  if (memory->dtype != layout_.dtype) {
    return reject([&] {
      return "dtype was " + std::string(name(layout_.dtype)) + " and is " +
             std::string(name(memory->dtype));
    });
  }
  const auto match = [&](Sym expected, int64_t value) {
    return expected.is_constant() ? expected.hint() == value : bindings.match(expected, value);
  };
  if (!std::ranges::equal(layout_.sizes, memory->sizes, match)) {
    return reject([&] {
      return "shape was " + to_string(layout_.sizes) + " and is " + list_text(memory->sizes);
    });
  }
  for (const int axis : axes_by_stride_) {
    if (match(layout_.strides[axis], memory->strides[axis])) continue;
    return reject([&] {
      return "strides were " + to_string(layout_.strides) + " and are " +
             list_text(memory->strides);
    });
  }
  if (needs_grad(tensor) != requires_grad_) {
    return reject([&] {
      return requires_grad_ ? "requires_grad was True and is False"
                            : "requires_grad was False and is True";
    });
  }
  const char* oddity = hidden_oddity(tensor, in_inference_mode_);
  return oddity == nullptr || reject([&] { return oddity; });
}

}  // namespace vkc::bridge
