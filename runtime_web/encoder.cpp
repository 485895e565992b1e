#include "runtime_web/encoder.h"

#include <algorithm>

#include "core/device/staging.h"
#include "core/kernel/builder.h"
#include "core/kernel/wgsl.h"

namespace vkc::webgpu {
namespace {

// A binding holds whole vectors. Buffers and offsets are multiples of more than this.
constexpr size_t kVectorBytes = 16;
constexpr uint32_t kMergeGroupSize = 64;

// Flips the bits of `home` in which `changed` differs from `original`.
ir::Kernel merge_kernel(const DeviceProfile& profile) {
  ir::Builder b("merge", kMergeGroupSize, profile);
  const ir::BufferRef changed = b.buffer(DType::I32), original = b.buffer(DType::I32);
  const ir::BufferRef home = b.buffer(DType::I32);
  b.loop(b.global_id(), b.parameter(ir::Type::U32), b.group_count() * kMergeGroupSize,
         [&](ir::Value i) {
           b.store(home, i, b.load(home, i) ^ b.load(changed, i) ^ b.load(original, i));
         });
  return b.finish();
}

}  // namespace

Pipeline::Pipeline(Connection& connection, const ir::Kernel& code)
    : DeviceKernel(code),
      id(connection.new_id()),
      parameter_layout(ir::parameter_layout(code)),
      uniform_bytes(ir::wgsl_uniform_bytes(code)) {
  Request request;
  request.add(Command::Compile, {id, buffers.size()});
  for (const ir::Buffer& buffer : buffers) request.add_words({buffer.written});
  const std::string source = ir::to_wgsl(code);
  request.add_data(std::as_bytes(std::span(source)));
  connection.ask(request);
}

void Encoder::run(std::span<const Memory> memories, std::span<const Launch> launches,
                  bool must_wait) {
  std::vector<uint32_t> places(memories.size());
  for (const Launch& launch : launches) {
    if (std::ranges::count(launch.groups, 0U) != 0) continue;
    std::vector<Slice> slices;
    for (const Binding& binding : launch.bindings) {
      const size_t bytes = round_up(binding.length_in(memories[binding.memory]), kVectorBytes);
      uint32_t& buffer = places[binding.memory];
      if (buffer == 0) buffer = place(memories[binding.memory]);
      // WebGPU has no empty binding.
      slices.push_back(bytes == 0 ? temporary(kVectorBytes) : Slice{buffer, binding.offset, bytes});
    }
    dispatch_unaliased(launch, std::move(slices));
  }
  for (const Result& result : results_) {
    request_.add(Command::Read, {result.buffer, 0, round_up(result.range.bytes, 4)});
  }
  if (results_.empty() && !must_wait) return connection_->send(request_);

  if (results_.empty()) request_.add(Command::Read, {temporary(4).buffer, 0, 4});
  const std::string reply = connection_->ask(request_);
  const auto* now = reinterpret_cast<const std::byte*>(reply.data());
  for (const Result& result : results_) {
    write_back(result.range, now, result.before);
    now += round_up(result.range.bytes, 4);
  }
}

Encoder::Slice Encoder::temporary(size_t bytes) {
  return {temporaries_.emplace_back(connection_, bytes).id(), 0, bytes};
}

uint32_t Encoder::place(const Memory& memory) {
  if (auto* const* buffer = std::get_if<DeviceBuffer*>(&memory)) {
    return static_cast<const Buffer*>(*buffer)->id();
  }
  const auto& range = std::get<HostRange>(memory);
  const uint32_t buffer = temporary(range.bytes).buffer;
  const std::span data(static_cast<const std::byte*>(range.data), range.bytes);
  if (range.access != Access::Write) {
    request_.add(Command::Write, {buffer, 0});
    request_.add_data(data);
  }
  if (range.access != Access::Read) results_.push_back({buffer, range});
  if (range.access == Access::Update) results_.back().before.assign(data.begin(), data.end());
  return buffer;
}

Encoder::Slice Encoder::copy_of(const Slice& slice) {
  const Slice copy = temporary(slice.bytes);
  request_.add(Command::Copy, {slice.buffer, slice.offset, copy.buffer, slice.bytes});
  return copy;
}

// A dispatch may not bind one buffer both read-only and writable, nor write overlapping ranges.
void Encoder::dispatch_unaliased(const Launch& launch, std::vector<Slice> slices) {
  const std::vector<ir::Buffer>& uses = launch.kernel->buffers;
  std::vector<std::array<Slice, 3>> merges;
  for (size_t i = 0; i < slices.size(); ++i) {
    const Slice own = slices[i];
    for (size_t k = 0; k < slices.size(); ++k) {
      const Slice& other = slices[k];
      if (k == i || other.buffer != own.buffer || !uses[k].written) continue;
      const bool overlap =
          own.offset < other.offset + other.bytes && other.offset < own.offset + own.bytes;
      if (uses[i].written && !overlap) continue;
      slices[i] = copy_of(own);
      if (uses[i].written) merges.push_back({slices[i], copy_of(own), own});
      break;
    }
  }
  dispatch(launch, slices);
  for (const auto& [changed, original, home] : merges) merge(changed, original, home);
}

void Encoder::merge(const Slice& changed, const Slice& original, const Slice& home) {
  const DeviceProfile& profile = device_.profile();
  const auto words = static_cast<uint32_t>(home.bytes / 4);
  const uint32_t groups = std::min(words / kMergeGroupSize + 1, profile.max_groups[0]);
  dispatch({device_.kernel(merge_kernel(profile)), {}, {int64_t{words}}, {groups, 1, 1}},
           {changed, original, home});
}

void Encoder::dispatch(const Launch& launch, const std::vector<Slice>& slices) {
  const auto& pipeline = static_cast<const Pipeline&>(*launch.kernel);
  const auto [x, y, z] = launch.groups;
  request_.add(Command::Dispatch, {pipeline.id, x, y, z, slices.size()});
  for (const Slice& slice : slices) request_.add_words({slice.buffer, slice.offset, slice.bytes});
  std::vector<std::byte> arguments(pipeline.uniform_bytes);
  pack_arguments(launch, pipeline.parameter_layout, arguments.data());
  request_.add_data(arguments);
}

}  // namespace vkc::webgpu
