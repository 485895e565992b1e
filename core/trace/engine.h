#pragma once

#include <memory>
#include <optional>
#include <string>

#include "core/trace/journal.h"
#include "core/trace/record/history.h"
#include "core/trace/segment_cache.h"

namespace vkc {

struct CompileOptions {
  // Null for the "eager" backend.
  std::shared_ptr<Device> device;
  std::string device_name;
  bool fullgraph = false;
  std::optional<bool> dynamic;
};

// What one compiled function or module keeps between calls. Its segments are the engine's.
struct Compilation {
  struct Visits {
    History history;
    int traces = 0;
    // Stands in the report for all the graphs traced past the recompile limit.
    std::shared_ptr<GraphEntry> overflow;
  };

  CompileOptions options;
  // By site. Sites are numbered afresh after a reset.
  std::unordered_map<uint64_t, Visits> visits;
};

// Runs compiled calls, and keeps their segments and their report.
class Engine {
 public:
  explicit Engine(TensorLibrary& library) : library_(library) {}

  // `kwargs` is a dict or None.
  nb::object call(Compilation& compilation, nb::handle target, nb::handle args, nb::handle kwargs);
  void reset();

  Journal& journal() { return journal_; }
  SegmentCache& cache() { return cache_; }
  TensorLibrary& library() { return library_; }

  // How many segments a compiled function may keep at one site.
  static inline int recompile_limit = 16;

 private:
  TensorLibrary& library_;
  SegmentCache cache_;
  Journal journal_;
};

// This thread's setting of `error_on_graph_break`.
bool& error_on_break_setting();

// Runs a suspended generator's frame up to its next yield, with no capture.
nb::object resume_concretely(Journal& journal, nb::handle state, nb::handle value,
                             nb::handle error);

}  // namespace vkc
