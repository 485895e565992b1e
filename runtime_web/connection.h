#pragma once

#include <map>
#include <mutex>

#include "runtime_web/webgpu.h"

namespace vkc::webgpu {

constexpr size_t round_up(size_t bytes, size_t unit) { return (bytes + unit - 1) / unit * unit; }

// webgpu.js has one handler for each, in this order, which names its operands.
enum class Command : uint8_t { Describe, Compile, Create, Destroy, Write, Copy, Dispatch, Read };

// Commands as 32-bit words. Writes take effect first, then the rest in order.
class Request {
 public:
  void add(Command command, std::initializer_list<size_t> operands = {});
  void add_words(std::initializer_list<size_t> words);
  // Its length, then the bytes, padded with zeros to whole words.
  void add_data(std::span<const std::byte> data);
  std::span<const std::byte> bytes() const { return std::as_bytes(std::span(words_)); }

 private:
  std::vector<uint32_t> words_;
};

// The port, and the buffers that live behind it. No lock is held while a request is out, since in
// a browser another task may use the device meanwhile.
class Connection {
 public:
  explicit Connection(WebGpuPort port) : port_(std::move(port)) {}

  void send(const Request& request) { port_(request.bytes(), false); }
  // The results of the request's commands, end to end. Throws as `Device` promises.
  std::string ask(const Request& request);
  uint32_t new_id() { return ++last_id_; }

  struct Allocation {
    uint32_t id;
    size_t bytes;
  };
  // Only a wait tells whether a new buffer exists, so freed ones are kept for reuse.
  Allocation take(size_t bytes);
  void give_back(Allocation allocation);

 private:
  Allocation create(size_t bytes, bool keep_idle);

  WebGpuPort port_;
  std::atomic<uint32_t> last_id_ = 0;
  std::mutex mutex_;
  std::multimap<size_t, uint32_t> idle_;  // ids by size
  size_t used_bytes_ = 0, idle_bytes_ = 0, peak_bytes_ = 0;
};

class Buffer : public DeviceBuffer {
 public:
  Buffer(std::shared_ptr<Connection> connection, size_t bytes)
      : DeviceBuffer(bytes),
        connection_(std::move(connection)),
        allocation_(connection_->take(bytes)) {}
  ~Buffer() override { connection_->give_back(allocation_); }

  uint32_t id() const { return allocation_.id; }

 private:
  std::shared_ptr<Connection> connection_;
  Connection::Allocation allocation_;
};

}  // namespace vkc::webgpu
