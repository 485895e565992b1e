#pragma once

#include "core/trace/record/recorder.h"

namespace vkc {

// Whether the frames, or an object that an effect will store, still lead to `target`.
bool is_reachable(Recorder& r, Value* target);

// Whether dropping the object would run any code.
bool needs_finalizing(Value* object);

// Call when a real object is about to lose a reference that the frames do not hold.
void note_displaced(Recorder& r, Value* object);

// CPython runs `__del__`, or a generator's `finally`, as the last reference goes. Ending the
// segment at that point lets the real object be released at the right moment.
class FinalizerWatch {
 public:
  // A slot, or else a value that the segment has stored in a real object.
  struct Anchor {
    size_t slot = 0;
    Value* holder = nullptr;
    Value* stored = nullptr;
    PyObject* key = nullptr;
    size_t effects_seen = 0;
  };

  explicit FinalizerWatch(Recorder& r);
  bool any_dropped();

 private:
  Recorder& r_;
  // Where each object was last found.
  std::unordered_map<Value*, Anchor> anchors_;
};

}  // namespace vkc
