#include "python/bridge/resident_storage.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <new>

namespace vkc::bridge {
namespace {

// As PyTorch aligns its own tensors.
constexpr std::align_val_t kAlignment{64};
// Below this, a transfer costs about the same whatever its length.
constexpr size_t kLargeBytes = size_t{1} << 18;

struct Registry {
  std::mutex mutex;
  std::map<const void*, ResidentStorage*> by_address;
};

// Never destroyed, since tensors may outlive the statics.
Registry& registry() {
  static auto* const instance = new Registry;
  return *instance;
}

}  // namespace

ResidentTotals& resident_totals() {
  static ResidentTotals totals;
  return totals;
}

void ResidentStorage::FreeHost::operator()(std::byte* memory) const {
  operator delete[](memory, kAlignment);
}

ResidentStorage::ResidentStorage(std::shared_ptr<Device> device, size_t bytes)
    : device_(std::move(device)),
      bytes_(bytes),
      host_(static_cast<std::byte*>(operator new[](bytes, kAlignment))) {
  const std::scoped_lock lock(registry().mutex);
  registry().by_address.emplace(host(), this);
  resident_totals().bytes += bytes_;
}

ResidentStorage::~ResidentStorage() {
  const std::scoped_lock lock(registry().mutex);
  registry().by_address.erase(host());
  resident_totals().bytes -= bytes_;
}

ResidentStorage* ResidentStorage::find(const void* address) {
  const std::scoped_lock lock(registry().mutex);
  const auto after = registry().by_address.upper_bound(address);
  if (after == registry().by_address.begin()) return nullptr;
  ResidentStorage* storage = std::prev(after)->second;
  const void* end = storage->host() + std::max<size_t>(storage->bytes_, 1);
  return std::less()(address, end) ? storage : nullptr;
}

DeviceBuffer& ResidentStorage::use_on_device(Access access) {
  if (!buffer_) buffer_ = device_->allocate(bytes_);
  if (!device_is_current_ && access != Access::Write) upload(host());
  device_is_current_ = true;
  if (access != Access::Read) host_is_current_ = false;
  return *buffer_;
}

void ResidentStorage::use_on_host(Access access) {
  if (!host_is_current_ && access != Access::Write) download(0, {host(), bytes_});
  host_is_current_ = true;
  if (access != Access::Read) device_is_current_ = false;
}

void ResidentStorage::read_on_host(size_t offset, size_t bytes) {
  if (host_is_current_) return;
  // A reader of a large part would likely come back for the rest.
  if (bytes_ >= kLargeBytes && bytes <= bytes_ / 8) {
    download(offset, {host() + offset, bytes});
  } else {
    use_on_host(Access::Read);
  }
}

void ResidentStorage::overwrite(const std::byte* source) {
  use_on_device(Access::Write);
  upload(source);
  // Native code that goes around PyTorch then finds small constants, such as a generator's state.
  if (bytes_ >= kLargeBytes) return;
  std::copy_n(source, bytes_, host());
  host_is_current_ = true;
}

void ResidentStorage::copy_to(std::byte* target) {
  if (host_is_current_) {
    std::copy_n(host(), bytes_, target);
  } else {
    download(0, {target, bytes_});
  }
}

void ResidentStorage::begin_loan() {
  use_on_host(Access::Update);
  ++loans_;
}

void ResidentStorage::upload(const std::byte* source) {
  device_->write(*buffer_, 0, {source, bytes_});
  resident_totals().uploaded_bytes += bytes_;
}

void ResidentStorage::download(size_t offset, std::span<std::byte> target) {
  device_->read(*buffer_, offset, target);
  resident_totals().downloaded_bytes += target.size();
}

}  // namespace vkc::bridge
