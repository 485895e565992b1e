#pragma once

#include <memory>
#include <vector>

#include "core/device/device.h"
#include "core/passes/program.h"

namespace vkc {

// The memory that one stage's kernels use, and the copies that make it fit for them. A range that
// the device cannot bind where it lies is moved, and so is one that is read while an overlapping
// one is updated.
class Submission {
 public:
  explicit Submission(Device& device) : device_(device) {}

  // Each gives the next memory, counting from 0.
  void add(const HostRange& range);
  void add(BufferRange range, size_t bytes, Access access, int element_bytes);

  // `launches` bind the memories as if each began at offset 0. The submission is empty afterwards.
  void run(std::span<Launch> launches);

 private:
  struct Range {
    DeviceBuffer* buffer;  // null on the host
    size_t begin, bytes;   // on the host, `begin` is an address
    Access access;
    int element_bytes;
  };

  std::vector<bool> find_overwritten() const;
  void move_on_host(int memory);
  void move_on_device(int memory, std::vector<Launch>& before, std::vector<Launch>& after);
  int temporary(size_t bytes);
  // Within `memories_`. `original`, if any, is the source as it was.
  struct Position {
    int memory;
    size_t offset;
  };
  void copy(const Range& range, Position from, Position to, std::optional<int> original,
            std::vector<Launch>& launches);

  Device& device_;
  std::vector<Range> ranges_;
  std::vector<Memory> memories_;
  std::vector<std::vector<std::byte>> host_copies_;
  std::vector<std::unique_ptr<DeviceBuffer>> temporaries_;
};

}  // namespace vkc
