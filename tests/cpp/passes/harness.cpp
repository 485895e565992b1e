#include "tests/cpp/passes/harness.h"

#include <algorithm>
#include <bit>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <cmath>
#include <cstring>

#include "core/device/cpu.h"
#include "runtime_native/disassemble.h"
#include "tests/cpp/device/gpu.h"

namespace vkc::testing {
namespace {

// Calls `use` with a zero of the C++ type that stores `dtype`.
template <typename Use>
void with_storage(DType dtype, Use use) {
  switch (dtype) {
    case DType::Bool:
    case DType::U8: return use(uint8_t{});
    case DType::I8: return use(int8_t{});
    case DType::I16: return use(int16_t{});
    case DType::I32: return use(int32_t{});
    case DType::I64: return use(int64_t{});
    case DType::F16: return use(_Float16{});
    case DType::BF16: return use(uint16_t{});
    case DType::F32: return use(float{});
    case DType::F64: return use(double{});
  }
}

// A port's memory, with a margin on each side and no more alignment than its elements need.
class Memory {
 public:
  Memory(const Port& port, Bindings& bindings)
      : dtype_(port.dtype),
        sizes_(evaluate(port.sizes, bindings)),
        strides_(evaluate(port.strides, bindings)) {
    const int64_t count = product(sizes_);
    bytes_.assign((count == 0 ? 0 : offset(count - 1)) + 3 * byte_size(dtype_), kUntouched);
  }

  void* address() { return &bytes_[byte_size(dtype_)]; }
  std::span<std::byte> with_margins() { return std::as_writable_bytes(std::span(bytes_)); }
  int64_t count() const { return product(sizes_); }

  void set(int64_t position, double value) {
    if (dtype_ == DType::BF16) value = std::bit_cast<uint32_t>(static_cast<float>(value)) >> 16;
    with_storage(dtype_, [&]<class T>(T) {
      const T stored = static_cast<T>(value);
      std::memcpy(&bytes_[offset(position)], &stored, sizeof stored);
    });
  }

  Array read() const {
    Array array{sizes_};
    for (int64_t i = 0; i < count(); ++i) {
      with_storage(dtype_, [&]<class T>(T stored) {
        std::memcpy(&stored, &bytes_[offset(i)], sizeof stored);
        array.values.push_back(dtype_ == DType::BF16 ? std::bit_cast<float>(uint32_t(stored) << 16)
                                                     : static_cast<double>(stored));
      });
    }
    return array;
  }

  bool gaps_are_untouched() const {
    std::vector<uint8_t> rest = bytes_;
    for (int64_t i = 0; i < count(); ++i)
      std::memset(&rest[offset(i)], kUntouched, byte_size(dtype_));
    return std::ranges::all_of(rest, [](uint8_t byte) { return byte == kUntouched; });
  }

 private:
  static constexpr uint8_t kUntouched = 0x55;

  int64_t offset(int64_t position) const {
    int64_t elements = 1;
    for (size_t axis = sizes_.size(); axis-- > 0; position /= sizes_[axis]) {
      elements += position % sizes_[axis] * strides_[axis];
    }
    return elements * byte_size(dtype_);
  }

  DType dtype_;
  Sizes sizes_, strides_;
  std::vector<uint8_t> bytes_;
};

void require_close(const Array& actual, const Array& expected, double tolerance) {
  double largest = 0;
  for (const double value : expected.values) {
    if (std::isfinite(value)) largest = std::max(largest, std::abs(value));
  }
  const auto [got, wanted] =
      std::ranges::mismatch(actual.values, expected.values, [&](double a, double b) {
        return a == b || std::abs(a - b) <= tolerance * largest || (std::isnan(a) && std::isnan(b));
      });
  if (got == actual.values.end()) return;
  FAIL("element " << got - actual.values.begin() << " is " << *got << ", not " << *wanted);
}

struct Run : PortMemory {
  Run(const Graph& source, Bindings& bindings, Device& target) : graph(source), device(target) {
    for (const Port& port : graph.ports()) ports.emplace_back(port, bindings);
  }

  // Puts some ports into one buffer, half of them at offsets that the device can bind.
  void move_to_device(std::mt19937& random) {
    size_t end = 0;
    for (int port = 0; port < std::ssize(ports); ++port) {
      if (random() % 4 == 0) continue;
      const size_t element = byte_size(graph.ports()[port].dtype);
      const size_t unit = random() % 2 ? 256 : element;
      offsets[port] = (end + element + unit - 1) / unit * unit;
      end = start_of(port) + ports[port].with_margins().size();
    }
    buffer = device.allocate(end);
    for (const auto [port, _] : offsets) {
      device.write(*buffer, start_of(port), ports[port].with_margins());
    }
  }
  size_t start_of(int port) { return offsets[port] - byte_size(graph.ports()[port].dtype); }
  void fetch() {
    for (const auto [port, _] : offsets) {
      device.read(*buffer, start_of(port), ports[port].with_margins());
    }
  }

