#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <thread>

#include "core/device/cpu.h"
#include "tests/cpp/passes/harness.h"

namespace vkc::testing {
namespace {

using enum BinaryOp;
using Catch::Matchers::ContainsSubstring;
constexpr DType F32 = DType::F32;

// The CPU device, with a record of what it was asked to do.
class Recorder : public Device {
 public:
  DeviceProfile limits = open_cpu_device({})->profile();
  std::vector<std::vector<Launch>> submissions;
  size_t allocated = 0;
  int kernels_made = 0;

  const std::string& name() const override { return inner_->name(); }
  const DeviceProfile& profile() const override { return limits; }

 private:
  std::unique_ptr<DeviceBuffer> make_buffer(size_t bytes) override {
    allocated += bytes;
    return inner_->allocate(bytes);
  }
  void upload(DeviceBuffer& buffer, size_t offset, std::span<const std::byte> data) override {
    inner_->write(buffer, offset, data);
  }
  void download(const DeviceBuffer& buffer, size_t offset, std::span<std::byte> data) override {
    inner_->read(buffer, offset, data);
  }

  void submit(std::span<const Memory> memories, std::span<const Launch> launches) override {
    std::vector<Launch>& copy = submissions.emplace_back(launches.begin(), launches.end());
    for (Launch& launch : copy) launch.kernel = static_cast<const Wrapped*>(launch.kernel)->inner;
    inner_->run(memories, copy);
  }

  struct Wrapped : DeviceKernel {
    Wrapped(const ir::Kernel& code, const DeviceKernel* kernel)
        : DeviceKernel(code), inner(kernel) {}
    const DeviceKernel* inner;
  };

  std::unique_ptr<DeviceKernel> make_kernel(const ir::Kernel& code) override {
    ++kernels_made;
    return std::make_unique<Wrapped>(code, inner_->kernel(code));
  }

