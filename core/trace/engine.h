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
  // How many segments it may keep at one site, where that is not the configured number.
  std::optional<int> recompile_limit;
};

// What a compiled call does, in the whole process, when it has no segment that fits.
enum class Stance : uint8_t {
  Default,
  ForceEager,
  EagerThenCompile,
  EagerOnRecompile,
  FailOnRecompile
};

// What `error_on_graph_break` and nested `fullgraph` functions have made of breaks.
enum class Strictness : uint8_t { Unset, Allow, Error, Fullgraph };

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
  bool was_called = false;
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

  // From now on the report, and the segments of its graphs, outlast `reset`.
  void keep_history() { history_.emplace(); }
  void remember(const std::shared_ptr<Segment>& segment);
  std::vector<std::shared_ptr<Segment>> all_segments();

  // Whether this thread is inside a compiled call.
  static bool is_running();

  static inline Stance stance = Stance::Default;

 private:
  TensorLibrary& library_;
  SegmentCache cache_;
  Journal journal_;
  std::optional<std::vector<std::shared_ptr<Segment>>> history_;
};

// This thread's own.
Strictness& error_on_break_setting();

// Runs a suspended generator's frame up to its next yield, with no capture.
nb::object resume_concretely(Journal& journal, nb::handle state, nb::handle value,
                             nb::handle error);

}  // namespace vkc
