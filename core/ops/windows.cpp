#include "core/ops/windows.h"

#include <algorithm>
#include <utility>

namespace vkc::ops {

Steps per_axis(const Arg& arg, int count, int64_t least) {
  Steps values;
  for (const Sym value : arg.integers()) values.push_back(value.specialize());
  if (values.size() == 1) values.resize(count, values[0]);
  require(std::ssize(values) == count, "an argument has the wrong number of entries");
  require(std::ranges::min(values) >= least, "a size, stride, padding or dilation is too small");
  return values;
}

Sweep even_sweep(Graph& graph, Sym size, int64_t kernel, int64_t stride, int64_t padding,
                 int64_t dilation, bool rounds_up) {
  const int64_t reach = (kernel - 1) * dilation + 1;
  const Sym room = size + 2 * padding - reach;
  require(room + (rounds_up ? stride - 1 : 0) >= 0, "the window is larger than the input");
  Sym count = (rounds_up ? ceil_div(room, stride) : floor_div(room, stride)) + 1;
  if (rounds_up && (count - 1) * stride >= size + padding) count = count - 1;
  const Value window = iota(graph, count);
  const Value start = window * window.constant(stride) - window.constant(padding);
  const bool tiles = kernel == stride && reach == kernel && padding == 0 && !rounds_up;
  return {start, start + start.constant(reach), kernel, dilation, tiles};
}

Sweep adaptive_sweep(Graph& graph, Sym size, Sym count) {
  const Value window = iota(graph, count);
  const Value length = window.constant(size);
  const Value parts = window.constant(max(count, 1));
  const bool tiles = count != 0 && same(floor_mod(size, count), 0);
  const Sym kernel = tiles ? floor_div(size, count) : floor_div(size, max(count, 1)) + 2;
  return {window * length / parts, ((window + 1) * length + parts - 1) / parts, kernel, 1, tiles};
}

Windows::Windows(Graph& graph, const Shape& source, std::vector<Sweep> all)
    : sweeps(std::move(all)),
      sizes(source.begin(), source.end() - std::ssize(sweeps)),
      inside(graph, graph.constant(true, DType::Bool)) {
  const size_t leading = sizes.size();
  for (const Sweep& sweep : sweeps) {
    sizes.insert(sizes.end(), {sweep.count(), sweep.kernel});
    axes.push_back(static_cast<int>(sizes.size()) - 1);
    tiles = tiles && sweep.tiles;
  }
  const std::vector<Value> at = coordinates(graph, sizes);
  const int rank = static_cast<int>(sizes.size());
  positions.assign(at.begin(), at.begin() + static_cast<ptrdiff_t>(leading));
  for (size_t i = 0; i < sweeps.size(); ++i) {
    const Sweep& sweep = sweeps[i];
    const Value element = at[axes[i]];
    const Value position =
        sweep.start.along(axes[i] - 1, rank) + element * element.constant(sweep.dilation);
    positions.push_back(position);
    if (sweep.tiles) continue;
    const Value end = minimum(sweep.end, position.constant(source[leading + i]));
    inside = inside & (position >= 0) & (position < end.along(axes[i] - 1, rank));
  }
}

Value Windows::read(Value x, double outside) const {
  if (!tiles) return where(inside, x.gather(positions), outside);
  int axis = x.rank() - static_cast<int>(sweeps.size());
  for (const Sweep& sweep : sweeps) x = x.slice(axis++, 0, sweep.count() * sweep.kernel);
  return x.reshape(sizes);
}

}  // namespace vkc::ops