  std::shared_ptr<Device> inner_ = open_cpu_device({});
};

struct Addresses : PortMemory {
  explicit Addresses(std::vector<void*> all) : ports(std::move(all)) {}
  void* address(int port) override { return ports[port]; }
  bool finish_stage(int) override { return true; }
  std::vector<void*> ports;
};

TEST_CASE("identical layers share their kernels and two buffers", "[passes]") {
  const auto device = std::make_shared<Recorder>();
  Harness h;
  NodeId x = h.input(F32, {8, 16});
  for (int layer = 0; layer < 12; ++layer) {
    x = h.graph.matmul(x, h.input(F32, {16, 16}));
    x = h.graph.binary(Rem, x, h.filled(Sym(7), x));
  }
  h.output(x);
  h.check(device);
  CHECK(h.program().launch_count() == 12);
  CHECK(device->kernels_made == 1);
  CHECK(device->allocated == 2 * 8 * 16 * sizeof(float));
}

TEST_CASE("slices that differ only in their start share a kernel", "[passes]") {
  const auto device = std::make_shared<Recorder>();
  Harness h;
  const NodeId x = h.input(F32, {50, 8});
  for (int row = 1; row < 50; ++row) h.output(h.graph.slice(x, 0, row, 1, 1));
  h.check(device);
  CHECK(device->kernels_made == 1);
}

TEST_CASE("only a real dependency gets a barrier, and only a busy stage a submission", "[passes]") {
  const auto device = std::make_shared<Recorder>();
  Harness h;
  h.graph.next_stage();
  const NodeId x = h.input(F32, {8, 8});
  const NodeId left = h.graph.matmul(x, h.input(F32, {8, 8}));
  const NodeId right = h.graph.matmul(x, h.input(F32, {8, 8}));
  h.output(h.graph.matmul(left, right));
  h.graph.matmul(right, left);
  h.graph.next_stage();
  h.check(device);
  REQUIRE(device->submissions.size() == 1);
  std::vector<bool> barriers;
  for (const Launch& launch : device->submissions[0]) barriers.push_back(launch.barrier_before);
  CHECK(barriers == std::vector{false, false, true});
}

TEST_CASE("a check that always holds is not launched", "[passes]") {
  Harness h;
  const NodeId position = h.graph.iota(1);
  h.graph.check(h.graph.binary(Less, position, h.filled(Sym(5), position)));
  h.check(each_target());
  CHECK(h.program().launch_count() == 0);
}

TEST_CASE("an in-place update of a part launches work only for the part", "[passes]") {
  const auto device = std::make_shared<Recorder>();
  Harness h;
  const NodeId cache = h.input(F32, {1000, 16}), table = h.input(F32, {20'000});
  h.store_in_place(cache, h.graph.slice_update(cache, h.input(F32, {1, 16}), 0, h.size(5), 1));
  const NodeId updates = h.input(F32, {30});
  h.store_in_place(table, h.graph.scatter(table, updates, {h.input(DType::I64, {30})}));
  h.check(device);
  CHECK(h.check_sizes({999}));
  for (const Launch& launch : device->submissions[0]) CHECK(launch.groups[0] == 1);
}

TEST_CASE("filling a tensor row by row never copies it", "[passes]") {
  const auto device = std::make_shared<Recorder>();
  Harness h;
  NodeId all = h.input(F32, {100, 8});
  for (int row = 1; row < 100; ++row) {
    const NodeId previous = h.graph.unary(UnaryOp::Neg, h.graph.slice(all, 0, row - 1, 1, 1));
    all = h.graph.slice_update(all, previous, 0, row, 1);
  }
  h.output(all);
  h.check(device);
  CHECK(device->allocated < 100 * 8 * sizeof(float));
}

TEST_CASE("in-place stores see the old values of each other's ports", "[passes]") {
  Harness h;
  const NodeId a = h.input(F32, {9, 9}), b = h.input(F32, {9, 9});
  h.store_in_place(a, h.graph.binary(Add, h.graph.permute(a, {1, 0}), b));
  h.store_in_place(b, a);
  h.check(each_target());
}

TEST_CASE("a weight and its moments are updated by one kernel", "[passes]") {
  const auto device = std::make_shared<Recorder>();
  Harness h;
  Graph& g = h.graph;
  std::vector<std::pair<NodeId, NodeId>> stores(6);
  for (int i = 0; i < 2; ++i) {
    const auto input = [&] { return h.input(F32, {30, 20}); };
    const NodeId weight = input(), mean = input(), square = input(), gradient = input();
    stores[i + 2] = {mean, g.binary(Add, mean, gradient)};
    stores[i + 4] = {square, g.binary(Add, square, g.binary(Mul, gradient, gradient))};
    const NodeId step = g.binary(Max, stores[i + 2].second, stores[i + 4].second);
    stores[i] = {weight, g.binary(Sub, weight, step)};
  }
  for (const auto [load, value] : stores) h.store_in_place(load, value);
  h.check(device);
  CHECK(h.program().launch_count() == 2);
  CHECK(device->allocated == 0);
}

TEST_CASE("a port that overlaps an in-place one is read as it was", "[passes]") {
  Harness h;
  const NodeId later = h.input(F32, {5000}), earlier = h.input(F32, {5000});
  h.store_in_place(later, h.graph.binary(Add, later, earlier));
  std::vector<float> data(5001, 1);
  Addresses ports({&data[1], data.data()});
  Bindings bindings(h.symbols);
  REQUIRE(compile(h.graph, each_target())->run(bindings, ports));
  CHECK(std::ranges::count(data, 2.0F) == 5000);
}

// Ports at these offsets, in floats, of one device buffer.
struct Views : Addresses {
  Views(Device& target, std::vector<float> contents, std::vector<size_t> all)
      : Addresses({}), device(target), values(std::move(contents)), offsets(std::move(all)) {
    device.write(*buffer, 0, std::as_bytes(std::span(values)));
  }
  std::optional<BufferRange> on_device(int port, Access, size_t) override {
    return BufferRange{buffer.get(), offsets[port] * sizeof(float)};
  }
  std::vector<float> read() {
    device.read(*buffer, 0, std::as_writable_bytes(std::span(values)));
    return values;
  }

  Device& device;
  std::vector<float> values;
  std::vector<size_t> offsets;
  std::unique_ptr<DeviceBuffer> buffer = device.allocate(values.size() * sizeof(float));
};

TEST_CASE("views of one device buffer may overlap and interleave", "[passes]") {
  const auto device = each_target();
  Harness h;
  const NodeId all = h.input(F32, {3});
  for (int column = 0; column < 3; ++column) {
    const NodeId view = h.input(F32, {3}, {3});
    h.store_in_place(view, h.graph.binary(Add, view, all));
  }
  const auto program = compile(h.graph, device);
  Views views(*device, {1, 2, 3, 4, 5, 6, 7, 8, 9}, {0, 0, 1, 2});
  const size_t allocated = device->allocated_bytes();
  Bindings bindings(h.symbols);
  REQUIRE(program->run(bindings, views));
  CHECK(views.read() == std::vector<float>{2, 3, 4, 6, 7, 8, 10, 11, 12});
  views.buffer.reset();
  CHECK(device->allocated_bytes() == allocated - 9 * sizeof(float));
}

TEST_CASE("a constant's symbol may be bound between stages", "[passes]") {
  Harness h;
  const Sym count = h.symbols.new_integer(1);
  const NodeId x = h.input(F32, {1});
  h.output(x);
  h.graph.next_stage();
  h.output(h.graph.binary(Mul, x, h.filled(count + 1, x)));
  const auto program = compile(h.graph, each_target());
  CHECK(h.symbols.guards().empty());
  struct Late : Addresses {
    using Addresses::Addresses;
    bool finish_stage(int) override { return bind(); }
    std::function<bool()> bind;
  };
  float values[3] = {3};
  Late ports({&values[0], &values[1], &values[2]});
  Bindings bindings(h.symbols);
  ports.bind = [&] { return bindings.match(count, 6); };
  REQUIRE(program->run(bindings, ports));
  CHECK(values[2] == 21);
}

TEST_CASE("a changing float is a parameter", "[passes]") {
  Harness h;
  const Real rate = h.symbols.new_real(0.5);
  const NodeId x = h.input(F32, {1});
  h.store_in_place(x, h.graph.binary(Mul, x, h.filled(rate, x)));
  const auto program = compile(h.graph, each_target());
  float value = 3;
  Addresses ports({&value});
  for (const double factor : {0.5, -4.0}) {
    Bindings bindings(h.symbols);
    bindings.bind(rate, factor);
    REQUIRE((bindings.guards_hold() && program->run(bindings, ports)));
  }
  CHECK(value == -6);
}

TEST_CASE("threads run one program at once", "[passes]") {
  Harness h;
  const NodeId x = h.input(F32, {4, 4}), square = h.graph.matmul(x, x);
  h.output(h.graph.matmul(square, square));
  const auto program = compile(h.graph, each_target());
  std::array<int, 4> right{};
  std::vector<std::jthread> threads;
  for (int t = 0; t < 4; ++t) {
    threads.emplace_back([&, t] {
      std::vector<float> in(16, t), out(16);
      Addresses ports({in.data(), out.data()});
      for (int run = 0; run < 20; ++run) {
        Bindings bindings(h.symbols);
        right[t] += program->run(bindings, ports) && out[5] == 64 * t * t * t * t;
      }
    });
  }
  threads.clear();
  CHECK(right == std::array{20, 20, 20, 20});
}

TEST_CASE("a chain of 100,000 ops and views becomes bounded kernels", "[passes]") {
  const auto device = std::make_shared<Recorder>();
  Harness h;
  const NodeId y = h.input(DType::I32, {2, 3});
  NodeId x = y;
  for (int i = 0; i < 80'000; ++i) x = h.graph.binary(i % 2 ? Add : Sub, x, y);
  for (int i = 0; i < 10'000; ++i) x = h.graph.reshape(h.graph.permute(x, {1, 0}), {2, 3});
  h.output(x);
  h.check(device);
  CHECK(device->kernels_made < 10);
}

TEST_CASE("more groups than one axis of the grid holds spread over two", "[passes]") {
  const auto device = std::make_shared<Recorder>();
  device->limits.max_groups[0] = 7;
  Harness h;
  const NodeId x = h.input(F32, {h.size(9001)});
  h.store_in_place(x, h.graph.binary(Add, x, x));
  h.check(device);
  CHECK(device->submissions[0][0].groups == std::array<uint32_t, 3>{6, 3, 1});
}

TEST_CASE("what a device cannot do is refused with the reason", "[passes]") {
  Recorder device;
  device.limits.max_buffer_bytes = 1 << 20;
  device.limits.float64 = false;
  Harness h;
  const auto why = [&](NodeId id) { return why_unsupported(h.graph, h.graph[id], device); };
  CHECK_THAT(why(h.input(DType::F64, {2})), ContainsSubstring("no float64"));
  CHECK_THAT(why(h.input(F32, {2}, {1 << 18})), ContainsSubstring("limit of 1 MiB"));
  const NodeId one = h.input(F32, {1, 1});
  CHECK_THAT(why(h.graph.expand(one, {1L << 40, 1L << 40})), ContainsSubstring("limit"));
  device.limits.max_binding_bytes = 1 << 14;
  const NodeId wide = h.input(F32, {100'000});
  CHECK_THAT(why(h.graph.binary(Add, wide, wide)), ContainsSubstring("64 bindings of 16 KiB"));

  const Sym length = h.size(10);
  CHECK(why(h.input(F32, {length})).empty());
  Bindings bindings(h.symbols);
  bindings.match(length, 1 << 19);
  CHECK_FALSE(bindings.guards_hold());
}

}  // namespace
}  // namespace vkc::testing
