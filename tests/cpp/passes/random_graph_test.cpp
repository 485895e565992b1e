#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <cstdlib>
#include <numeric>

#include "core/device/cpu.h"
#include "tests/cpp/device/gpu.h"
#include "tests/cpp/passes/harness.h"

namespace vkc::testing {
namespace {

// Every value stays a whole number of less than three digits, so that all dtypes hold it exactly.
class RandomGraph : public Harness {
 public:
  RandomGraph(int seed, bool has_f64) : random_(seed), dtypes_(has_f64 ? 10 : 9) {
    if (one_in(2)) symbolic_ = {size(2 + below(6)), size(2 + below(6))};
    if (one_in(2)) placement.emplace(seed);
    pool_.push_back(new_input(any_dtype(), any_shape(below(5))));
    for (int steps = 1 + below(14); steps > 0; --steps) {
      const NodeId x = one_in(4) ? pick(pool_) : pool_.back();
      const NodeId result = grow(x);
      if (element_count(graph[result].shape).hint() <= 3000) pool_.push_back(result);
      if (one_in(12)) dense_output(pick(pool_));
      if (one_in(20)) graph.next_stage();
      if (one_in(25)) add_check(pick(pool_));
    }
    dense_output(pool_.back());
    if (one_in(3)) store_early(pick(pool_));
    for (const NodeId load : std::vector(writable_)) {
      if (one_in(4)) store_in_place(load, updated(one_in(3) ? updated(load) : load));
    }
  }

  bool is_symbolic() const { return !symbolic_.empty(); }
  Sizes other_sizes() { return {2 + below(8), 2 + below(8)}; }

 private:
  int below(int64_t limit) { return static_cast<int>(random_() % limit); }
  bool one_in(int count) { return below(count) == 0; }
  template <typename T>
  T pick(const std::vector<T>& items) {
    return items[below(items.size())];
  }
  Shape shape(NodeId x) const { return graph[x].shape; }
  int rank(NodeId x) const { return static_cast<int>(graph[x].shape.size()); }
  DType dtype(NodeId x) const { return graph[x].dtype; }
  DType any_dtype() { return one_in(2) ? DType::F32 : static_cast<DType>(below(dtypes_)); }

  Sym any_size() {
    if (is_symbolic() && one_in(3)) return pick(symbolic_) + below(2);
    return one_in(40) ? 0 : pick<int>({1, 2, 3, 4, 4, 5, 6, 8, 12});
  }

  Shape any_shape(int count) {
    Shape sizes(count);
    for (Sym& size : sizes) size = any_size();
    if (count > 0 && count < 3 && one_in(3)) sizes[below(count)] = 16 + below(60);
    return sizes;
  }

  std::vector<int> any_order(int count) {
    std::vector<int> order(count);
    std::iota(order.begin(), order.end(), 0);
    for (int i = count; i > 1; --i) std::swap(order[i - 1], order[below(i)]);
    return order;
  }

  Shape any_strides(const Shape& sizes, bool with_gaps) {
    Shape strides = row_major(sizes);
    if (one_in(2)) return strides;
    Sym stride = 1;
    for (const int axis : any_order(sizes.size())) {
      strides[axis] = with_gaps && one_in(4) ? stride * 2 : stride;
      stride = strides[axis] * sizes[axis];
    }
    return strides;
  }

  NodeId new_input(DType type, const Shape& sizes) {
    Shape strides = any_strides(sizes, true);
    if (sizes.empty() || !one_in(6)) return writable_.emplace_back(input(type, sizes, strides));
    strides[below(sizes.size())] = 0;
    return input(type, sizes, strides);
  }

  void dense_output(NodeId x) { output(x, any_strides(shape(x), false)); }

  void store_early(NodeId x) {
    int ready = 0;
    for (size_t i = 0; i <= node_number(x); ++i) {
      const auto* load = std::get_if<prim::Load>(&graph.nodes()[i].primitive);
      if (load != nullptr) ready = graph.ports()[load->port].ready_at;
    }
    const NodeId late = graph.with_gradient(numeric(x), numeric(elementwise(x)));
    graph.store_at(ready, graph.add_port({dtype(late), shape(x), row_major(shape(x))}), late);
  }

