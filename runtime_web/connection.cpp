#include "runtime_web/connection.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <stdexcept>

namespace vkc::webgpu {
namespace {

// A reply's last byte. After a failure, the rest is its message.
enum class Status : uint8_t { Done, OutOfMemory, Failed };

// Eight sizes to each doubling, so that tensors of nearly one size share buffers.
size_t size_class(size_t bytes) {
  return round_up(std::max<size_t>(bytes, 1), std::max<size_t>(std::bit_floor(bytes) / 8, 256));
}

}  // namespace

void Request::add(Command command, std::initializer_list<size_t> operands) {
  words_.push_back(static_cast<uint32_t>(command));
  add_words(operands);
}

void Request::add_words(std::initializer_list<size_t> words) {
  for (const size_t word : words) words_.push_back(static_cast<uint32_t>(word));
}

void Request::add_data(std::span<const std::byte> data) {
  add_words({data.size()});
  const size_t start = words_.size();
  words_.resize(start + (data.size() + 3) / 4);
  std::ranges::copy(data, reinterpret_cast<std::byte*>(words_.data() + start));
}

std::string Connection::ask(const Request& request) {
  std::string reply = port_(request.bytes(), true);
  const auto status = static_cast<Status>(reply.at(reply.size() - 1));
  reply.pop_back();
  if (status == Status::OutOfMemory) throw std::bad_alloc();
  if (status == Status::Failed) throw std::runtime_error(reply);
  return reply;
}

Connection::Allocation Connection::take(size_t bytes) {
  bytes = size_class(bytes);
  {
    const std::scoped_lock lock(mutex_);
    if (const auto found = idle_.find(bytes); found != idle_.end()) {
      idle_bytes_ -= bytes;
      used_bytes_ += bytes;
      return {idle_.extract(found).mapped(), bytes};
    }
  }
  try {
    return create(bytes, /*keep_idle=*/true);
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch)
    // The second try comes after the handler, since WebAssembly must not suspend inside one.
  }
  return create(bytes, /*keep_idle=*/false);
}

Connection::Allocation Connection::create(size_t bytes, bool keep_idle) {
  Request request;
  {
    const std::scoped_lock lock(mutex_);
    const size_t needed = used_bytes_ + bytes, peak = std::max(peak_bytes_, needed);
    const size_t room = keep_idle ? peak - needed + peak / 2 : 0;
    while (idle_bytes_ > room) {
      const auto largest = idle_.extract(std::prev(idle_.end()));
      idle_bytes_ -= largest.key();
      request.add(Command::Destroy, {largest.mapped()});
    }
  }
  const Allocation made{new_id(), bytes};
  request.add(Command::Create, {made.id, bytes});
  ask(request);
  const std::scoped_lock lock(mutex_);
  used_bytes_ += bytes;
  peak_bytes_ = std::max(peak_bytes_, used_bytes_);
  return made;
}

void Connection::give_back(Allocation allocation) {
  const std::scoped_lock lock(mutex_);
  used_bytes_ -= allocation.bytes;
  idle_bytes_ += allocation.bytes;
  idle_.emplace(allocation.bytes, allocation.id);
}

}  // namespace vkc::webgpu
