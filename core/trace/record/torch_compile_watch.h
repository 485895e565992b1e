#pragma once

#include "core/trace/record/value.h"

namespace vkc {

class Recorder;
struct TorchCompileLog;

// Fills the log from one recording. It only looks, so it adds no guards.
class TorchCompileWatch {
 public:
  void note_call(Recorder& r, Value* callee, Args args);
  void note_break(Recorder& r, const Break& stop);

 private:
  Value* last_callee_ = nullptr;
  std::vector<Value*> last_arguments_;
  nb::object last_keywords_;
};

}  // namespace vkc
