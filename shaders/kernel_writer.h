#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "core/kernel/builder.h"
#include "shaders/schedule.h"
#include "shaders/windows.h"

namespace vkc {

// A value for each variable of a fused kernel.
using Point = Coordinates;
using Values = std::vector<ir::Value>;

// For kernels whose few invocations each run long. Small groups spread over more cores.
inline uint32_t serial_group_size(const DeviceProfile& profile) {
  return std::max(profile.subgroup_size, profile.hardware ? 32U : 8U);
}

// Writes a fused kernel's expression as kernel IR, at the points that a schedule picks.
//
// Points come in batches. Accesses of one batch that prove to be neighbours in memory become vector
// accesses, so a schedule needs to know nothing of layouts to get them.
class KernelWriter {
 public:
  KernelWriter(const std::string& name, uint32_t workgroup_size, const FusedKernel& kernel,
               const DeviceProfile& profile);

  ir::Builder& builder() { return builder_; }
  const FusedKernel& kernel() const { return kernel_; }

  // Runs `body` in each of `count` workgroups, with the group's number, and ends the kernel.
  ScheduledKernel for_each_group(Sym count, const std::function<void(ir::Value)>& body);
  // The same for invocations, which must not wait for each other.
  ScheduledKernel for_each_invocation(Sym count, const std::function<void(const Index&)>& body);

  // Runs `body` for `begin + first`, then every `step`th number after it, up to `end`.
  void loop(Sym begin, Sym end, const std::function<void(const Index&)>& body, ir::Value first = 0,
            uint32_t step = 1);

  // As u32.
  ir::Value value(Sym size);
  ir::Value value(const Index& index);
  // Passed at launch, so that kernels that differ only in `number` share a pipeline.
  ir::Value argument(int64_t number) { return parameter(ir::Type::U32, Sym(number)); }
  // `value` must be below `extent` wherever the result is used.
  Index index(ir::Value value, Sym extent);
  Index clamped(ir::Value value, Sym extent);

  Point origin() const { return Point(kernel_.extents.size()); }
  // `point` with `variables` at the given position of their row-major order.
  Point moved(Point point, const Variables& variables, const Index& position) const;
  // The same, for `count` positions from `first` on.
  std::vector<Point> run(const Point& point, const Variables& variables, const Index& first,
                         int count) const;

  Values evaluate(ExprId id, std::span<const Point> points);
  void write(std::span<const Point> points);
  // Gives an expression its value from here on: one for all points, or one for each.
  void provide(ExprId id, Values values) { provided_[id] = std::move(values); }

 private:
  class Batch;

  void store(const Write& write, const std::vector<Index>& offsets, const Values& values,
             const Values& wanted);
  ir::Value parameter(ir::Type type, Parameter source);
  ir::Value constant(const Number& number, DType dtype);
  ir::Value quotient(ir::Value dividend, Sym divisor);
  Index base_as_parameter(Sym base);

  const FusedKernel& kernel_;
  const DeviceProfile& profile_;
  ir::Builder builder_;
  std::vector<WindowedBuffer> buffers_;
  std::vector<Parameter> parameters_;
  Values parameter_values_;
  std::vector<Values> provided_;
};

}  // namespace vkc
