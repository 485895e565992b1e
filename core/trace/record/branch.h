#pragma once

#include <optional>

#include "core/report/uncaptured.h"
#include "core/trace/record/carried.h"

namespace vkc {

// Traces one function of a `cond` or `while_loop` into a subgraph, and leaves no other trace of it:
// the frames, the effects and every object from outside it are as they were.
class Branch {
 public:
  struct Outcome {
    SubgraphId subgraph;
    // Nothing if the function raises.
    std::optional<Carried> result;
    // The user's statement that returned, if there is one.
    std::optional<Frame> returned_at;
  };

  Branch(Recorder& r, Part part) : r_(r), part_(part) {}

  // These throw Uncaptured.
  Outcome trace(Value* function, Value* operands);
  // The function's arguments are like `carried`, but for their values.
  Outcome trace_turn(Value* function, const Carried& carried);

  // An error about this part, with the line of the `cond` or `while_loop`.
  Uncaptured error(Uncaptured::Cause cause, std::string detail) const;

 private:
  Outcome trace(Value* function, Value* operands, const Carried* carried);
  // These give nothing if it raises.
  std::optional<Outcome> capture(Value* function, Value* operands);
  Value* run(Value* function, Value* operands);
  void check_effects(size_t first);
  void check_nothing_is_left_open();
  bool was_read_inside(const Readout* readout) const;
  void leave();
  // As `error`, with the lines that the live frames are at.
  Uncaptured error_here(Uncaptured::Cause cause, std::string detail, BreakKind kind = {}) const;
  Uncaptured signature_error(const Code& callee, Value* operands) const;
  std::span<const Frame> own_frames() const;

  Recorder& r_;
  Part part_;
  // The recorder's state outside the branch.
  size_t frame_count_ = r_.stack().frames.size();
  size_t slot_count_ = r_.stack().slots.size();
  size_t effect_count_ = r_.effects().size();
  size_t readout_count_ = r_.readouts.size();
  int outer_branch_ = r_.branch;
  Value* error_on_break_ = r_.error_on_break;

  int number_ = 0;
  std::optional<Frame> returned_at_;
};

}  // namespace vkc
