#include "runtime_native/vulkan.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cstdlib>
#include <map>

#include "runtime_native/runner.h"

namespace vkc {
namespace {

using vulkan::Adapter;
using vulkan::Buffer;
using vulkan::Runner;

// Calls the driver, and turns its failures into the ones that `Device` promises.
template <class Call>
auto with_driver(const std::string& device, Call call) {
  if (!vulkan::driver_is_usable()) {
    throw std::runtime_error(
        "Vulkan cannot be used in a process that is exiting, or that was forked after Vulkan "
        "started. Start worker processes with the 'spawn' method");
  }
  try {
    return call();
  } catch (const vk::OutOfHostMemoryError&) {
    throw std::bad_alloc();
  } catch (const vk::OutOfDeviceMemoryError&) {
    throw std::bad_alloc();
  } catch (const vk::DeviceLostError&) {
    throw std::runtime_error(
        "the Vulkan device " + device +
        " was lost: its driver was reset, or a kernel ran past its time limit");
  }
}

class VulkanDevice : public Device {
 public:
  VulkanDevice(const Adapter& adapter, const DeviceOverrides& overrides)
      : name_(adapter.info.name), context_(adapter, overrides) {}

  const std::string& name() const override { return name_; }
  const DeviceProfile& profile() const override { return context_.profile; }

 private:
  std::unique_ptr<DeviceBuffer> make_buffer(size_t bytes) override {
    const auto place = context_.maps_buffers ? vulkan::Place::Host : vulkan::Place::Device;
    return with_driver(name_, [&] { return std::make_unique<Buffer>(context_, bytes, place); });
  }

  void upload(DeviceBuffer& buffer, size_t offset, std::span<const std::byte> data) override {
    with_runner([&](Runner& runner) { runner.upload(static_cast<Buffer&>(buffer), offset, data); });
  }

  void download(const DeviceBuffer& buffer, size_t offset, std::span<std::byte> data) override {
    with_runner(
        [&](Runner& runner) { runner.download(static_cast<const Buffer&>(buffer), offset, data); });
  }

  std::unique_ptr<DeviceKernel> make_kernel(const ir::Kernel& code) override {
    return with_driver(name_, [&] { return std::make_unique<vulkan::Pipeline>(context_, code); });
  }

  void submit(std::span<const Memory> memories, std::span<const Launch> launches) override {
    with_runner([&](Runner& runner) { runner.run(memories, launches); });
  }

  template <class Call>
  void with_runner(Call call) {
    with_driver(name_, [&] {
      std::unique_ptr<Runner> runner = take_runner();
      call(*runner);
      const std::lock_guard lock(idle_mutex_);
      idle_.push_back(std::move(runner));
    });
  }

  std::unique_ptr<Runner> take_runner() {
    const std::lock_guard lock(idle_mutex_);
    if (idle_.empty()) return std::make_unique<Runner>(context_);
    std::unique_ptr<Runner> runner = std::move(idle_.back());
    idle_.pop_back();
    return runner;
  }

  std::string name_;
  vulkan::Context context_;
  std::mutex idle_mutex_;
  std::vector<std::unique_ptr<Runner>> idle_;
};

const Adapter& choose_adapter(std::string_view wanted) {
  const vulkan::Instance& instance = vulkan::Instance::get();
  const std::vector<Adapter>& adapters = instance.adapters;
  if (adapters.empty()) throw std::runtime_error(instance.why_no_adapter);

  size_t position = 0;
  const auto [end, error] = std::from_chars(wanted.data(), wanted.data() + wanted.size(), position);
  // A number past the list's end may be part of a name, as 4090 is, but a digit would match by
  // luck.
  const bool numeric = error == std::errc() && end == wanted.data() + wanted.size();
  if (wanted.empty() || (numeric && position < adapters.size())) return adapters[position];
  const auto lower = [](unsigned char letter) { return std::tolower(letter); };
  std::string choices;
  for (const Adapter& adapter : adapters) {
    const std::string& name = adapter.info.name;
    const bool named = !std::ranges::search(name, wanted, {}, lower, lower).empty();
    if (named && !(numeric && wanted.size() == 1)) return adapter;
    choices += "\n  " + std::to_string(&adapter - adapters.data()) + ": " + name;
  }
  throw std::runtime_error(
      "VKCOMPILE_DEVICE is '" + std::string(wanted) +
      "', which is the number or part of the name of none of these:" + choices);
}

}  // namespace

std::vector<VulkanDeviceInfo> list_vulkan_devices() {
  std::vector<VulkanDeviceInfo> devices;
  for (const Adapter& adapter : vulkan::Instance::get().adapters) devices.push_back(adapter.info);
  return devices;
}

std::shared_ptr<Device> open_vulkan_device(const DeviceOverrides& overrides) {
  const char* wanted = std::getenv("VKCOMPILE_DEVICE");
  const Adapter& adapter = choose_adapter(wanted ? wanted : "");

  // Devices are shared and never closed, which keeps their kernels and makes any exit safe.
  using Key = std::tuple<const Adapter*, bool, bool, bool, bool>;
  static auto* const open = new std::map<Key, std::shared_ptr<Device>>;
  static std::mutex mutex;
  return with_driver(adapter.info.name, [&] {
    const std::lock_guard lock(mutex);
    auto& device =
        (*open)[{&adapter, overrides.gpu, overrides.minimal, overrides.staging, overrides.small}];
    if (!device) device = std::make_shared<VulkanDevice>(adapter, overrides);
    return device;
  });
}

}  // namespace vkc
