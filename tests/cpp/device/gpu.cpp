#include "tests/cpp/device/gpu.h"

#include <sys/socket.h>
#include <unistd.h>

#include <cstdlib>
#include <map>
#include <stdexcept>
#include <utility>

#include "runtime_native/vulkan.h"

namespace vkc::testing {
namespace {

const char* const kServerCommand = std::getenv("VKCOMPILE_WEBGPU_SERVER");

void require_transfer(ssize_t moved, size_t bytes) {
  if (std::cmp_not_equal(moved, bytes)) throw std::runtime_error("the WebGPU server has ended");
}

}  // namespace

WebGpuPort start_webgpu_server() {
  int ends[2] = {};
  if (kServerCommand == nullptr || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) {
    throw std::runtime_error("no WebGPU server can start; use ./dev test-web");
  }
  if (fork() == 0) {
    dup2(ends[1], STDIN_FILENO);
    dup2(ends[1], STDOUT_FILENO);
    _exit(execl("/bin/sh", "sh", "-c", kServerCommand, nullptr));
  }
  close(ends[1]);
  return [server = ends[0], mutex = std::make_shared<std::mutex>()](
             std::span<const std::byte> request, bool wait) {
    const std::scoped_lock lock(*mutex);
    const uint32_t header[] = {static_cast<uint32_t>(request.size()), wait};
    require_transfer(send(server, header, sizeof header, MSG_NOSIGNAL), sizeof header);
    require_transfer(send(server, request.data(), request.size(), MSG_NOSIGNAL), request.size());
    if (!wait) return std::string();
    uint32_t length = 0;
    require_transfer(recv(server, &length, sizeof length, MSG_WAITALL), sizeof length);
    std::string reply(length, '\0');
    require_transfer(recv(server, reply.data(), length, MSG_WAITALL), length);
    return reply;
  };
}

std::shared_ptr<Device> open_gpu(const std::string& overrides) {
  const DeviceOverrides parsed = DeviceOverrides::parse(overrides);
  if (kServerCommand == nullptr) return open_vulkan_device(parsed);
  static std::map<std::string, std::shared_ptr<Device>> open;
  std::shared_ptr<Device>& device = open[overrides];
  if (!device) device = open_webgpu_device(start_webgpu_server(), parsed);
  return device;
}

}  // namespace vkc::testing
