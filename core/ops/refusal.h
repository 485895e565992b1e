#pragma once

#include <string>

#include "core/report/break_kind.h"

namespace vkc::ops {

// Thrown by an op that cannot be in a graph.
struct Refusal {
  BreakKind kind;
  std::string reason;
};

// Thrown for a form of an op that the table does not cover. It may still be a host op.
struct Uncovered {
  std::string reason;
};

// Thrown by a question that can be answered only once the graph so far has run.
struct NeedsResults {};

// States what eager demands of an op's arguments. If it is not met, eager runs the op and raises.
inline void require(bool condition, const char* complaint) {
  if (!condition) throw Refusal{BreakKind::OperationRaises, complaint};
}

// States what the lowering demands beyond that.
inline void cover_only(bool condition, const char* other_form) {
  if (!condition) throw Uncovered{other_form};
}

}  // namespace vkc::ops
