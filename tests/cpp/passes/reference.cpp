#include "tests/cpp/passes/reference.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <stdexcept>

namespace vkc::testing {
namespace {

int64_t position_of(const Sizes& at, const Sizes& sizes) {
  int64_t position = 0;
  for (size_t axis = 0; axis < sizes.size(); ++axis) position = position * sizes[axis] + at[axis];
  return position;
}

bool inside(const Sizes& at, const Sizes& sizes) {
  return std::ranges::equal(at, sizes, [](int64_t i, int64_t size) { return i >= 0 && i < size; });
}

double get(const Array& array, const Sizes& at) {
  return inside(at, array.sizes) ? array.values[position_of(at, array.sizes)] : 0;
}

double convert(double value, DType dtype) {
  if (dtype == DType::Bool) return value != 0;
  if (dtype == DType::U8) return static_cast<uint8_t>(static_cast<int64_t>(value));
  if (dtype == DType::I8) return static_cast<int8_t>(static_cast<int64_t>(value));
  return is_integer(dtype) ? std::trunc(value) : value;
}

double apply(UnaryOp op, double x, DType dtype) {
  switch (op) {
    case UnaryOp::Neg: return -x;
    case UnaryOp::Abs: return std::abs(x);
    case UnaryOp::Not: return dtype == DType::Bool ? 1 - x : -1 - x;
    case UnaryOp::Exp: return std::exp(x);
    case UnaryOp::Rsqrt: return 1 / std::sqrt(x);
    case UnaryOp::Tanh: return std::tanh(x);
    default: throw std::logic_error("the reference lacks this op");
  }
}

double apply(BinaryOp op, double a, double b) {
  switch (op) {
    case BinaryOp::Add: return a + b;
    case BinaryOp::Sub: return a - b;
    case BinaryOp::Mul: return a * b;
    case BinaryOp::Div: return a / b;
    case BinaryOp::Rem: return std::fmod(a, b);
    case BinaryOp::Min: return std::isnan(a) || a < b ? a : b;
    case BinaryOp::Max: return std::isnan(a) || a > b ? a : b;
    case BinaryOp::Equal: return a == b;
    case BinaryOp::Less: return a < b;
    default: throw std::logic_error("the reference lacks this op");
  }
}

double combine(ReduceOp op, double a, double b) {
  constexpr BinaryOp ops[] = {BinaryOp::Add, BinaryOp::Mul, BinaryOp::Min, BinaryOp::Max};
  return apply(ops[static_cast<int>(op)], a, b);
}

struct Evaluator {
  const Node& node;
  std::vector<const Array*> in;
  Bindings& bindings;
  const std::vector<Array>& ports;
  Sizes sizes = evaluate(node.shape, bindings);

  Array by_position(const std::function<double(int64_t)>& element) const {
    Array result{sizes};
    for (int64_t i = 0, count = product(sizes); i < count; ++i) result.values.push_back(element(i));
    return result;
  }
  Array by_coordinates(const std::function<double(Sizes)>& element) const {
    return by_position([&](int64_t i) { return element(coordinates_of(i, sizes)); });
  }
  Sizes indices(size_t first_input, int64_t position) const {
    Sizes at;
    for (size_t i = first_input; i < in.size(); ++i) at.push_back(in[i]->values[position]);
    return at;
  }

