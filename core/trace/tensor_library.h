#pragma once

// All that the tracer knows of tensors. It hands over every call that the library claims, and
// gets back symbolic results. The PyTorch bridge implements this.

#include <nanobind/nanobind.h>

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "core/graph/sym.h"
#include "core/passes/program.h"
#include "core/report/break_kind.h"
#include "core/report/graph_summary.h"

namespace vkc {

namespace nb = nanobind;

// One Python tensor object in the graph being recorded. An op that returns its own argument
// (an in-place op, a needless `contiguous`) returns the same id.
enum class TensorId : int32_t {};

// A Python number that only a run will know, such as the result of `item`. Its id comes from the
// same series as those of tensors, and may be an output of the graph.
struct LateNumber {
  TensorId id;
  // Exactly bool, int or float. For one that no op takes, object stands for any of them.
  PyTypeObject* type;
};

// A branch of `cond`, or the test or body of `while_loop`.
enum class SubgraphId : int32_t {};

struct Operand;

// A list, a tuple, a tuple subclass such as torch.Size, or a slice with its three parts.
struct OperandGroup {
  nb::object type;
  std::vector<Operand> items;
};

// An argument or result of a library call. An exact int that fits is a Sym and an exact float is a
// Real. Any other constant (None, bool, str, Ellipsis, a dtype, a type) is an object.
struct Operand : std::variant<TensorId, Sym, Real, LateNumber, nb::object, OperandGroup> {
  using variant::variant;
};

// The innermost line of the user's own code.
struct Place {
  nb::handle file;
  int line = 0;
};

struct LibraryCall {
  // A function, or a descriptor whose first argument is the tensor. A data descriptor such as
  // Tensor.shape means a read of that attribute.
  nb::handle callee;
  std::vector<Operand> arguments;
  std::vector<std::pair<nb::object, Operand>> keywords;
  Place place;
};

// Thrown while recording: the segment ends, and CPython does this one operation.
struct Break {
  BreakKind kind;
  // Completes the report's "reason" with the names and values at hand.
  std::string reason;
};

// Thrown while recording: the operation can be captured, but only at the start of a new segment.
struct Cut {};

// Thrown while recording a subgraph: the op would change a tensor from outside it.
struct WritesOutside {
  TensorId tensor;
};

// A tensor's dtype and sizes, for comparing without adding guards.
struct TensorShape {
  DType dtype;
  Shape sizes;
};

enum class RunResult : uint8_t {
  Done,
  // An op refused its data. Nothing has changed, random generators included, and no Python error is
  // set. The tracer runs the same instructions without a graph.
  Failed,
  // As Failed, but the graph itself is wrong and must be dropped. Recording it again will break at
  // the op whose result was mispredicted.
  Mispredicted,
  // As Failed, but nothing is wrong: a checkpoint is recomputing, and must stop where eager would.
  Declined,
};

// The tensor work of one segment. It holds no tensor between runs, and may be run re-entrantly.
class TensorGraph {
 public:
  virtual ~TensorGraph() = default;

  // Guards. When `why` is given, a failing guard describes itself there, with both values.
  // Checks all that the graph assumes of one input, and binds the symbols in its layout. Inputs are
  // checked in the order of recording. The type is already guarded.
  virtual bool accepts(int input, PyObject* tensor, Bindings& bindings, std::string* why) const = 0;
  // Checks the library's global state: grad mode, autocast, default dtype, modes and so on.
  virtual bool accepts_environment(std::string* why) const = 0;

  // Runs the ops, then leaves the global state as the recorded calls would have. Throws only what
  // eager could also meet at any point, such as MemoryError or KeyboardInterrupt.
  virtual RunResult run(std::span<PyObject* const> inputs, Bindings& bindings,
                        std::span<nb::object> outputs) = 0;

  // Call before `run`. The result takes that run back: the caller's tensors, generators and global
  // state.
  virtual std::function<void()> checkpoint(std::span<PyObject* const> inputs) const = 0;

  // `ops` is 0 when the segment only read metadata or switched modes.
  virtual GraphSummary summary() const = 0;
  // The ops with their source lines, then the primitives.
  virtual std::string listing() const = 0;
  virtual std::vector<KernelCode> kernels() const = 0;
};

// Says whether a size or stride of an input has changed between traces, and so should be symbolic.
class SizeHistory {
 public:
  virtual ~SizeHistory() = default;
  virtual bool varies(int axis, bool is_stride, int64_t value) = 0;
};

class GraphRecorder {
 public:
  virtual ~GraphRecorder() = default;

