#include "core/ops/literal.h"

#include <algorithm>

namespace vkc::ops {
namespace {

// Each element becomes a branch in a kernel, so longer lists are cheaper to upload.
constexpr size_t most_inline_elements = 64;

void flatten(const Arg& data, const Shape& sizes, size_t depth, std::vector<const Arg*>& elements) {
  if (depth == sizes.size()) {
    cover_only(data.is_scalar(), "its data is not all Python scalars");
    elements.push_back(&data);
    return;
  }
  require(data.is_sequence() && std::ssize(data.items) == sizes[depth].hint(),
          "the lists are ragged");
  for (const Arg& item : data.items) flatten(item, sizes, depth + 1, elements);
}

DType inferred_type(Builder& builder, const std::vector<const Arg*>& elements) {
  const auto has = [&](Arg::Kind kind) {
    return std::ranges::any_of(elements, [&](const Arg* item) { return item->kind == kind; });
  };
  if (elements.empty() || has(Arg::Kind::Float)) return builder.modes().default_dtype();
  return has(Arg::Kind::Int) ? DType::I64 : DType::Bool;
}

}  // namespace

const Tensor& literal_tensor(Builder& builder, const Arg& data, std::optional<DType> dtype) {
  Shape sizes;
  for (const Arg* level = &data; level->is_sequence(); level = level->items.data()) {
    sizes.emplace_back(std::ssize(level->items));
    if (level->items.empty()) break;
  }
  std::vector<const Arg*> elements;
  flatten(data, sizes, 0, elements);
  const DType type = dtype ? *dtype : inferred_type(builder, elements);
  if (elements.empty())
    return builder.result(builder.constant(false, type).broadcast_to(sizes), type);
  if (elements.size() > most_inline_elements) {
    builder.effects().fallible = true;
    return builder.host_result(type, {sizes, contiguous_strides(sizes)},
                               "it takes a long Python list");
  }
  std::vector<Value> parts;
  for (const Arg* element : elements) {
    const Value value =
        is_integer(type) ? builder.checked_scalar(*element, type) : builder.scalar(*element, type);
    parts.push_back(value.reshape({1}));
  }
  return builder.result(concat(parts, 0).reshape(sizes), type);
}

}  // namespace vkc::ops
