#include "shaders/copy.h"

#include "core/kernel/builder.h"

namespace vkc {

ir::Kernel copy_kernel(int element_bytes, bool only_changed, const DeviceProfile& profile) {
  const DType dtype = element_bytes == 1 ? DType::U8 : element_bytes == 2 ? DType::I16 : DType::I32;
  ir::Builder b("copy", kCopyGroupSize, profile);
  const ir::BufferRef source = b.buffer(dtype), target = b.buffer(dtype);
  const ir::Value count = b.parameter(ir::Type::U32);
  const ir::Value from = b.global_id() + b.parameter(ir::Type::U32);
  const ir::Value to = b.global_id() + b.parameter(ir::Type::U32);
  b.when(b.global_id() < count, [&] {
    const ir::Value element = b.load(source, from);
    b.when(only_changed ? element != b.load(b.buffer(dtype), from) : b.boolean(true),
           [&] { b.store(target, to, element); });
  });
  return b.finish();
}

}  // namespace vkc
