#include "python/bridge/pytorch.h"

#include <algorithm>

#include "python/bridge/callees.h"
#include "python/bridge/recorder.h"
#include "python/bridge/resident.h"

namespace vkc {
namespace {

using bridge::torch;

PyTypeObject* as_type(nb::handle type) { return reinterpret_cast<PyTypeObject*>(type.ptr()); }

class PyTorch final : public TensorLibrary {
 public:
  PyTorch() {
    for (const char* name : {"dtype", "device", "layout", "memory_format", "finfo", "iinfo"}) {
      constant_types_.push_back(as_type(torch().module.attr(name)));
    }
  }

  PyTypeObject* tensor_type() const override { return as_type(torch().tensor_type); }

  bool is_tensor_type(PyTypeObject* type) const override {
    return type == tensor_type() || type == as_type(torch().parameter_type) ||
           type == bridge::resident_type();
  }

  bool is_constant_type(PyTypeObject* type) const override {
    return std::ranges::count(constant_types_, type) != 0;
  }

  bool claims(PyObject* callee) const override { return bridge::find_callee(callee) != nullptr; }

  std::unique_ptr<GraphRecorder> start_graph(Symbols& symbols,
                                             std::shared_ptr<Device> device) override {
    return bridge::make_recorder(symbols, std::move(device), mispredictions_);
  }

 private:
  std::vector<PyTypeObject*> constant_types_;
  std::shared_ptr<bridge::Mispredictions> mispredictions_ =
      std::make_shared<bridge::Mispredictions>();
};

}  // namespace

std::unique_ptr<TensorLibrary> open_pytorch() { return std::make_unique<PyTorch>(); }

}  // namespace vkc
