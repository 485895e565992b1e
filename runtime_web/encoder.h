#pragma once

#include <deque>

#include "core/kernel/spirv.h"
#include "runtime_web/connection.h"

namespace vkc::webgpu {

struct Pipeline : DeviceKernel {
  Pipeline(Connection& connection, const ir::Kernel& code);

  uint32_t id;
  ir::ParameterLayout parameter_layout;
  uint32_t uniform_bytes;
};

// Turns one run into one request.
class Encoder {
 public:
  Encoder(Device& device, std::shared_ptr<Connection> connection)
      : device_(device), connection_(std::move(connection)) {}

  // It waits if the host gets a result, or if `must_wait`.
  void run(std::span<const Memory> memories, std::span<const Launch> launches, bool must_wait);

 private:
  struct Slice {
    uint32_t buffer = 0;
    size_t offset = 0, bytes = 0;
  };
  struct Result {
    uint32_t buffer;
    HostRange range;
    std::vector<std::byte> before;
  };

  Slice temporary(size_t bytes);
  uint32_t place(const Memory& memory);
  Slice copy_of(const Slice& slice);
  void dispatch_unaliased(const Launch& launch, std::vector<Slice> slices);
  void merge(const Slice& changed, const Slice& original, const Slice& home);
  void dispatch(const Launch& launch, const std::vector<Slice>& slices);

  Device& device_;
  std::shared_ptr<Connection> connection_;
  Request request_;
  std::deque<Buffer> temporaries_;
  std::vector<Result> results_;
};

}  // namespace vkc::webgpu
