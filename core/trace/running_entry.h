#pragma once

#include "core/trace/python.h"

namespace vkc {

// Marks this thread as inside a call of a compiled function, for as long as it lives.
class RunningEntry {
 public:
  explicit RunningEntry(nb::handle entry);
  ~RunningEntry() { innermost_ = outer_; }
  RunningEntry(const RunningEntry&) = delete;
  RunningEntry& operator=(const RunningEntry&) = delete;

  // The innermost compiled function. Functions that PyTorch calls back take its options.
  static nb::handle entry() { return running().entry_; }
  // Autograd numbers its nodes in order. This is the first that the outermost call could make.
  static nb::handle first_node() { return running().first_node_; }

 private:
  static const RunningEntry& running();

  static inline thread_local const RunningEntry* innermost_ = nullptr;
  const RunningEntry* outer_ = innermost_;
  nb::handle entry_;
  nb::object first_node_;
};

}  // namespace vkc