  void add_check(NodeId x) {
    x = numeric(x);
    graph.check(graph.binary(BinaryOp::Less, x, filled(Sym(one_in(2) ? 300 : 3), x)));
  }

  NodeId numeric(NodeId x) {
    return graph.cast(x, dtype(x) == DType::Bool ? DType::I32 : compute_type(dtype(x)));
  }
  NodeId tamed(NodeId x) {
    const NodeId whole = graph.cast(x, DType::I32);
    return graph.cast(graph.binary(BinaryOp::Rem, whole, filled(Sym(23), whole)), dtype(x));
  }
  NodeId converted(NodeId x, DType type) {
    return graph.cast(is_integer(type) ? graph.cast(x, DType::I32) : x, type);
  }

  // An earlier value if one fits, and otherwise a new input, perhaps broadcast.
  NodeId partner(const Shape& sizes, DType type) {
    for (const int i : any_order(pool_.size())) {
      if (!same(element_count(shape(pool_[i])), element_count(sizes)) || one_in(3)) continue;
      return converted(graph.reshape(pool_[i], sizes), type);
    }
    Shape small = sizes;
    for (Sym& size : small) size = one_in(5) ? 1 : size;
    return graph.expand(new_input(type, small), sizes);
  }

  NodeId index_below(Sym limit, const Shape& sizes) {
    for (size_t axis = 0; axis < sizes.size(); ++axis) {
      if (!always_less_equal(sizes[axis], limit) || one_in(2)) continue;
      Shape line(sizes.size(), 1);
      line[axis] = sizes[axis];
      return graph.expand(graph.reshape(graph.iota(sizes[axis]), line), sizes);
    }
    const NodeId any = graph.unary(UnaryOp::Abs, partner(sizes, DType::I64));
    return graph.binary(BinaryOp::Rem, any, filled(limit, any));
  }

  struct Range {
    Sym start, count;
    int64_t step;
  };
  Range any_range(Sym size) {
    const int64_t step = pick<int>({1, 1, 1, 2, 3, -1, -2});
    const Sym skipped = min(size, below(3));
    Sym count = ceil_div(size - skipped, std::abs(step));
    if (one_in(2)) count = min(count, 1 + below(3));
    const Sym start = step > 0 ? skipped : size - 1 - skipped;
    return {step > 0 && one_in(3) ? size - count * step + step - 1 : start, count, step};
  }

  NodeId reshaped(NodeId x) {
    Shape sizes;
    for (const Sym size : shape(x)) {
      const int factor = 2 + below(3);
      if (!sizes.empty() && one_in(2)) {
        sizes.back() = sizes.back() * size;
      } else if (divide_exactly(size, factor) && sizes.size() < 3) {
        sizes.insert(sizes.end(), {floor_div(size, factor), factor});
      } else {
        sizes.push_back(size);
      }
    }
    if (one_in(3)) std::ranges::reverse(sizes);
    if (one_in(4) && sizes.size() < 4) sizes.insert(sizes.begin() + below(sizes.size() + 1), 1);
    return graph.reshape(x, sizes);
  }

  NodeId elementwise(NodeId x) {
    x = numeric(x);
    if (one_in(5)) return graph.unary(pick<UnaryOp>({UnaryOp::Neg, UnaryOp::Abs}), x);
    using enum BinaryOp;
    const NodeId y = one_in(5) ? filled(any_size(), x) : partner(shape(x), dtype(x));
    if (one_in(5)) return graph.where(graph.binary(pick<BinaryOp>({Less, Equal}), x, y), x, y);
    return tamed(graph.binary(pick<BinaryOp>({Add, Sub, Mul, Min, Max}), x, y));
  }