  Array operator()(const prim::Load& p) const { return ports[p.port]; }
  Array operator()(const prim::Constant& p) const {
    if (const bool* truth = std::get_if<bool>(&p.value)) return {{}, {double(*truth)}};
    const Sym* integer = std::get_if<Sym>(&p.value);
    const double value = integer ? bindings[*integer] : bindings[std::get<Real>(p.value)];
    return {{}, {convert(value, node.dtype)}};
  }
  Array operator()(prim::Iota) const {
    return by_position([](int64_t i) { return i; });
  }
  Array operator()(prim::Unary p) const {
    return by_position([&](int64_t i) { return apply(p.op, in[0]->values[i], node.dtype); });
  }
  Array operator()(prim::Binary p) const {
    return by_position([&](int64_t i) { return apply(p.op, in[0]->values[i], in[1]->values[i]); });
  }
  Array operator()(prim::Where) const {
    return by_position([&](int64_t i) { return in[in[0]->values[i] != 0 ? 1 : 2]->values[i]; });
  }
  Array operator()(prim::Cast) const {
    return by_position([&](int64_t i) { return convert(in[0]->values[i], node.dtype); });
  }
  Array operator()(prim::Reshape) const { return {sizes, in[0]->values}; }
  Array operator()(const prim::Permute& p) const {
    return by_coordinates([&](Sizes at) {
      Sizes source = at;
      for (size_t axis = 0; axis < at.size(); ++axis) source[p.order[axis]] = at[axis];
      return get(*in[0], source);
    });
  }
  Array operator()(prim::Expand) const {
    return by_coordinates([&](Sizes at) {
      for (size_t axis = 0; axis < at.size(); ++axis) at[axis] %= in[0]->sizes[axis];
      return get(*in[0], at);
    });
  }
  Array operator()(const prim::Slice& p) const {
    return by_coordinates([&](Sizes at) {
      at[p.axis] = bindings[p.start] + at[p.axis] * p.step;
      return get(*in[0], at);
    });
  }
  Array operator()(const prim::SliceUpdate& p) const {
    Array result = *in[0];
    for (int64_t i = 0; i < product(in[1]->sizes); ++i) {
      Sizes at = coordinates_of(i, in[1]->sizes);
      at[p.axis] = bindings[p.start] + at[p.axis] * p.step;
      result.values.at(position_of(at, sizes)) = in[1]->values[i];
    }
    return result;
  }
  Array operator()(prim::Concat p) const {
    return by_coordinates([&](Sizes at) {
      auto part = in.begin();
      for (; at[p.axis] >= (*part)->sizes[p.axis]; ++part) at[p.axis] -= (*part)->sizes[p.axis];
      return get(**part, at);
    });
  }
  Array operator()(prim::Gather) const {
    return by_position([&](int64_t i) { return get(*in[0], indices(1, i)); });
  }
  Array operator()(prim::WithGradient) const { return *in[0]; }
  // Calls `visit` with the positions of each line along `axis`.
  void for_each_line(int axis, const std::function<void(const Sizes&)>& visit) const {
    const int64_t step = product({sizes.begin() + axis + 1, sizes.end()});
    for (int64_t first = 0, count = product(sizes); first < count; ++first) {
      if (first / step % sizes[axis] != 0) continue;
      Sizes line;
      for (int64_t i = 0; i < sizes[axis]; ++i) line.push_back(first + i * step);
      visit(line);
    }
  }
  Array operator()(prim::Scan p) const {
    Array result = *in[0];
    std::vector<double>& values = result.values;
    for_each_line(p.axis, [&](const Sizes& line) {
      for (size_t i = 1; i < line.size(); ++i) {
        values[line[i]] = combine(p.op, values[line[i - 1]], values[line[i]]);
      }
    });
    return result;
  }
  Array operator()(prim::Argsort p) const {
    Array result = *in[0];
    for_each_line(p.axis, [&](const Sizes& line) {
      Sizes order(line.size());
      std::iota(order.begin(), order.end(), 0);
      std::ranges::stable_sort(order, [&](int64_t i, int64_t j) {
        if (p.descending) std::swap(i, j);
        const double a = in[0]->values[line[i]], b = in[0]->values[line[j]];
        return !std::isnan(a) && (std::isnan(b) || a < b);
      });
      for (size_t i = 0; i < line.size(); ++i) result.values[line[i]] = order[i];
    });
    return result;
  }
  Array operator()(prim::Scatter p) const {
    Array result = *in[0];
    for (int64_t i = 0; i < product(in[1]->sizes); ++i) {
      const Sizes at = indices(2, i);
      if (!inside(at, sizes)) continue;
      double& place = result.values[position_of(at, sizes)];
      place = p.op ? combine(*p.op, place, in[1]->values[i]) : in[1]->values[i];
    }
    return result;
  }
  Array operator()(const prim::Reduce& p) const {
    std::vector<std::vector<double>> groups(product(sizes));
    for (int64_t i = 0; i < product(in[0]->sizes); ++i) {
      Sizes at = coordinates_of(i, in[0]->sizes);
      for (const int axis : p.axes) at[axis] = 0;
      groups[position_of(at, sizes)].push_back(in[0]->values[i]);
    }
    return by_position([&](int64_t i) -> double {
      const std::vector<double>& all = groups[i];
      if (p.op == ReduceOp::Sum) return std::accumulate(all.begin(), all.end(), 0.0);
      if (p.op == ReduceOp::Product) {
        return std::accumulate(all.begin(), all.end(), 1.0, std::multiplies());
      }
      const bool lowest = p.op == ReduceOp::Min || p.op == ReduceOp::ArgMin;
      auto best = std::ranges::find_if(all, [](double x) { return std::isnan(x); });
      if (best == all.end()) {
        best = lowest ? std::ranges::min_element(all) : std::ranges::max_element(all);
      }
      return p.op >= ReduceOp::ArgMin ? best - all.begin() : *best;
    });
  }
  Array operator()(prim::Matmul) const {
    const int64_t m = sizes[sizes.size() - 2], n = sizes.back(), depth = in[0]->sizes.back();
    return by_position([&](int64_t i) {
      double sum = 0;
      for (int64_t k = 0; k < depth; ++k) {
        sum +=
            in[0]->values[i / n * depth + k] * in[1]->values[(i / (m * n) * depth + k) * n + i % n];
      }
      return sum;
    });
  }
  Array operator()(const prim::Conv& p) const {
    Sizes window = in[1]->sizes;
    window[0] = 1;
    return by_coordinates([&](Sizes at) {
      double sum = 0;
      for (int64_t i = 0; i < product(window); ++i) {
        Sizes tap = coordinates_of(i, window), source = at;
        tap[0] = at[1];
        source[1] = at[1] / (sizes[1] / p.groups) * window[1] + tap[1];
        for (size_t s = 0; s < p.stride.size(); ++s) {
          source[s + 2] = at[s + 2] * p.stride[s] + tap[s + 2] * p.dilation[s] - p.padding[s];
        }
        sum += get(*in[0], source) * get(*in[1], tap);
      }
      return sum;
    });
  }
};

}  // namespace

Sizes evaluate(const Shape& shape, Bindings& bindings) {
  Sizes sizes;
  for (const Sym size : shape) sizes.push_back(bindings[size]);
  return sizes;
}

int64_t product(const Sizes& sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), int64_t{1}, std::multiplies());
}

Sizes coordinates_of(int64_t position, const Sizes& sizes) {
  Sizes at(sizes.size());
  for (size_t axis = sizes.size(); axis-- > 0; position /= sizes[axis]) {
    at[axis] = position % sizes[axis];
  }
  return at;
}

std::vector<Array> evaluate(const Graph& graph, Bindings& bindings,
                            const std::vector<Array>& ports) {
  std::vector<Array> values;
  for (const Node& node : graph.nodes()) {
    Evaluator evaluator{node, {}, bindings, ports};
    for (const NodeId input : node.inputs) evaluator.in.push_back(&values[node_number(input)]);
    values.push_back(std::visit(evaluator, node.primitive));
  }
  return values;
}

}  // namespace vkc::testing
