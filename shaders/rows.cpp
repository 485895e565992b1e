#include <algorithm>
#include <bit>

#include "shaders/kernel_writer.h"
#include "shaders/reducer.h"

namespace vkc {
namespace {

using ir::Value;

constexpr int kWidth = 4;

// How a workgroup's invocations are dealt to rows. A row gets `lanes * teams` of them.
struct RowLayout {
  uint32_t group_size;
  uint32_t lanes = 1;  // 1, or a subgroup
  uint32_t teams = 1;  // these meet in shared memory
  // Neighbouring invocations take neighbouring rows, because that is how memory runs.
  bool rows_adjacent = false;

  uint32_t per_row() const { return lanes * teams; }
  uint32_t rows() const { return group_size / per_row(); }
};

// Barriers are slow on a software driver, so at most one subgroup shares a row. That pays when it
// keeps the lanes' loads in a few cache lines, or when there are too few rows to fill the lanes.
RowLayout software_layout(int64_t rows, int64_t length, bool row_is_contiguous,
                          const DeviceProfile& profile) {
  const uint32_t subgroup = std::max(profile.subgroup_size, 1U);
  const bool share =
      length >= int64_t{2} * kWidth * subgroup && (row_is_contiguous || rows < subgroup);
  return {.group_size = std::max(subgroup, 16U), .lanes = share ? subgroup : 1};
}

RowLayout gpu_layout(int64_t length, bool row_is_contiguous, const DeviceProfile& profile) {
  RowLayout layout{.group_size = std::bit_floor(std::min(profile.max_workgroup_size, 256U))};
  // Each invocation should have a few vectors to itself.
  const auto useful = static_cast<uint32_t>(std::bit_floor<uint64_t>(length / (2 * kWidth) + 1));
  layout.rows_adjacent = !row_is_contiguous;
  if (row_is_contiguous && profile.subgroup_size != 0 && length >= profile.subgroup_size) {
    layout.lanes = profile.subgroup_size;
  }
  const uint32_t most_teams = std::min(layout.group_size / layout.lanes, 8U);
  layout.teams = std::clamp(useful / layout.lanes, 1U, most_teams);
  return layout;
}

// Runs each reduction as a pass over the row, then writes the row's columns in a last pass.
class RowKernel {
 public:
  RowKernel(const FusedKernel& kernel, const loops::Rows& loops, Variables rows, RowLayout layout,
            const DeviceProfile& profile)
      : kernel_(kernel),
        loops_(loops),
        rows_(std::move(rows)),
        layout_(layout),
        writer_("reduce", layout.group_size, kernel, profile),
        b_(writer_.builder()),
        varies_(kernel.exprs.size()),
        hoisted_(kernel.exprs.size()) {}

  ScheduledKernel build() {
    const Sym row_count = kernel_.count(rows_);
    return writer_.for_each_group(ceil_div(row_count, layout_.rows()), [&](Value group) {
      find_place();
      // Spare invocations repeat the last row, since they must reach every barrier.
      const Value row = group * layout_.rows() + row_in_group_;
      row_ = writer_.moved(writer_.origin(), rows_, writer_.clamped(row, row_count));
      for (const ExprId id : loops_.reductions) reduce(id);
      for (const Write& write : kernel_.writes) hoist(write.value);
      b_.when(row < writer_.value(row_count), [&] {
        sweep(in_memory_order(loops_.columns, kernel_.writes[0].offset),
              [&](const std::vector<Point>& points, const Index&) { writer_.write(points); });
      });
    });
  }

 private:
  void find_place() {
    const bool by_subgroup = layout_.lanes > 1;
    const Value team = by_subgroup ? b_.subgroup_id() : b_.local_id();
    lane_ = by_subgroup ? b_.lane_id() : b_.u32(0);
    if (layout_.teams == 1) {
      row_in_group_ = layout_.rows() == 1 ? b_.u32(0) : team;
      team_ = b_.u32(0);
    } else {
      row_in_group_ = layout_.rows_adjacent ? team % layout_.rows() : team / layout_.teams;
      team_ = layout_.rows_adjacent ? team / layout_.rows() : team % layout_.teams;
    }
  }

  // Visits this invocation's share of the row: whole vectors, then single elements.
  void sweep(const Variables& variables,
             const std::function<void(const std::vector<Point>&, const Index&)>& visit) {
    const Sym length = kernel_.count(variables);
    const bool is_short = length.is_constant() && length.hint() < kWidth * layout_.per_row();
    const Sym vectors = is_short ? 0 : floor_div(length, kWidth);
    const Value place = team_ * layout_.lanes + lane_;
    const auto pass = [&](Sym begin, Sym end, int width) {
      const auto body = [&](const Index& turn) {
        visit(writer_.run(row_, variables, turn * width, width), turn * width);
      };
      writer_.loop(begin, end, body, place, layout_.per_row());
    };
    pass(0, vectors, kWidth);
    pass(vectors * kWidth, length, 1);
  }