  NodeId updated(NodeId x) {
    if (rank(x) == 0 || one_in(3)) return converted(elementwise(x), dtype(x));
    if (one_in(4) && rank(x) == 2) {
      return graph.permute(updated(graph.permute(x, {1, 0})), {1, 0});
    }
    Shape part = shape(x);
    const int axis = below(rank(x));
    if (one_in(2) || rank(x) > 3) {
      const auto [start, count, step] = any_range(part[axis]);
      part[axis] = count;
      const NodeId old =
          one_in(2) ? graph.slice(x, axis, start, count, step) : graph.slice(x, axis, 0, count, 1);
      const NodeId values =
          one_in(2) ? partner(part, dtype(x)) : converted(elementwise(old), dtype(x));
      return graph.slice_update(x, values, axis, start, step);
    }
    part[axis] = any_size();
    std::vector<NodeId> indices;
    for (const Sym size : shape(x)) indices.push_back(index_below(size + 1, part));
    if (one_in(2) || dtype(x) != compute_type(dtype(x))) {
      return graph.scatter(x, partner(part, dtype(x)), indices);
    }
    const ReduceOp op = any_combination(x);
    const NodeId updates = partner(part, dtype(x));
    const NodeId result =
        graph.scatter_reduce(x, op == ReduceOp::Product ? signs(updates) : updates, indices, op);
    return op == ReduceOp::Sum && element_count(part).hint() > 20 ? tamed(result) : result;
  }

  ReduceOp any_combination(NodeId x) {
    return static_cast<ReduceOp>(dtype(x) == DType::Bool ? 2 + below(2) : below(4));
  }
  NodeId signs(NodeId x) {
    return graph.where(graph.cast(x, DType::Bool), filled(Sym(-1), x), filled(Sym(1), x));
  }

  NodeId scanned(NodeId x, int axis) {
    x = graph.cast(x, compute_type(dtype(x)));
    const ReduceOp op = any_combination(x);
    return tamed(graph.scan(op, op == ReduceOp::Product ? signs(x) : x, axis));
  }

  NodeId reduced(NodeId x) {
    std::vector<int> axes;
    for (int axis = 0; axis < rank(x); ++axis) {
      if (one_in(2)) axes.push_back(axis);
    }
    auto op = static_cast<ReduceOp>(below(6));
    if (element_count(shape(x)) == 0) op = pick<ReduceOp>({ReduceOp::Sum, ReduceOp::Product});
    if (dtype(x) != DType::Bool || op < ReduceOp::Min) x = numeric(x);
    if (op == ReduceOp::Product) x = signs(x);
    const NodeId result = tamed(graph.reduce(op, x, axes));
    if (one_in(2)) return result;
    const NodeId spread = graph.expand(graph.cast(result, dtype(numeric(x))), shape(x));
    return tamed(graph.binary(BinaryOp::Sub, numeric(x), spread));
  }

  NodeId multiplied(NodeId x) {
    x = tamed(numeric(x));
    Shape other = shape(x);
    const bool on_left = one_in(2);
    std::swap(other[rank(x) - 2], other.back());
    other[rank(x) - (on_left ? 1 : 2)] = any_size();
    const NodeId y = partner(other, dtype(x));
    return tamed(on_left ? graph.matmul(x, y) : graph.matmul(y, x));
  }

  NodeId convolved(NodeId x) {
    x = tamed(numeric(x));
    const int64_t channels = shape(x)[1].specialize();
    prim::Conv window{.groups = channels > 0 && one_in(3) ? channels : channels % 2 ? 1 : 2};
    Shape weight{window.groups * (1 + below(5)), channels / window.groups};
    for (int axis = 2; axis < rank(x); ++axis) {
      window.stride.push_back(1 + below(2));
      window.padding.push_back(below(3));
      window.dilation.push_back(1 + below(2));
      weight.push_back(1 + below(3));
      const Sym reach = (weight.back() - 1) * window.dilation.back();
      if (reach >= shape(x)[axis] + 2 * window.padding.back()) return x;
    }
    return tamed(graph.conv(x, partner(weight, dtype(x)), window));
  }

