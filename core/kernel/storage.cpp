// Loads and stores, and the narrow types that exist only in memory.
#include "core/kernel/builder_state.h"

namespace vkc::ir {
namespace {

bool is_narrow(DType dtype) { return vkc::byte_size(dtype) < 4; }

// PackHalf2x16 may round either way and flush subnormals, so halves are made by hand.
Value to_half_bits(Value x) {
  const Value bits = bitcast(x, Type::U32);
  const Value size = bits & 0x7FFFFFFF;
  const Value odd = (size >> 13) & 1;
  const Value normal = (size + (0xFFF - 0x38000000) + odd) >> 13;
  const Value small = bitcast(min(size, 0x38800000), Type::F32) * 0x1p24;
  const Value subnormal = convert(convert(emit_like(Op::RoundEven, small), Type::I32), Type::U32);
  const Value finite = select(size < 0x38800000, subnormal, normal);
  const Value capped = min(finite, 0x7C00);
  const Value magnitude = select(size > 0x7F800000, 0x7E00, capped);
  return magnitude | ((bits >> 16) & 0x8000);
}

Value from_half_bits(Value bits) {
  const Value size = bits & 0x7FFF;
  const Value rebias = select(size >= 0x7C00, 0x70000000, 0x38000000);
  const Value normal = (size << 13) + rebias;
  const Value subnormal = convert(convert(size, Type::I32), Type::F32) * 0x1p-24;
  const Value subnormal_bits = bitcast(subnormal, Type::U32);
  const Value magnitude = select(size < 0x400, subnormal_bits, normal);
  return bitcast(magnitude | ((bits & 0x8000) << 16), Type::F32);
}

Value to_bfloat_bits(Value x) {
  const Value bits = bitcast(x, Type::U32);
  const Value odd = (bits >> 16) & 1;
  const Value rounded = (bits + 0x7FFF + odd) >> 16;
  return select((bits & 0x7FFFFFFF) > 0x7F800000, 0x7FC0, rounded);
}

Value as_index(Builder& builder, Value index) {
  if (!index.builder()) return builder.constant(Type::U32, index);
  require(is_int(index.type()), "an index is an integer");
  return convert(index, Type::U32);
}

// A buffer's elements as the IR holds them. Vectors are at most 16 bytes, which bindings align to.
struct RawBuffer {
  Builder& builder;
  int position;
  Buffer layout;

  int widest(int count) const { return std::min(count, 16 / layout.element_bytes); }

  std::vector<Value> load(Value index, int count) const {
    std::vector<Value> values;
    const int width = widest(count);
    for (int start = 0; start < count; start += width) {
      const Value at = index + start;
      const Value loaded = builder.emit(Op::Load, layout.type, {&at, 1}, position, width);
      for (int i = 0; i < width; ++i) {
        values.push_back(width == 1 ? loaded
                                    : builder.emit(Op::Extract, layout.type, {&loaded, 1}, i));
      }
    }
    return values;
  }

  void store(Value index, const std::vector<Value>& values) const {
    const int width = widest(static_cast<int>(values.size()));
    for (auto part = values.begin(); part != values.end(); part += width) {
      std::vector<Value> operands = {index + (part - values.begin())};
      operands.insert(operands.end(), part, part + width);
      builder.emit(Op::Store, Type::Void, operands, position, width);
    }
  }

