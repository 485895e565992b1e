#include "core/passes/limits.h"

#include <algorithm>
#include <format>

#include "core/device/device.h"
#include "core/kernel/builder.h"
#include "core/passes/long_sums.h"
#include "core/passes/program.h"
#include "core/passes/simplify.h"
#include "core/passes/views.h"
#include "shaders/schedule.h"
#include "shaders/windows.h"

namespace vkc {
namespace {

// A kernel must be able to copy one such buffer to another.
uint64_t largest_buffer(const DeviceProfile& profile) {
  return std::min(profile.max_buffer_bytes, (profile.max_buffers - 1) / 2 * window_bytes(profile));
}

bool fits_in(uint64_t bytes, const Shape& shape, DType dtype) {
  const uint64_t most = std::min<uint64_t>(bytes / byte_size(dtype), INT32_MAX);
  try {
    return element_count(shape) <= static_cast<int64_t>(most);
  } catch (const std::overflow_error&) {
    return false;
  }
}

// The most that the node's kernel can need, which is when every input is read from a buffer.
size_t count_bindings(const Graph& graph, const Node& node, const DeviceProfile& profile) {
  const auto windows = [&](Sym bytes) { return windows_for(bytes.hint(), profile); };
  const Sym count = element_count(node.shape);
  size_t bindings = 1 + windows(stored_bytes(graph, node));  // with the flag of the checks
  // A scatter's claims, and the positions and keys of a sort's passes.
  if (node.is<prim::Scatter, prim::Argsort>()) bindings += windows(count * byte_size(DType::I32));
  if (node.is<prim::Argsort>()) bindings += windows(count * byte_size(graph[node.inputs[0]].dtype));
  size_t inputs = 0, largest = 0;
  for (NodeId input : std::span(node.inputs).subspan(node.is<prim::Scatter>() ? 1 : 0)) {
    for (int depth = 0; is_view(graph[input]) && depth < 32; ++depth)
      input = graph[input].inputs[0];
    if (graph[input].is<prim::Constant, prim::Iota>()) continue;
    const size_t own = windows(stored_bytes(graph, graph[input]));
    inputs += own;
    largest = std::max(largest, own);
  }
  return bindings + (node.is<prim::Concat>() ? std::min(inputs, kWidestConcat * largest) : inputs);
}

std::string why_too_large(const Graph& graph, const Node& node, const DeviceProfile& profile) {
  if (!ir::supports(profile, node.dtype))
    return std::format("the device has no {}", name(node.dtype));
  bool in_reach = fits(node.shape, node.dtype, profile);
  if (const auto* load = std::get_if<prim::Load>(&node.primitive)) {
    const Port& port = graph.ports()[load->port];
    if (std::ranges::any_of(port.strides, [](Sym stride) { return stride < 0; })) {
      return "a tensor has a negative stride";
    }
    in_reach = in_reach && fits({span(port)}, port.dtype, profile);
  }
  if (in_reach) return {};
  return std::format(
      "a {} tensor of size {} exceeds the device's limit of {} MiB and 2^31 elements for one "
      "buffer",
      name(node.dtype), to_string(node.shape), largest_buffer(profile) >> 20);
}

std::string why_no_convolution(const prim::Conv& conv, const Node& input) {
  for (size_t i = 0; i < conv.padding.size(); ++i) {
    if (input.shape[i + 2] + 2 * conv.padding[i] > INT32_MAX) {
      return "a convolution's padded input is too long for 32-bit indices";
    }
  }
  return {};
}

std::string why_no_kernel(const Graph& graph, const Node& node, const DeviceProfile& profile) {
  if (is_view(node) || node.is<prim::WithGradient>()) return {};
  if (count_bindings(graph, node, profile) > profile.max_buffers) {
    return std::format("it needs more than the {} bindings of {} KiB that the device has",
                       profile.max_buffers, profile.max_binding_bytes >> 10);
  }
  if (node.is<prim::Scatter>() && !fits(node.shape, DType::I32, profile)) {
    return "a scatter's target has too many elements for the device";
  }
  if (!node.is<prim::Matmul, prim::Conv>()) return {};
  Shape partials = node.shape;
  partials.emplace_back(fewest_parts(graph, node));
  if (!fits(partials, node.dtype, profile)) return "its partial sums do not fit in one buffer";
  const auto* conv = std::get_if<prim::Conv>(&node.primitive);
  return conv ? why_no_convolution(*conv, graph[node.inputs[0]]) : std::string();
}

}  // namespace

bool fits(const Shape& shape, DType dtype, const DeviceProfile& profile) {
  return fits_in(largest_buffer(profile), shape, dtype);
}

bool fits_one_binding(const Shape& shape, DType dtype, const DeviceProfile& profile) {
  return fits_in(profile.max_binding_bytes, shape, dtype);
}

int windows_for(int64_t bytes, const DeviceProfile& profile) {
  if (std::cmp_less_equal(bytes, profile.max_binding_bytes)) return 1;
  return static_cast<int>((bytes - 1) / window_bytes(profile) + 1);
}

int guard_windows(Sym bytes, const DeviceProfile& profile) {
  const int windows = windows_for(bytes.hint(), profile);
  const uint64_t most = windows == 1 ? profile.max_binding_bytes : windows * window_bytes(profile);
  std::ignore = bytes <= static_cast<int64_t>(most);
  return windows;
}

Sym stored_bytes(const Graph& graph, const Node& node) {
  const auto* load = std::get_if<prim::Load>(&node.primitive);
  const Sym count = load ? span(graph.ports()[load->port]) : element_count(node.shape);
  return count * byte_size(node.dtype);
}

Sym span(const Port& port) {
  Sym last = 0;
  for (size_t axis = 0; axis < port.sizes.size(); ++axis) {
    if (port.sizes[axis] == 0) return 0;
    last = last + (port.sizes[axis] - 1) * port.strides[axis];
  }
  return last + 1;
}

std::string why_unsupported(const Graph& graph, const Node& node, const Device& device) {
  const DeviceProfile& profile = device.profile();
  std::string reason = why_too_large(graph, node, profile);
  for (const NodeId input : node.inputs) {
    if (reason.empty()) reason = why_too_large(graph, graph[input], profile);
  }
  return reason.empty() ? why_no_kernel(graph, node, profile) : reason;
}

}  // namespace vkc
