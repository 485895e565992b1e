#pragma once

#include <string>
#include <type_traits>
#include <variant>
#include <vector>

#include "core/graph/graph.h"

namespace vkc {

// Bytes that are equal exactly when the same things were added. It never adds a guard.
class ContentKey {
 public:
  template <typename... Fields>
  void add(const Fields&... fields) {
    (put(fields), ...);
  }
  std::string take() { return std::move(bytes_); }

 private:
  template <typename T>
    requires std::is_arithmetic_v<T> || std::is_enum_v<T> || std::is_empty_v<T>
  void put(T value) {
    if constexpr (!std::is_empty_v<T>) {
      bytes_.append(reinterpret_cast<const char*>(&value), sizeof value);
    }
  }
  template <typename T>
  void put(const std::vector<T>& items) {
    put(items.size());
    for (const T& item : items) put(item);
  }
  template <typename... Ts>
  void put(const std::variant<Ts...>& choice) {
    put(static_cast<uint8_t>(choice.index()));
    std::visit([this](const auto& chosen) { this->put(chosen); }, choice);
  }
  // Other types join in through a function `add_to_key(ContentKey&, const T&)`.
  template <typename T>
    requires std::is_class_v<T> && (!std::is_empty_v<T>)
  void put(const T& value) {
    add_to_key(*this, value);
  }

  std::string bytes_;
};

inline void add_to_key(ContentKey& key, Sym value) {
  key.add(reinterpret_cast<uintptr_t>(value.expr()), value.hint());
}
inline void add_to_key(ContentKey& key, Real value) { key.add(value.hint, value.input); }
inline void add_to_key(ContentKey& key, const prim::Load& p) { key.add(p.port); }
inline void add_to_key(ContentKey& key, const prim::Constant& p) { key.add(p.value); }
inline void add_to_key(ContentKey& key, const prim::Unary& p) { key.add(p.op); }
inline void add_to_key(ContentKey& key, const prim::Binary& p) { key.add(p.op); }
inline void add_to_key(ContentKey& key, const prim::Permute& p) { key.add(p.order); }
inline void add_to_key(ContentKey& key, const prim::Slice& p) { key.add(p.axis, p.start, p.step); }
inline void add_to_key(ContentKey& key, const prim::SliceUpdate& p) {
  key.add(p.axis, p.start, p.step);
}
inline void add_to_key(ContentKey& key, const prim::Concat& p) { key.add(p.axis); }
inline void add_to_key(ContentKey& key, const prim::Reduce& p) { key.add(p.op, p.axes); }
inline void add_to_key(ContentKey& key, const prim::Scatter& p) {
  key.add(p.op.has_value(), p.op.value_or(ReduceOp::Sum));
}
inline void add_to_key(ContentKey& key, const prim::Scan& p) { key.add(p.op, p.axis); }
inline void add_to_key(ContentKey& key, const prim::Argsort& p) { key.add(p.axis, p.descending); }
inline void add_to_key(ContentKey& key, const prim::Conv& p) {
  key.add(p.stride, p.padding, p.dilation, p.groups);
}

inline std::string content_key(const Node& node) {
  ContentKey key;
  key.add(node.primitive, node.dtype, node.shape, node.inputs);
  return key.take();
}

}  // namespace vkc
