#pragma once

#include <atomic>
#include <cstddef>
#include <memory>

#include "core/device/device.h"

namespace vkc::bridge {

// What resident tensors hold on all devices, and have moved since the process began.
struct ResidentTotals {
  std::atomic<size_t> bytes, uploaded_bytes, downloaded_bytes;
};

ResidentTotals& resident_totals();

// One allocation on the host and one on a device, and which of them is current. Callers take turns
// with one storage, but any thread may destroy it or end a loan.
class ResidentStorage : public std::enable_shared_from_this<ResidentStorage> {
 public:
  ResidentStorage(std::shared_ptr<Device> device, size_t bytes);
  ~ResidentStorage();
  ResidentStorage(const ResidentStorage&) = delete;
  ResidentStorage& operator=(const ResidentStorage&) = delete;

  // The one whose host memory holds `address`, or null.
  static ResidentStorage* find(const void* address);

  const std::shared_ptr<Device>& device() const { return device_; }
  std::byte* host() const { return host_.get(); }
  size_t bytes() const { return bytes_; }

  // Each takes Access::Write to mean that all of the storage is overwritten.
  DeviceBuffer& use_on_device(Access access);
  void use_on_host(Access access);
  // For a reader that needs no more than these bytes.
  void read_on_host(size_t offset, size_t bytes);
  // These move all the bytes from or to other memory.
  void overwrite(const std::byte* source);
  void copy_to(std::byte* target);

  // During a loan, code that tells nobody reads and writes the host's copy, so it stays current.
  void begin_loan();
  void end_loan() { --loans_; }
  bool is_on_loan() const { return loans_ != 0; }

 private:
  struct FreeHost {
    void operator()(std::byte* memory) const;
  };

  void upload(const std::byte* source);
  void download(size_t offset, std::span<std::byte> target);

  std::shared_ptr<Device> device_;
  size_t bytes_;
  std::unique_ptr<std::byte[], FreeHost> host_;
  std::unique_ptr<DeviceBuffer> buffer_;
  // Both hold while the contents are undefined.
  bool host_is_current_ = true;
  bool device_is_current_ = true;
  std::atomic<int> loans_ = 0;
};

}  // namespace vkc::bridge
