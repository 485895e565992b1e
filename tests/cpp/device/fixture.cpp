#include "tests/cpp/device/fixture.h"

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <cstdlib>
#include <string>

#include "core/device/cpu.h"
#include "core/kernel/spirv.h"
#include "runtime_native/disassemble.h"
#include "tests/cpp/device/gpu.h"

namespace vkc::testing {
namespace {

// Every test of this program runs under the validation layer, however it was started.
const int validation_is_on = setenv("VKCOMPILE_VALIDATE", "1", /*overwrite=*/0);

}  // namespace

std::shared_ptr<Device> each_device() {
  const std::string kind = GENERATE("cpu", "", "minimal", "gpu,staging");
  UNSCOPED_INFO("device: " << (kind == "cpu" ? "" : "GPU ") << kind);
  return kind == "cpu" ? open_cpu_device({}) : open_gpu(kind);
}

const DeviceKernel* checked_kernel(Device& device, ir::Builder& builder) {
  const ir::Kernel code = builder.finish();
  const std::string fault = why_invalid(ir::to_spirv(code, device.profile()));
  if (!fault.empty()) FAIL(fault);
  return device.kernel(code);
}

void launch(Device& device, ir::Builder& builder, const std::vector<Memory>& memories,
            uint32_t groups, const std::vector<Argument>& arguments) {
  Launch launch{checked_kernel(device, builder), {}, arguments, {groups, 1, 1}};
  for (size_t i = 0; i < memories.size(); ++i) launch.bindings.push_back({static_cast<int>(i)});
  device.run(memories, {&launch, 1});
}

void map(Device& device, const std::vector<DType>& dtypes, const std::vector<Memory>& memories,
         size_t count, const std::function<ir::Value(const std::vector<ir::Value>&)>& function) {
  ir::Builder b("map", 64, device.profile());
  const ir::Value i = b.global_id();
  b.when(i < b.parameter(ir::Type::U32), [&] {
    std::vector<ir::Value> inputs;
    for (size_t k = 0; k + 1 < dtypes.size(); ++k) inputs.push_back(b.load(b.buffer(dtypes[k]), i));
    b.store(b.buffer(dtypes.back()), i, function(inputs));
  });
  launch(device, b, memories, (count + 63) / 64, {static_cast<int64_t>(count)});
}

}  // namespace vkc::testing