  // Inputs are numbered from 0 in the order added, and are distinct objects at recording. They may
  // share memory, or be one object, in any run: the graph must still give eager's result.
  // Throws Break for a tensor that cannot be traced, after which `accepts` is not asked about it.
  virtual TensorId add_input(PyObject* tensor, SizeHistory& history) = 0;

  // Records a call that `TensorLibrary::claims`. Throws Break, Cut, WritesOutside or NeedsValue
  // with nothing recorded. Never throws Cut on an empty graph. The result is NotImplemented where
  // eager's would be.
  virtual Operand call(const LibraryCall& call) = 0;

  // These make a run fail, with nothing changed, where Python would raise. Like `call`, they may
  // throw Break or Cut.
  // `Tensor.item`.
  virtual LateNumber read_number(TensorId tensor, Place place) = 0;
  // A pure Python function of numbers. A run also fails if the result is not exactly of `type`.
  virtual LateNumber compute(const LibraryCall& call, PyTypeObject* type, bool may_raise) = 0;
  // Makes a run fail unless the truth of a one-element tensor or a late number is `expected`.
  virtual void require(const Operand& condition, bool expected, Place place) = 0;

  // A tensor that, after the run, prints as `tensor` does now. If that is `tensor` itself, a later
  // op that would change it throws Cut.
  virtual TensorId preserve(TensorId tensor, Place place) = 0;

  // From now on `TensorGraph::checkpoint` must be cheap. Throws Cut if the ops so far have changed
  // too much of the caller's tensors. So does a later call that would, even as a graph's first op.
  virtual void keep_undoable() = 0;

  // Calls between `begin_subgraph` and its end go to a subgraph. They nest. A subgraph may read
  // any tensor from around it, and `add_input` works as usual. Its own tensors and late numbers
  // must not be used after its end.
  virtual void begin_subgraph() = 0;
  // For `while_loop`: the subgraph's next parameter, which is like `initial` but for its values.
  virtual TensorId add_parameter(TensorId initial) = 0;
  // `results` may repeat, and may be from outside. Throws Break, with the subgraph still open, if
  // it leaves a global mode changed.
  virtual SubgraphId end_subgraph(std::span<const TensorId> results) = 0;
  // For a branch that raises: a run that takes it fails. Also the way to abandon a subgraph.
  virtual SubgraphId end_failing_subgraph() = 0;

  // The predicate is a one-element tensor, a late number or a Sym. The branches' results agree in
  // number, dtype and rank, unless one branch is failing. Where they differ in size, any later use
  // of the result in a call throws Cut.
  virtual std::vector<TensorId> cond(const Operand& predicate, SubgraphId if_true,
                                     SubgraphId if_false, Place place) = 0;
  // Both subgraphs have a parameter for each of `initial`. `test` gives a one-element tensor, and
  // `body` tensors with the dtypes and sizes of `initial`.
  virtual std::vector<TensorId> while_loop(std::span<const TensorId> initial, SubgraphId test,
                                           SubgraphId body, Place place) = 0;

  // These three also serve for the tensors of a subgraph that has ended.
  virtual TensorShape shape_of(TensorId tensor) const = 0;
  // The exact type of an op's result.
  virtual PyTypeObject* type_of(TensorId tensor) const = 0;
  // The tensor's dtype and sizes for a report, as in "float32[4, s0]". Adds no guard.
  virtual std::string describe(TensorId tensor) const = 0;
  virtual int op_count() const = 0;

  // `outputs` are distinct, and none is an input. May add guards to the symbols.
  virtual std::unique_ptr<TensorGraph> finish(std::span<const TensorId> outputs) = 0;
};

class TensorLibrary {
 public:
  virtual ~TensorLibrary() = default;

  // The type of an op's result.
  virtual PyTypeObject* tensor_type() const = 0;
  // Whether exact instances behave as plain tensors do. True of Tensor and Parameter.
  virtual bool is_tensor_type(PyTypeObject* type) const = 0;
  // Whether instances are immutable, compare by value and may be kept: dtype, device, layout,
  // finfo.
  virtual bool is_constant_type(PyTypeObject* type) const = 0;
  // Whether `callee` is one of the library's native functions, descriptors or constant types.
  // It claims the ones that it can only break at too, since it knows the best reason.
  virtual bool claims(PyObject* callee) const = 0;

  // With no device, the graph's ops run through the library itself.
  virtual std::unique_ptr<GraphRecorder> start_graph(Symbols& symbols,
                                                     std::shared_ptr<Device> device) = 0;
};

}  // namespace vkc