  void reduce(ExprId id) {
    const auto& [op, over] = std::get<expr::Reduce>(kernel_.exprs[id].operation);
    const ExprId input = kernel_.exprs[id].inputs[0];
    hoist(input);
    Reducer reducer(b_, op, kernel_.exprs[input].dtype);
    const Variables order =
        reducer.finds_position() ? over : in_memory_order(over, kernel_.main_read(input));
    sweep(order, [&](const std::vector<Point>& points, const Index& first) {
      std::vector<Partial> partials;
      for (const Value value : writer_.evaluate(input, points)) {
        partials.push_back(reducer.element(value, writer_.value(first + partials.size())));
      }
      reducer.accumulate(combine_pairwise(reducer, std::move(partials)));
    });
    Partial total = reducer.accumulated();
    if (layout_.lanes > 1) total = reducer.across_subgroup(total);
    if (layout_.teams > 1) total = across_teams(reducer, total);
    writer_.provide(id, {reducer.result(total)});
    hoisted_[id] = true;
  }

  // `partials` has a power of two of elements.
  static Partial combine_pairwise(const Reducer& reducer, std::vector<Partial> partials) {
    for (size_t half = partials.size() / 2; half > 0; half /= 2) {
      for (size_t i = 0; i < half; ++i) {
        partials[i] = reducer.combine(partials[i], partials[i + half]);
      }
    }
    return partials[0];
  }

  Partial across_teams(const Reducer& reducer, const Partial& own) {
    std::vector<Partial> partials(layout_.teams);
    for (const auto field : {&Partial::value, &Partial::position}) {
      if (!(own.*field).exists()) continue;
      const ir::SharedRef array = b_.shared((own.*field).type(), layout_.rows() * layout_.teams);
      b_.when(lane_ == 0,
              [&] { b_.store(array, team_ * layout_.rows() + row_in_group_, own.*field); });
      b_.barrier();
      for (uint32_t team = 0; team < layout_.teams; ++team) {
        partials[team].*field = b_.load(array, row_in_group_ + team * layout_.rows());
      }
    }
    return combine_pairwise(reducer, std::move(partials));
  }

  bool varies_along_row(ExprId id) {
    if (const std::optional<bool> known = varies_[id]) return *known;
    const Expr& node = kernel_.exprs[id];
    bool varies = false;
    if (const Index* index = node.index()) {
      for_each_leaf(*index, [&](const Index::Atom& atom) {
        varies |= atom.kind == Index::Atom::Kind::Variable && !std::ranges::count(rows_, atom.id);
      });
    }
    if (!std::holds_alternative<expr::Reduce>(node.operation)) {
      for (const ExprId operand : kernel_.operands(id)) varies |= varies_along_row(operand);
    }
    varies_[id] = varies;
    return varies;
  }

  // Computes once, ahead of a pass, what is the same all along the row.
  void hoist(ExprId id) {
    if (hoisted_[id]) return;
    hoisted_[id] = true;
    for (const ExprId operand : kernel_.operands(id)) hoist(operand);
    if (!varies_along_row(id)) writer_.provide(id, writer_.evaluate(id, {&row_, 1}));
  }

  const FusedKernel& kernel_;
  const loops::Rows& loops_;
  Variables rows_;
  RowLayout layout_;
  KernelWriter writer_;
  ir::Builder& b_;
  std::vector<std::optional<bool>> varies_;
  std::vector<bool> hoisted_;
  Value row_in_group_, team_, lane_;
  Point row_;
};

}  // namespace

ScheduledKernel schedule(const FusedKernel& kernel, const loops::Rows& loops,
                         const DeviceProfile& profile) {
  const auto variables_of = [&](ExprId id) -> const Variables& {
    return std::get<expr::Reduce>(kernel.exprs[id].operation).over;
  };
  const ExprId longest = std::ranges::max(
      loops.reductions, {}, [&](ExprId id) { return kernel.count(variables_of(id)).hint(); });
  const Index offset = kernel.main_read(longest);
  const int64_t length = expected_size(kernel.count(variables_of(longest)));
  Variables rows = in_memory_order(loops.rows, offset);
  const bool row_is_contiguous = rows.empty() || stride_along(offset, rows.back()) != 1;
  const RowLayout layout = profile.hardware ? gpu_layout(length, row_is_contiguous, profile)
                                            : software_layout(kernel.count(rows).hint(), length,
                                                              row_is_contiguous, profile);
  return RowKernel(kernel, loops, std::move(rows), layout, profile).build();
}

}  // namespace vkc
