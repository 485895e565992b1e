#include "shaders/windows.h"

namespace vkc {

using ir::BufferRef;
using ir::Value;

WindowedBuffer::WindowedBuffer(ir::Builder& builder, DType dtype, int windows,
                               const DeviceProfile& profile)
    : builder_(&builder), elements_in_window_(window_bytes(profile) / byte_size(dtype)) {
  while (std::ssize(windows_) < windows) windows_.push_back(builder.buffer(dtype));
}

void WindowedBuffer::choose(size_t first, size_t count, Value index, const Use& use) const {
  if (count == 1) return use(windows_[first], index - first * elements_in_window_);
  const size_t half = count / 2;
  builder_->when(
      index < (first + half) * elements_in_window_, [&] { choose(first, half, index, use); },
      [&] { choose(first + half, count - half, index, use); });
}

std::vector<Value> WindowedBuffer::load(Value index, int width) const {
  if (windows_.size() == 1) return builder_->load_vector(windows_[0], index, width);
  const Value zero = builder_->constant(ir::value_type(windows_[0].dtype), 0);
  std::vector<ir::Variable> results;
  while (std::ssize(results) < width) results.push_back(builder_->variable(zero));
  choose(0, windows_.size(), index, [&](BufferRef window, Value at) {
    for (int i = 0; const Value value : builder_->load_vector(window, at, width)) {
      results[i++].set(value);
    }
  });
  return {results.begin(), results.end()};
}

void WindowedBuffer::store(Value index, std::span<const Value> values) const {
  choose(0, windows_.size(), index,
         [&](BufferRef window, Value at) { builder_->store_vector(window, at, values); });
}

void WindowedBuffer::atomic_max(Value index, Value value) const {
  choose(0, windows_.size(), index,
         [&](BufferRef window, Value at) { builder_->atomic_max(window, at, value); });
}

}  // namespace vkc
