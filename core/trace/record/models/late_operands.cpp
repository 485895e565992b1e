// Tensor ops that would need a late number's value, but have another form that does not.

#include "core/trace/record/models/late.h"

namespace vkc {
namespace {

// As an index, a tensor with no dimensions is the same as the int that it holds.
Value* subscript_with_tensors(Recorder& r, LibraryCall& call) {
  if (call.callee.ptr() != known<"late_numbers.Tensor.__getitem__">() &&
      call.callee.ptr() != known<"late_numbers.Tensor.__setitem__">()) {
    return nullptr;
  }
  std::span indices(&call.arguments[1], 1);
  auto* group = std::get_if<OperandGroup>(indices.data());
  if (group != nullptr && group->type.ptr() == as_object(&PyTuple_Type)) indices = group->items;
  for (Operand& index : indices) {
    const auto* number = std::get_if<LateNumber>(&index);
    if (number == nullptr || number->type != &PyLong_Type) continue;
    index = r.graph().call({known<"late_numbers.torch.tensor">(), {index}, {}, call.place});
  }
  return from_operand(r, r.graph().call(call));
}

// Gives a function that makes a tensor of its data ints in place of late bools.
Value* create_with_ints(Recorder& r, LibraryCall& call) {
  if (call.arguments.empty() ||
      PySet_Contains(known<"late_numbers.CREATORS">(), call.callee.ptr()) != 1) {
    return nullptr;
  }
  bool only_bools = true;
  const std::function<void(Operand&)> convert = [&](Operand& data) {
    const auto* number = std::get_if<LateNumber>(&data);
    if (number != nullptr && number->type == &PyBool_Type) {
      data = r.graph().compute({known<"int">(), {data}, {}, call.place}, &PyLong_Type, false);
    } else if (auto* group = std::get_if<OperandGroup>(&data)) {
      std::ranges::for_each(group->items, convert);
    } else {
      const auto* object = std::get_if<nb::object>(&data);
      only_bools &= object != nullptr && PyBool_Check(object->ptr());
    }
  };
  convert(call.arguments.back());
  std::erase_if(call.keywords, [](const auto& keyword) {
    const auto* object = std::get_if<nb::object>(&keyword.second);
    return object != nullptr && object->is_none();
  });
  const auto is_dtype = [](const auto& keyword) { return utf8(keyword.first) == "dtype"; };
  if (only_bools && std::ranges::none_of(call.keywords, is_dtype)) {
    call.keywords.emplace_back(nb::str("dtype"), nb::borrow(known<"late_numbers.torch.bool">()));
  }
  return from_operand(r, r.graph().call(call));
}

}  // namespace

Value* call_in_another_form(Recorder& r, LibraryCall& call) {
  try {
    Value* result = subscript_with_tensors(r, call);
    return result != nullptr ? result : create_with_ints(r, call);
  } catch (const NeedsValue&) {
    return nullptr;
  } catch (const Break&) {
    return nullptr;
  }
}

}  // namespace vkc
