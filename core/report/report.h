#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/report/break_kind.h"
#include "core/report/graph_summary.h"
#include "core/report/torch_compile.h"

namespace vkc {

struct StackEntry {
  SourceLine where;
  std::string function;
  // The line's text, or nothing where there is no file.
  std::string source;
  // The expression's span on that line, in code points from 0. Empty if unknown.
  int column = 0;
  int end_column = 0;
  // What this frame was doing, as in "storing attribute `x`". Empty outside the compiled call.
  std::string attempt;
  bool is_library = false;
  // The line on which the segment began, in the frame where it did. Otherwise 0.
  int segment_began = 0;
};

struct BytecodeEntry {
  std::string name;
  std::string argument;
  int line = 0;
  std::vector<std::string> stack;
};

struct BreakEntry {
  BreakKind kind;
  std::string reason;
  // Outermost first, and never empty.
  std::vector<StackEntry> stack;
  // The entry to point at: the innermost that is the user's own.
  ptrdiff_t reported = 0;
  std::vector<BytecodeEntry> bytecode;
  int64_t count = 0;
  // Spent outside graphs.
  double seconds = 0;
  // How often the host had to wait for a graph on the device, and read its results, to get here.
  int64_t read_backs = 0;

  const StackEntry& place() const { return stack[reported]; }
};

struct GraphEntry {
  GraphSummary summary;
  int64_t runs = 0;
};

struct UncompiledEntry {
  SourceLine where;
  std::string reason;
  int64_t count = 0;
};

struct RecompileEntry {
  SourceLine where;
  std::string guard;
  // The segment was not kept. One entry counts all such traces of a place.
  bool past_limit = false;
  int64_t count = 1;
};

// Every view of a report is made from this.
struct Report {
  std::string device;
  std::vector<GraphEntry> graphs;
  // Most costly first.
  std::vector<BreakEntry> breaks;
  std::vector<UncompiledEntry> uncompiled;
  std::vector<RecompileEntry> recompiles;
  // In the order of the source.
  std::vector<TorchCompileEntry> torch_compile;
};

}  // namespace vkc
