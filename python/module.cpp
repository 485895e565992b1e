// The extension module, vkcompile._engine.

#include "python/builtin/module.h"

#include <nanobind/nanobind.h>
#include <nanobind/stl/function.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/set.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>

#include "core/device/cpu.h"
#include "core/ops/op_table.h"
#include "core/report/json.h"
#include "core/report/registry.h"
#include "core/report/sarif.h"
#include "core/report/text.h"
#include "core/trace/engine.h"
#include "core/trace/intrinsics.h"
#include "core/trace/running_entry.h"
#include "python/bridge/pytorch.h"
#include "python/bridge/resident_module.h"
#include "runtime_native/disassemble.h"
#include "runtime_native/vulkan.h"
#include "runtime_web/webgpu.h"

namespace vkc {
namespace {

using namespace nb::literals;

// These hold Python objects, so they are never destroyed: at exit the interpreter is already gone.
TensorLibrary& library() {
  static TensorLibrary* opened = nullptr;
  if (opened == nullptr) opened = open_pytorch().release();
  return *opened;
}

const std::shared_ptr<Engine>& shared_engine() {
  static const std::shared_ptr<Engine>* engine = nullptr;
  if (engine == nullptr) engine = new std::shared_ptr(std::make_shared<Engine>(library()));
  return *engine;
}

struct Backend {
  std::shared_ptr<Device> device;
  std::string name;
};

// The native part of a compiled function. Calling it puts no frame in a traceback.
struct Entry {
  std::shared_ptr<Engine> engine;
  Compilation compilation;
  // Takes its place while a stance forces a backend.
  std::map<const Backend*, Compilation> forced;
};

// Backends stay open for the whole process.
const Backend* forced_backend = nullptr;

Compilation& current_compilation(Entry& entry) {
  if (forced_backend == nullptr) return entry.compilation;
  CompileOptions options = entry.compilation.options;
  options.device = forced_backend->device;
  options.device_name = forced_backend->name;
  return entry.forced.try_emplace(forced_backend, std::move(options)).first->second;
}

// Calls any target with the entry's options and history.
nb::object call_through(nb::handle self, nb::handle target, nb::handle args, nb::handle kwargs) {
  const RunningEntry running(self);
  Entry& entry = *nb::inst_ptr<Entry>(self);
  return entry.engine->call(current_compilation(entry), target, args, kwargs);
}

PyObject* call_entry(PyObject* self, PyObject* args, PyObject* kwargs) {
  try {
    const nb::object target = checked(PyObject_GetAttr(self, interned<"_target">()));
    return call_through(self, target, args, kwargs != nullptr ? kwargs : Py_None).release().ptr();
  } catch (nb::python_error& error) {
    error.restore();
  } catch (const std::exception& error) {
    PyErr_SetString(PyExc_SystemError, error.what());
  }
  return nullptr;
}

// (listing, [(name, SPIR-V, assembly, WGSL)]) for each graph of the report that is still cached.
nb::list artifacts(Engine& engine) {
  nb::list graphs;
  const std::vector<std::shared_ptr<Segment>> segments = engine.all_segments();
  for (const std::shared_ptr<GraphEntry>& entry : engine.journal().graphs()) {
    const auto found = std::ranges::find(segments, entry, &Segment::graph_entry);
    if (found == segments.end()) continue;
    nb::list kernels;
    for (const KernelCode& kernel : (*found)->graph->kernels()) {
      const std::span<const std::byte> bytes = std::as_bytes(std::span(kernel.spirv));
      kernels.append(nb::make_tuple(kernel.name, nb::bytes(bytes.data(), bytes.size()),
                                    disassemble(kernel.spirv), kernel.wgsl));
    }
    graphs.append(nb::make_tuple((*found)->graph->listing(), kernels));
  }
  return graphs;
}

// Graphs go on adding to their counters, and a report must not change once it is taken.
Report frozen(Report report) {
  for (GraphEntry& graph : report.graphs) {
    const GraphCounters& live = *graph.summary.counters;
    if (const char* reason = live.host_reason;
        reason != nullptr && graph.summary.host_reason.empty())
      graph.summary.host_reason = reason;
    graph.summary.counters =
        std::make_shared<GraphCounters>(live.backward_kernels.load(), live.backward_runs.load(),
                                        live.bytes_to_device.load(), live.bytes_to_host.load());
  }
  return report;
}

// Reads a program as the interpreter itself does, so that bad source gets the same message.
void run_file(nb::handle path, nb::handle globals) {
  const nb::object name = checked(PyUnicode_EncodeFSDefault(path.ptr()));
  const char* bytes = PyBytes_AS_STRING(name.ptr());
  FILE* file = std::fopen(bytes, "rb");
  checked(file != nullptr
              ? PyRun_FileEx(file, bytes, Py_file_input, globals.ptr(), globals.ptr(), 1)
              : PyErr_SetFromErrnoWithFilenameObject(PyExc_OSError, path.ptr()));
}

void define_devices(nb::module_& module) {
  nb::class_<Backend>(module, "Backend")
      .def_ro("name", &Backend::name)
      .def_ro("device", &Backend::device);
  const auto backend = [](const std::shared_ptr<Device>& device) {
    return Backend{device, device->name()};
  };
  module.def("open_vulkan", [backend] { return backend(open_vulkan_device()); });
  module.def("open_cpu", [backend] { return backend(open_cpu_device()); });
  module.def("open_webgpu", [backend](nb::callable port) {
    // Devices outlive the interpreter, so the port is never released.
    return backend(open_webgpu_device([port = port.release()](auto request, bool wait) {
      const nb::gil_scoped_acquire gil;
      char* data = const_cast<char*>(reinterpret_cast<const char*>(request.data()));
      const nb::bytes reply(
          port(checked(PyMemoryView_FromMemory(data, std::ssize(request), PyBUF_READ)), wait));
      return std::string(reply.c_str(), reply.size());
    }));
  });
  module.def("open_eager", [] { return Backend{nullptr, "eager PyTorch"}; });
  module.def("vulkan_devices", [] {
    nb::list devices;
    for (const VulkanDeviceInfo& device : list_vulkan_devices()) {
      devices.append(nb::make_tuple(device.name, device.kind, device.driver, device.api_version,
                                    device.hardware));
    }
    return devices;
  });
}

void define_reports(nb::module_& module) {
  nb::dict kinds;
  for (const BreakInfo& entry : break_registry()) {
    kinds[nb::str(entry.name.data(), entry.name.size())] = static_cast<int>(entry.kind);
  }
  module.attr("BREAK_KINDS") = kinds;
  module.def("break_pages", [] {
    nb::dict pages;
    for (const BreakInfo& entry : break_registry()) {
      pages[id(entry.kind).c_str()] = to_markdown(entry);
    }
    return pages;
  });
  nb::class_<Report>(module, "Report")
      .def(nb::init<>())
      .def("to_json", [](const Report& report) { return to_json(report); })
      .def("to_sarif", to_sarif)
      .def(
          "to_text",
          [](const Report& report, bool color, bool verbose) {
            return to_text(report, {color, verbose});
          },
          "color"_a, "verbose"_a);
}

void define_engine(nb::module_& module) {
  nb::class_<Engine>(module, "Engine")
      .def("__init__", [](Engine* engine) { new (engine) Engine(library()); })
      .def("reset", &Engine::reset)
      .def("report", [](Engine& engine) { return frozen(engine.journal().report()); })
      .def("artifacts", artifacts)
      .def("keep_history", &Engine::keep_history)
      .def("clear_report", [](Engine& engine) { engine.journal().clear(); });
  module.def("is_running", Engine::is_running);
  nb::enum_<Stance>(module, "Stance")
      .value("default", Stance::Default)
      .value("force_eager", Stance::ForceEager)
      .value("eager_then_compile", Stance::EagerThenCompile)
      .value("eager_on_recompile", Stance::EagerOnRecompile)
      .value("fail_on_recompile", Stance::FailOnRecompile);
  module.def(
      "set_stance",
      [](Stance stance, const Backend* backend) {
        return std::pair(std::exchange(Engine::stance, stance),
                         std::exchange(forced_backend, backend));
      },
      "stance"_a, "backend"_a.none(), nb::rv_policy::reference);
  module.def("shared_engine", [] { return shared_engine(); });

  static const PyType_Slot kSlots[] = {{Py_tp_call, reinterpret_cast<void*>(call_entry)},
                                       {0, nullptr}};
  nb::class_<Entry>(module, "Entry", nb::type_slots(kSlots))
      .def(
          "__init__",
          [](Entry* entry, std::shared_ptr<Engine> engine, const Backend& backend, bool fullgraph,
             std::optional<bool> dynamic) {
            new (entry)
                Entry{std::move(engine), {{backend.device, backend.name, fullgraph, dynamic}}};
          },
          "engine"_a, "backend"_a, "fullgraph"_a, "dynamic"_a.none())
      .def("_call",
           [](nb::pointer_and_handle<Entry> self, nb::handle target, const nb::args& args,
              const nb::kwargs& kwargs) { return call_through(self.h, target, args, kwargs); })
      .def("_limit_recompiles",
           [](Entry& entry, int limit) { entry.compilation.options.recompile_limit = limit; });
}

}  // namespace
}  // namespace vkc

NB_MODULE(_engine, module) {           // NOLINT(performance-unnecessary-value-param)
  nanobind::set_leak_warnings(false);  // the caches last as long as the process
  module.attr("VERSION") = VKCOMPILE_VERSION;
  module.def("run_file", vkc::run_file);
  module.def("op_listing", [] { return vkc::ops::op_table().listing(); });
  vkc::bridge::define_resident(module, vkc::library);
  vkc::builtin::define_module(module.def_submodule("builtin"));
  vkc::define_devices(module);
  vkc::define_reports(module);
  vkc::define_engine(module);
  vkc::define_intrinsics(module, []() -> vkc::Journal& { return vkc::shared_engine()->journal(); });
}
