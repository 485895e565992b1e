#include "core/passes/limits.h"

#include <algorithm>
#include <format>

#include "core/device/device.h"
#include "core/kernel/builder.h"
#include "core/passes/long_sums.h"
#include "core/passes/program.h"
#include "shaders/schedule.h"

namespace vkc {
namespace {

// A scatter also binds its target, its updates, its table of last writers and the checks' flag.
constexpr size_t kBuffersBesideIndices = 4;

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
  return std::format("a {} tensor of size {} exceeds the device's limit of {} MiB for one buffer",
                     name(node.dtype), to_string(node.shape), profile.max_binding_bytes >> 20);
}

std::string why_no_arithmetic(const Graph& graph, const Node& node, const DeviceProfile& profile) {
  const auto check = [&](auto op) {
    const DType dtype = graph[node.inputs[0]].dtype;
    if (ir::supports(profile, op, dtype)) return std::string();
    return std::format("the device has no {} on {}", name(op), name(dtype));
  };
  if (const auto* unary = std::get_if<prim::Unary>(&node.primitive)) return check(unary->op);
  if (const auto* binary = std::get_if<prim::Binary>(&node.primitive)) return check(binary->op);
  return {};
}

std::string why_no_convolution(const prim::Conv& conv, const Node& input, const Node& weight) {
  if (element_count({weight.shape.begin() + 1, weight.shape.end()}) > kMaxContractionDepth) {
    return std::format("a convolution sums more than {} products for each result",
                       kMaxContractionDepth);
  }
  for (size_t i = 0; i < conv.padding.size(); ++i) {
    if (input.shape[i + 2] + 2 * conv.padding[i] > INT32_MAX) {
      return "a convolution's padded input is too long for 32-bit indices";
    }
  }
  return {};
}

std::string why_no_kernel(const Graph& graph, const Node& node, const DeviceProfile& profile) {
  const auto* scatter = std::get_if<prim::Scatter>(&node.primitive);
  if (node.is<prim::Scan, prim::Argsort>() || (scatter && scatter->op)) return "it has no kernel";
  if (node.is<prim::Gather, prim::Scatter>()) {
    if (graph[node.inputs[0]].shape.size() + kBuffersBesideIndices > profile.max_buffers) {
      return "indexing a tensor of this rank needs more buffers than the device binds at once";
    }
    if (node.is<prim::Scatter>() && !fits(node.shape, DType::I32, profile)) {
      return "a scatter's target has too many elements for the device";
    }
  }
  if (!node.is<prim::Matmul, prim::Conv>()) return {};
  const Node &a = graph[node.inputs[0]], &b = graph[node.inputs[1]];
  if (const auto* conv = std::get_if<prim::Conv>(&node.primitive)) {
    return why_no_convolution(*conv, a, b);
  }
  if (a.shape.back() <= kMaxContractionDepth || can_split_matmul(a, b, profile)) return {};
  return "a matmul's inner size is too long for the device";
}

}  // namespace

bool fits(const Shape& shape, DType dtype, const DeviceProfile& profile) {
  const uint64_t most = std::min<uint64_t>(profile.max_binding_bytes / byte_size(dtype), INT32_MAX);
  try {
    return element_count(shape) <= static_cast<int64_t>(most);
  } catch (const std::overflow_error&) {
    return false;
  }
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
  if (reason.empty()) reason = why_no_arithmetic(graph, node, profile);
  return reason.empty() ? why_no_kernel(graph, node, profile) : reason;
}

}  // namespace vkc