  std::optional<BufferRange> on_device(int port, Access, size_t) override {
    if (!offsets.contains(port)) return std::nullopt;
    return BufferRange{buffer.get(), offsets[port]};
  }

  void* address(int port) override {
    if (graph.ports()[port].ready_at > stage) FAIL("port " << port << " is not ready");
    return ports[port].address();
  }

  bool finish_stage(int finished) override {
    REQUIRE(finished == stage++);
    fetch();
    for (const Store& store : graph.stores()) {
      if (store.stage == finished) visible[store.port] = ports[store.port].read();
    }
    return true;
  }

  const Graph& graph;
  Device& device;
  std::vector<Memory> ports;
  std::unique_ptr<DeviceBuffer> buffer;
  std::map<int, size_t> offsets;
  std::map<int, Array> visible;
  int stage = 0;
};

}  // namespace

std::shared_ptr<Device> each_target() {
  const bool gpu = GENERATE(false, true);
  const std::string overrides = GENERATE("", "gpu");
  UNSCOPED_INFO("device: " << (gpu ? "GPU " : "cpu ") << overrides);
  return gpu ? open_gpu(overrides) : open_cpu_device(DeviceOverrides::parse(overrides));
}

Shape row_major(const Shape& shape) {
  Shape strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis-- > 1;) strides[axis - 1] = strides[axis] * shape[axis];
  return strides;
}

Sym Harness::size(int64_t hint) { return sizes_.emplace_back(symbols.new_integer(hint, 2)); }

NodeId Harness::input(DType dtype, const Shape& shape, const Shape& strides) {
  return graph.load(
      graph.add_port({dtype, shape, strides.empty() ? row_major(shape) : strides, graph.stage()}));
}

void Harness::output(NodeId value, const Shape& strides) {
  const Node& node = graph[value];
  graph.store(
      graph.add_port({node.dtype, node.shape, strides.empty() ? row_major(node.shape) : strides}),
      value);
}

void Harness::store_in_place(NodeId load, NodeId value) { graph.store(port_of(load), value, true); }

NodeId Harness::filled(Number value, NodeId like) {
  const Node node = graph[like];
  const NodeId scalar = graph.constant(value, node.dtype);
  return graph.expand(graph.reshape(scalar, Shape(node.shape.size(), 1)), node.shape);
}

void Harness::check(const std::shared_ptr<Device>& device) {
  for (const Node& node : graph.nodes()) {
    if (const std::string why = why_unsupported(graph, node, *device); !why.empty()) FAIL(why);
  }
  device_ = device;
  program_ = compile(graph, device);
  for (const KernelCode& kernel : program_->kernels()) REQUIRE(why_invalid(kernel.spirv) == "");
  Sizes hints;
  for (const Sym size : sizes_) hints.push_back(size.hint());
  REQUIRE(check_sizes(hints));
}

bool Harness::check_sizes(const Sizes& sizes) {
  Bindings bindings(symbols);
  for (size_t i = 0; i < sizes.size(); ++i) bindings.match(sizes_[i], sizes[i]);
  if (!bindings.guards_hold()) return false;

  Run run(graph, bindings, *device_);
  std::vector<Array> before;
  for (int port = 0; Memory& memory : run.ports) {
    const DType dtype = graph.ports()[port].dtype;
    std::uniform_int_distribution<int> small(dtype <= DType::U8 ? 0 : -4,
                                             dtype == DType::Bool ? 1 : 4);
    const auto custom = contents.find(port++);
    for (int64_t i = 0; i < memory.count(); ++i) {
      memory.set(i, custom == contents.end() ? small(random_) : custom->second(i));
    }
    before.push_back(memory.read());
  }
  const std::vector<Array> values = evaluate(graph, bindings, before);
  const bool checks_hold = std::ranges::none_of(graph.checks(), [&](const Graph::Check& check) {
    return std::ranges::count(values[node_number(check.condition)].values, 0.0) > 0;
  });
  if (placement) run.move_to_device(*placement);
  REQUIRE(program_->run(bindings, run) == checks_hold);
  run.fetch();

  std::vector<Array> expected = before;
  for (const Store& store : graph.stores()) {
    if (checks_hold) {
      expected[store.port] = values[node_number(store.value)];
    } else if (!store.in_place) {
      expected[store.port] = run.ports[store.port].read();
    }
  }
  for (size_t port = 0; port < expected.size(); ++port) {
    INFO("port " << port);
    require_close(run.ports[port].read(), expected[port], tolerance);
    if (run.visible.contains(port)) require_close(run.visible[port], expected[port], tolerance);
    REQUIRE(run.ports[port].gaps_are_untouched());
  }
  return true;
}

}  // namespace vkc::testing
