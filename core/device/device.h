#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <unordered_map>
#include <variant>
#include <vector>

#include "core/device/access.h"
#include "core/device/profile.h"
#include "core/kernel/ir.h"

namespace vkc {

// A kernel that one device is ready to launch.
class DeviceKernel {
 public:
  explicit DeviceKernel(const ir::Kernel& code)
      : buffers(code.buffers), parameters(code.parameters) {}
  virtual ~DeviceKernel() = default;

  const std::vector<ir::Buffer> buffers;
  const std::vector<ir::Type> parameters;
};

// Device memory, at first undefined. It keeps its contents between runs, and may outlive its
// device.
class DeviceBuffer {
 public:
  explicit DeviceBuffer(size_t bytes) : bytes_(bytes) {}
  DeviceBuffer(const DeviceBuffer&) = delete;
  DeviceBuffer& operator=(const DeviceBuffer&) = delete;
  virtual ~DeviceBuffer();
  size_t bytes() const { return bytes_; }

 private:
  friend class Device;
  size_t bytes_;
  std::shared_ptr<std::atomic<size_t>> allocated_bytes_;
};

// Host memory that one run uses, in place or through a copy. Kernels see it as it is when the run
// starts, and the host sees their writes when the run returns. `data` needs no alignment: to a
// kernel the range starts aligned for any access. Ranges may overlap, but a write through one is
// not sure to be seen through another within the run.
struct HostRange {
  void* data;
  size_t bytes;
  Access access = Access::Read;
  int element_bytes = 1;  // for Update: the size of what a kernel stores
};

using Memory = std::variant<DeviceBuffer*, HostRange>;

size_t byte_count(const Memory& memory);

// What a kernel sees as one of its buffers. It may be empty, and at most `max_binding_bytes` long.
struct Binding {
  static constexpr size_t kRest = SIZE_MAX;
  int memory;         // position in the run's list
  size_t offset = 0;  // in bytes, a multiple of `offset_alignment`
  size_t bytes = kRest;

  size_t length_in(const Memory& bound) const {
    return bytes == kRest ? byte_count(bound) - offset : bytes;
  }
};

// The device converts it to the parameter's type, as a C cast does.
using Argument = std::variant<int64_t, double>;
uint64_t argument_bits(const Argument& argument, ir::Type type);

struct Launch {
  const DeviceKernel* kernel = nullptr;
  std::vector<Binding> bindings;
  std::vector<Argument> arguments;
  std::array<uint32_t, 3> groups = {1, 1, 1};  // with a 0, nothing runs
  // Waits for all earlier launches of the run. Without it, launches may overlap.
  bool barrier_before = false;
};

// Runs kernels. Any number of threads may use one device at once. Running out of memory throws
// std::bad_alloc, a lost device std::runtime_error, and breaking a limit std::logic_error.
class Device {
 public:
  virtual ~Device() = default;

  virtual const std::string& name() const = 0;
  virtual const DeviceProfile& profile() const = 0;

  // Kernels with equal content are made once, and last as long as the device.
  const DeviceKernel* kernel(const ir::Kernel& code);

  std::unique_ptr<DeviceBuffer> allocate(size_t bytes);
  // In the buffers that `allocate` gave and that still live.
  size_t allocated_bytes() const { return *allocated_bytes_; }

  // These take any offset and length within the buffer, and are done when they return.
  void write(DeviceBuffer& buffer, size_t offset, std::span<const std::byte> data);
  void read(const DeviceBuffer& buffer, size_t offset, std::span<std::byte> data);

  // Runs the launches as one submission, after every run that has returned, and waits for them.
  void run(std::span<const Memory> memories, std::span<const Launch> launches);

 protected:
  virtual std::unique_ptr<DeviceKernel> make_kernel(const ir::Kernel& code) = 0;
  virtual std::unique_ptr<DeviceBuffer> make_buffer(size_t bytes) = 0;
  // `data` is known to fit the buffer, and is not empty.
  virtual void upload(DeviceBuffer& buffer, size_t offset, std::span<const std::byte> data) = 0;
  virtual void download(const DeviceBuffer& buffer, size_t offset, std::span<std::byte> data) = 0;
  // The launches are known to fit their kernels, their memories and the profile.
  virtual void submit(std::span<const Memory> memories, std::span<const Launch> launches) = 0;

 private:
  std::shared_ptr<std::atomic<size_t>> allocated_bytes_ = std::make_shared<std::atomic<size_t>>();
  std::mutex kernels_mutex_;
  std::unordered_map<std::string, std::unique_ptr<DeviceKernel>> kernels_;
};

}  // namespace vkc
