#pragma once

#include <memory>

#include "core/trace/stack.h"
#include "core/trace/tape.h"

namespace vkc {

enum class Exit : uint8_t {
  Return,   // the one slot left is the result
  Raise,    // the one slot left is the exception
  Break,    // CPython does the top frame's instruction
  Cut,      // the next segment follows at once
  Handoff,  // as Break, but the instruction runs captured work itself
};

struct GraphEntry;
struct BreakEntry;

// One of the last CPython instructions before a break, with the value stack that it met.
struct TracedInstruction {
  const Code* code;
  int offset, line;
  std::vector<std::string> stack;
};

// A size of an input that the program has marked as dynamic.
struct MarkedSize {
  Sym size;
  // How an error names it. Empty if the program is free to fix it.
  std::string name;
};

// Thrown while recording: the program contradicts `mark_dynamic`, and its call fails.
struct ViolatesMark {
  std::string message;
};

// Thrown by `Segment::execute`: an output call has raised, and all but the earlier ones is undone.
struct OutputFailed {
  size_t index;
  nb::object exception;
};

// The run from one break to the next: guards, one graph, effects, and the frames that it leaves.
struct Segment {
  Symbols symbols;
  Tape tape;
  std::unique_ptr<TensorGraph> graph;
  std::vector<Reg> inputs, outputs;
  // For each call in `tape.output`, its position there.
  std::vector<size_t> output_calls;
  // Whether a run can be taken back if one of those raises.
  bool is_undoable = false;

  std::vector<Frame> frames;
  std::vector<Reg> slots;
  Exit exit = Exit::Cut;
  Break stop{};
  // For a break at the first use of a late value: where it was read, which is what the report
  // shows. The instruction that needs it is then traced in the next segment.
  std::vector<Frame> readout;
  // Holds the setting of `error_on_graph_break` at the break, once the guards have run.
  Reg error_on_break = kNoReg;
  std::vector<MarkedSize> marked_sizes;

  int64_t steps = 0;
  // The first function of the user's that it entered, if any.
  const Code* first_code = nullptr;
  std::vector<TracedInstruction> recent;
  // The numbers, short strings and input shapes that its guards computed with when it was traced.
  std::vector<std::pair<Reg, nb::object>> traced_values;

  // Its entries in the report, where it has them.
  std::shared_ptr<GraphEntry> graph_entry;
  std::shared_ptr<BreakEntry> break_entry;

  bool guards_hold(TapeRun& run) const;
  // After the guards: runs the graph and the effects, and replaces the frames.
  RunResult execute(TapeRun& run, RealStack& stack) const;
};

// Fills `traced_values`, from the frames that the segment was traced for.
void note_traced_values(Segment& segment, RealStack& stack);
// Says which guard fails for these frames, and with what values. Empty for a branch's other side.
std::string explain_failed_guard(const Segment& segment, RealStack& stack);
// One line for each guard.
std::string list_guards(const Segment& segment, const RealStack& stack);

}  // namespace vkc