  void atomic(Op op, Value index, Value value) const {
    const Value operands[] = {as_index(builder, index), builder.constant(layout.type, value)};
    builder.emit(op, Type::Void, operands, position);
  }
};

void require_width(size_t width) {
  require(width == 1 || width == 2 || width == 4, "a vector has 1, 2 or 4 elements");
}

}  // namespace

Type value_type(DType dtype) {
  switch (compute_type(dtype)) {
    case DType::Bool: return Type::Bool;
    case DType::I32: return Type::I32;
    case DType::I64: return Type::I64;
    case DType::F32: return Type::F32;
    default: return Type::F64;
  }
}

Value Builder::narrow(Value value, DType dtype) {
  const auto origin = state_->widened_from.find(value.id());
  if (origin != state_->widened_from.end() && origin->second.first == dtype &&
      state_->in_scope(origin->second.second.id())) {
    return origin->second.second;
  }
  switch (dtype) {
    case DType::Bool: return cast(value, Type::U32);
    case DType::F16: return to_half_bits(value);
    case DType::BF16: return to_bfloat_bits(value);
    default: return convert(value, Type::U32) & (dtype == DType::I16 ? 0xFFFF : 0xFF);
  }
}

Value Builder::widen(Value bits, DType dtype) {
  const int spare = 32 - 8 * vkc::byte_size(dtype);
  Value value;
  switch (dtype) {
    case DType::Bool: return bits != 0;
    case DType::F16: value = from_half_bits(bits); break;
    case DType::BF16: value = bitcast(bits << 16, Type::F32); break;
    case DType::U8: value = convert(bits, Type::I32); break;
    default: value = convert(bits << spare, Type::I32) >> spare;
  }
  state_->widened_from[value.id()] = {dtype, bits};
  return value;
}

Value cast(Value x, DType dtype) {
  // PyTorch takes a double to uint8 by way of int64.
  if (dtype == DType::U8 && x.type() == Type::F64) x = cast(x, Type::I64);
  x = cast(x, value_type(dtype));
  if (dtype == DType::Bool || !is_narrow(dtype)) return x;
  return x.builder()->widen(x.builder()->narrow(x, dtype), dtype);
}

BufferRef Builder::buffer(DType dtype) {
  require(supports(features(), dtype), "the device lacks a buffer's type");
  const int bytes = vkc::byte_size(dtype);
  const bool packed = (bytes == 1 && !features().storage8) || (bytes == 2 && !features().storage16);
  state_->kernel.buffers.push_back(
      {is_narrow(dtype) ? Type::U32 : value_type(dtype), packed ? 4 : bytes});
  state_->stores_part_words.push_back(false);
  return {static_cast<int>(state_->kernel.buffers.size() - 1), dtype};
}

Value Builder::load(BufferRef buffer, Value index) { return load_vector(buffer, index, 1)[0]; }

void Builder::store(BufferRef buffer, Value index, Value value) {
  store_vector(buffer, index, {&value, 1});
}

std::vector<Value> Builder::load_vector(BufferRef buffer, Value index, int width) {
  require_width(width);
  index = as_index(*this, index);
  const RawBuffer raw{*this, buffer.index, state_->kernel.buffers.at(buffer.index)};
  if (!is_narrow(buffer.dtype)) return raw.load(index, width);

  const int bits = 8 * vkc::byte_size(buffer.dtype);
  const int per_word = raw.layout.element_bytes * 8 / bits;
  std::vector<Value> words = raw.load(index / per_word, std::max(1, width / per_word));
  if (width < per_word) words[0] = words[0] >> (index % per_word * bits);
  std::vector<Value> values(width);
  for (int i = 0; i < width; ++i) {
    const Value shifted = words[i / per_word] >> (i % per_word * bits);
    values[i] = widen(per_word == 1 ? shifted : shifted & ((1 << bits) - 1), buffer.dtype);
  }
  return values;
}

void Builder::store_vector(BufferRef buffer, Value index, std::span<const Value> values) {
  require_width(values.size());
  index = as_index(*this, index);
  state_->kernel.buffers.at(buffer.index).written = true;
  const RawBuffer raw{*this, buffer.index, state_->kernel.buffers[buffer.index]};
  const int width = static_cast<int>(values.size());
  const int bits = 8 * vkc::byte_size(buffer.dtype);
  const int per_word = raw.layout.element_bytes * 8 / bits;
  std::vector<Value> words;
  for (int i = 0; i < width; ++i) {
    Value value = constant(value_type(buffer.dtype), values[i]);
    if (is_narrow(buffer.dtype)) value = narrow(value, buffer.dtype) << (i % per_word * bits);
    if (i % per_word == 0) {
      words.push_back(value);
    } else {
      words.back() = words.back() | value;
    }
  }
  const Value word_index = index / per_word;
  if (width >= per_word) return raw.store(word_index, words);

  // Other invocations own the rest of the word.
  state_->stores_part_words[buffer.index] = true;
  const Value position = index % per_word * bits;
  raw.atomic(Op::AtomicAnd, word_index, ~(u32((1U << width * bits) - 1) << position));
  raw.atomic(Op::AtomicOr, word_index, words[0] << position);
}

void Builder::atomic_or(BufferRef buffer, Value index, Value value) {
  atomic(Op::AtomicOr, buffer, index, value);
}

void Builder::atomic_max(BufferRef buffer, Value index, Value value) {
  atomic(Op::AtomicMax, buffer, index, value);
}

void Builder::atomic(Op op, BufferRef buffer, Value index, Value value) {
  require(buffer.dtype == DType::I32, "atomics take an int32 buffer");
  state_->kernel.buffers.at(buffer.index).written = true;
  RawBuffer{*this, buffer.index, state_->kernel.buffers[buffer.index]}.atomic(op, index, value);
}

SharedRef Builder::shared(Type type, uint32_t count) {
  require(count > 0, "a shared array is not empty");
  state_->kernel.shared.push_back({type, count});
  return {static_cast<int>(state_->kernel.shared.size() - 1)};
}

Value Builder::load(SharedRef array, Value index) {
  index = as_index(*this, index);
  return emit(Op::SharedLoad, state_->kernel.shared.at(array.index).type, {&index, 1}, array.index);
}

void Builder::store(SharedRef array, Value index, Value value) {
  const Value operands[] = {as_index(*this, index),
                            constant(state_->kernel.shared.at(array.index).type, value)};
  emit(Op::SharedStore, Type::Void, operands, array.index);
}

void Builder::barrier() { emit(Op::Barrier, Type::Void, {}); }

}  // namespace vkc::ir
