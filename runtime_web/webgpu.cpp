#include "runtime_web/webgpu.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "runtime_web/encoder.h"

namespace vkc {
namespace {

using webgpu::Buffer;
using webgpu::Command;
using webgpu::Request;
using webgpu::round_up;

// So many runs may be on their way before the host waits, which bounds the queue's memory.
constexpr uint32_t kLongestQueue = 64;

// What `Describe` gives, before the device's name.
struct Description {
  uint32_t hardware, shared_memory_bytes, max_workgroup_size, max_groups, max_buffers,
      max_binding_bytes, max_buffer_bytes;
};

DeviceProfile profile_of(const Description& device) {
  DeviceProfile profile;
  // The WGSL printer makes up for both.
  profile.int64 = profile.float_controls = true;
  profile.hardware = device.hardware != 0;
  profile.shared_memory_bytes = device.shared_memory_bytes;
  profile.max_workgroup_size = device.max_workgroup_size;
  profile.max_groups.fill(device.max_groups);
  profile.max_buffers = std::min(device.max_buffers, 64U);
  // Powers of two, which rounding a size up cannot pass.
  profile.max_buffer_bytes = std::bit_floor(device.max_buffer_bytes);
  profile.max_binding_bytes = std::bit_floor(device.max_binding_bytes);
  return profile;
}

class WebGpuDevice : public Device {
 public:
  WebGpuDevice(WebGpuPort port, const DeviceOverrides& overrides)
      : connection_(std::make_shared<webgpu::Connection>(std::move(port))) {
    Request request;
    request.add(Command::Describe);
    const std::string reply = connection_->ask(request);
    name_ = reply.substr(sizeof(Description));
    Description description{};
    std::memcpy(&description, reply.data(), sizeof description);
    const DeviceProfile own = profile_of(description);
    profile_ = overrides.apply(own);
    profile_.max_buffer_bytes = std::min(profile_.max_buffer_bytes, own.max_buffer_bytes);
  }

  const std::string& name() const override { return name_; }
  const DeviceProfile& profile() const override { return profile_; }

 private:
  std::unique_ptr<DeviceKernel> make_kernel(const ir::Kernel& code) override {
    return std::make_unique<webgpu::Pipeline>(*connection_, code);
  }

  std::unique_ptr<DeviceBuffer> make_buffer(size_t bytes) override {
    if (bytes > profile_.max_buffer_bytes) throw std::bad_alloc();
    return std::make_unique<Buffer>(connection_, bytes);
  }

  // WebGPU moves whole words, so the bytes that share one with `data` are read first.
  void upload(DeviceBuffer& buffer, size_t offset, std::span<const std::byte> data) override {
    const size_t end = offset + data.size();
    const size_t lead = offset % 4, tail = std::min(round_up(end, 4), buffer.bytes()) - end;
    std::vector<std::byte> words;
    if (lead + tail != 0) {
      words.resize(lead + data.size() + tail);
      read(buffer, offset - lead, std::span(words).first(lead));
      read(buffer, end, std::span(words).last(tail));
      std::ranges::copy(data, words.data() + lead);
      data = words;
    }
    Request request;
    request.add(Command::Write, {static_cast<Buffer&>(buffer).id(), offset - lead});
    request.add_data(data);
    connection_->send(request);
  }

  void download(const DeviceBuffer& buffer, size_t offset, std::span<std::byte> data) override {
    const size_t lead = offset % 4;
    Request request;
    request.add(Command::Read, {static_cast<const Buffer&>(buffer).id(), offset - lead,
                                round_up(lead + data.size(), 4)});
    std::memcpy(data.data(), connection_->ask(request).data() + lead, data.size());
  }

  void submit(std::span<const Memory> memories, std::span<const Launch> launches) override {
    webgpu::Encoder(*this, connection_).run(memories, launches, ++runs_ % kLongestQueue == 0);
  }

  std::shared_ptr<webgpu::Connection> connection_;
  std::string name_;
  DeviceProfile profile_;
  std::atomic<uint32_t> runs_ = 0;
};

}  // namespace

std::shared_ptr<Device> open_webgpu_device(WebGpuPort port, const DeviceOverrides& overrides) {
  return std::make_shared<WebGpuDevice>(std::move(port), overrides);
}

}  // namespace vkc
