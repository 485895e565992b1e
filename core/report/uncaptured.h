#pragma once

#include <string>
#include <vector>

#include "core/report/report.h"

namespace vkc {

// One of the functions given to `cond` or `while_loop`.
enum class Part : uint8_t { TrueBranch, FalseBranch, LoopTest, LoopBody };

// Why a `cond` or `while_loop` cannot be captured.
struct Uncaptured {
  enum class Cause : uint8_t {
    Break,          // `detail` is the break's reason
    ChangesTensor,  // `detail` names the object
    ChangesObject,
    Mismatch,   // `detail` is what differs
    Signature,  // `detail` shows the parameters and the operands
    Result,     // `detail` describes what was returned
    NeedsCut,
    TooLong,
  };
  struct Sight {
    std::string label;
    // No file where there is no line to show.
    StackEntry frame;
  };

  Part part;
  Cause cause;
  std::string detail;
  // Of the break, if that is the cause.
  BreakKind kind{};
  std::vector<Sight> sights;
  // Empty until the frames outside the compiled call have been asked.
  StackEntry call;
};

// As in "the true branch".
std::string_view name(Part part);
// One line, for the exception that is the error's cause.
std::string cause_text(const Uncaptured& error);
std::string to_text(const Uncaptured& error);

}  // namespace vkc