  NodeId grow(NodeId x) {
    const int axis = rank(x) > 0 ? below(rank(x)) : 0;
    Shape sizes = shape(x);
    switch (below(rank(x) > 0 ? 17 : 5)) {
      case 0: return converted(dtype(x) == DType::U8 ? tamed(x) : x, any_dtype());
      case 1:
      case 2: return elementwise(x);
      case 3: return reshaped(x);
      case 4:
        for (Sym& size : sizes) size = same(size, 1) ? any_size() : size;
        return graph.expand(x, sizes);
      case 5: return graph.permute(x, any_order(rank(x)));
      case 6: {
        const auto [start, count, step] = any_range(sizes[axis]);
        return graph.slice(x, axis, start, count, step);
      }
      case 7:
      case 12: return updated(x);
      case 8: {
        std::vector<NodeId> parts{x};
        for (int more = one_in(5) ? 6 : 1 + below(2); more > 0; --more) {
          if (one_in(2)) sizes[axis] = any_size();
          const NodeId part = partner(sizes, dtype(x));
          parts.insert(parts.begin() + below(parts.size() + 1), part);
        }
        return graph.concat(parts, axis);
      }
      case 9: {
        if (rank(x) > 3 || element_count(sizes) == 0) return x;
        sizes[axis] = any_size();
        std::vector<NodeId> indices;
        for (const Sym size : shape(x)) indices.push_back(index_below(size, sizes));
        return graph.gather(x, indices);
      }
      case 10: return rank(x) >= 2 ? multiplied(x) : x;
      case 11: return rank(x) >= 3 && rank(x) <= 5 ? convolved(x) : x;
      case 13: return scanned(x, axis);
      case 14: return tamed(graph.argsort(graph.cast(x, compute_type(dtype(x))), axis, one_in(2)));
      default: return reduced(x);
    }
  }

  std::mt19937 random_;
  int dtypes_;
  Shape symbolic_;
  std::vector<NodeId> pool_, writable_;
};

// VKCOMPILE_FUZZ multiplies the number of graphs, for a longer search.
void check_random_graphs(const std::shared_ptr<Device>& device, int first_seed, int count) {
  if (const char* factor = std::getenv("VKCOMPILE_FUZZ")) count *= std::stoi(factor);
  for (int seed = first_seed; seed < first_seed + count; ++seed) {
    INFO("seed " << seed);
    RandomGraph random(seed, device->profile().float64);
    INFO(to_string(random.graph));
    const auto is_refused = [&](const Node& node) {
      return !why_unsupported(random.graph, node, *device).empty();
    };
    if (device->profile().max_binding_bytes < 1 << 20 &&
        std::ranges::any_of(random.graph.nodes(), is_refused)) {
      continue;
    }
    random.check(device);
    for (int run = 0; random.is_symbolic() && run < 3; ++run)
      random.check_sizes(random.other_sizes());
  }
}

TEST_CASE("random graphs match the reference on the CPU device", "[passes]") {
  const auto [overrides, first_seed] =
      GENERATE(table<std::string, int>({{"", 0},
                                        {"gpu", 1'000'000},
                                        {"minimal", 2'000'000},
                                        {"minimal,gpu", 3'000'000},
                                        {"small", 7'000'000},
                                        {"small,gpu", 8'000'000}}));
  INFO(overrides);
  check_random_graphs(open_cpu_device(DeviceOverrides::parse(overrides)), first_seed, 300);
}

TEST_CASE("random graphs match the reference on the GPU", "[passes]") {
  const auto [overrides, first_seed] = GENERATE(table<std::string, int>(
      {{"", 4'000'000}, {"gpu,staging", 5'000'000}, {"minimal", 6'000'000}, {"small", 9'000'000}}));
  INFO(overrides);
  check_random_graphs(open_gpu(overrides), first_seed, 30);
}

}  // namespace
}  // namespace vkc::testing
