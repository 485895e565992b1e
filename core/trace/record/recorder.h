#pragma once

#include <map>
#include <memory>

#include "core/trace/interpreter.h"
#include "core/trace/record/heap.h"
#include "core/trace/record/history.h"
#include "core/trace/record/torch_compile_watch.h"
#include "core/trace/segment.h"

namespace vkc {

struct RecordOptions {
  TensorLibrary& library;
  std::shared_ptr<Device> device;
  // Whether sizes and integers are symbolic: always, never, or once they have changed.
  std::optional<bool> dynamic;
  History& history;
  TorchCompileLog& torch_compile;
  // When one of a segment's output calls has raised: its number. The trace then leaves out the
  // earlier ones, which have been made, and ends at that one.
  std::optional<size_t> failed_output = std::nullopt;
};

// Traces from the frames' position to the next break, cut or end. Changes no real object.
std::shared_ptr<Segment> record_segment(const RealStack& stack, const RecordOptions& options);

// For tests: unless negative, every trace breaks after this many instructions, whatever they are.
int64_t& stress_interval();

// Thrown by a model: the operation raises this exception.
struct Raised {
  Value* exception;
};

// Thrown by a model: CPython does this one operation, which only schedules work that has been
// captured. It is no break.
struct Handoff {};

// The mode in which operations are modelled, not done.
class Recorder : public Heap {
 public:
  using Slot = Value*;

  Recorder(Segment& segment, const RealStack& entry, const RecordOptions& options);

  // What the interpreter needs of a mode, beyond the heap's part.
  CallResult call(Value* callee, Values arguments, PyObject* keywords, Value*& result);
  void push_entered();
  bool test(Value* condition, PyObject* object);
  Value* item(Value* tuple, int index);
  void set_context(Value* exception, bool own_frame_only);
  void add_traceback(Value* exception, const Frame& frame);

  // Readies a frame whose result is that of the operation being modelled. Return what this returns.
  Value* enter(const Code& code, int32_t pc, std::vector<Value*> slots);
  // The exception being handled, in these frames or around the compiled call, or None.
  Value* handled();

  Stack<Value*>& stack() { return stack_; }
  const RecordOptions& options() const { return options_; }
  Segment& segment() { return segment_; }
  GraphRecorder& graph();
  int op_count() const { return graph_ != nullptr ? graph_->op_count() : 0; }
  GraphRecorder* graph_if_started() { return graph_.get(); }
  std::string describe(Value* value) const;

  // By TensorId.
  std::unordered_map<TensorId, Value*> tensors;
  // Objects that run code when their last reference goes.
  std::vector<Value*> finalizable;
  // Tensors whose `grad` has been read.
  std::unordered_set<Value*> gradients_read;
  // Iterators that a change to their container would upset, by container.
  std::unordered_map<Value*, std::vector<Value*>> open_iterators;
  std::deque<Readout> readouts;
  // The calls that print, log or warn, in order. They come before all other effects.
  std::vector<Effect> output;
  // What has been found out about where that output goes, by the question asked.
  std::map<std::vector<Value*>, Value*> surveys;
  // The setting of `error_on_graph_break`, once the segment has changed it.
  Value* error_on_break = nullptr;
  TorchCompileWatch torch_compile;

 private:
  void use_own_namespace(const Frame& frame);

  Segment& segment_;
  const RecordOptions& options_;
  Stack<Value*> stack_;
  std::unique_ptr<GraphRecorder> graph_;

  Value entered_marker_;
  const Code* entered_code_ = nullptr;
  int32_t entered_pc_ = 0;
  std::vector<Value*> entered_slots_;
};

}  // namespace vkc
