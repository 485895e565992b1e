#include "core/passes/submission.h"

#include <algorithm>

#include "shaders/copy.h"

namespace vkc {

void Submission::add(const HostRange& range) {
  ranges_.push_back({nullptr, reinterpret_cast<uintptr_t>(range.data), range.bytes, range.access,
                     range.element_bytes});
  memories_.emplace_back(range);
}

void Submission::add(BufferRange range, size_t bytes, Access access, int element_bytes) {
  ranges_.push_back({range.buffer, range.offset, bytes, access, element_bytes});
  memories_.emplace_back(range.buffer);
}

void Submission::run(std::span<Launch> launches) {
  const std::vector<bool> overwritten = find_overwritten();
  std::vector<Launch> before, after;
  for (int memory = 0; memory < std::ssize(ranges_); ++memory) {
    const Range& range = ranges_[memory];
    if (range.buffer == nullptr) {
      if (overwritten[memory]) move_on_host(memory);
    } else if (overwritten[memory] || range.begin % device_.profile().offset_alignment != 0) {
      move_on_device(memory, before, after);
    }
  }
  for (Launch& launch : launches) {
    for (Binding& binding : launch.bindings) {
      if (const Range& range = ranges_[binding.memory]; range.buffer) binding.offset += range.begin;
    }
  }
  if (before.empty() && after.empty()) {
    device_.run(memories_, launches);
  } else {
    const size_t first = before.size();
    before.insert(before.end(), launches.begin(), launches.end());
    before[first].barrier_before = true;
    // Targets may share the words at their ends.
    for (Launch& launch : after) before.emplace_back(std::move(launch)).barrier_before = true;
    device_.run(memories_, before);
  }
  ranges_.clear();
  memories_.clear();
  host_copies_.clear();
  temporaries_.clear();
}

std::vector<bool> Submission::find_overwritten() const {
  using Place = std::pair<uintptr_t, size_t>;
  using Extent = std::pair<Place, Place>;
  const auto extent_of = [](const Range& range) {
    const auto space = reinterpret_cast<uintptr_t>(range.buffer);
    return Extent{{space, range.begin}, {space, range.begin + range.bytes}};
  };
  std::vector<Extent> updated;
  for (const Range& range : ranges_) {
    if (range.access == Access::Update) updated.push_back(extent_of(range));
  }
  std::ranges::sort(updated);
  for (size_t i = 1; i < updated.size(); ++i) {
    updated[i].second = std::max(updated[i].second, updated[i - 1].second);
  }
  std::vector<bool> overwritten;
  overwritten.reserve(ranges_.size());
  for (const Range& range : ranges_) {
    const auto [begin, end] = extent_of(range);
    const auto next = std::ranges::lower_bound(updated, end, {}, &Extent::first);
    overwritten.push_back(range.access == Access::Read && next != updated.begin() &&
                          std::prev(next)->second > begin);
  }
  return overwritten;
}

void Submission::move_on_host(int memory) {
  auto& range = std::get<HostRange>(memories_[memory]);
  const auto* bytes = static_cast<const std::byte*>(range.data);
  range.data = host_copies_.emplace_back(bytes, bytes + range.bytes).data();
}

void Submission::move_on_device(int memory, std::vector<Launch>& before,
                                std::vector<Launch>& after) {
  Range& range = ranges_[memory];
  const Position home{temporary(range.bytes), std::exchange(range.begin, 0)}, moved{memory, 0};
  std::swap(memories_[memory], memories_[home.memory]);
  if (range.access != Access::Write) copy(range, home, moved, std::nullopt, before);
  // The gaps of a strided view may be another port's, so only what has changed goes back.
  std::optional<int> original;
  if (range.access == Access::Update) {
    original = temporary(range.bytes);
    copy(range, home, {*original, 0}, std::nullopt, before);
  }
  if (range.access != Access::Read) copy(range, moved, home, original, after);
}

int Submission::temporary(size_t bytes) {
  memories_.emplace_back(temporaries_.emplace_back(device_.allocate(bytes)).get());
  return static_cast<int>(memories_.size()) - 1;
}

void Submission::copy(const Range& range, Position from, Position to, std::optional<int> original,
                      std::vector<Launch>& launches) {
  const DeviceProfile& profile = device_.profile();
  const int unit = std::min(range.element_bytes, 4);
  const DeviceKernel* kernel = device_.kernel(copy_kernel(unit, original.has_value(), profile));
  const auto most = static_cast<size_t>(
      std::min<uint64_t>(profile.max_binding_bytes - profile.offset_alignment,
                         uint64_t{profile.max_groups[0]} * kCopyGroupSize * unit));
  for (size_t done = 0; done < range.bytes; done += most) {
    const size_t bytes = std::min(most, range.bytes - done);
    const auto count = static_cast<int64_t>(bytes / unit);
    Launch& launch = launches.emplace_back(Launch{.kernel = kernel, .arguments = {count}});
    launch.groups[0] = static_cast<uint32_t>((count + kCopyGroupSize - 1) / kCopyGroupSize);
    for (const auto [memory, offset] : {from, to}) {
      const size_t skipped = (offset + done) % profile.offset_alignment;
      launch.bindings.push_back({memory, offset + done - skipped, skipped + bytes});
      launch.arguments.emplace_back(static_cast<int64_t>(skipped / unit));
    }
    if (original) launch.bindings.emplace_back(Binding(launch.bindings[0])).memory = *original;
  }
}

}  // namespace vkc
