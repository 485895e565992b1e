#pragma once

#include <optional>
#include <span>
#include <vector>

#include "core/trace/stack.h"
#include "core/trace/tape.h"

namespace vkc {

struct Value;

// A native member of an object: a slot, a cell's contents, an exception's args.
struct Field {
  PyObject* name;
  Value* value;
  // The descriptor to write it back through, once it has been assigned.
  PyObject* setter = nullptr;
};

// A call that changes a real object, made after the graph has run.
struct Effect {
  Value* callee;
  std::vector<Value*> arguments;
};

// The state of a built-in iterator.
struct Cursor {
  Value* items;
  Value* position;
  // The dict, set or deque that `items` was copied from, which must keep its keys meanwhile.
  Value* container = nullptr;
  // `items` has a dict's keys, and this says what to make of each.
  enum class Yield : uint8_t { Item, DictValue, DictPair } yield = Yield::Item;
  int64_t advanced = 0;
  bool exhausted = false;
};

// A place where a tensor's data is read into Python, with the break that it is if tracing has to
// know the result.
struct Readout {
  Break stop;
  std::vector<Frame> frames;
  // As they were in the recorder then.
  Value* error_on_break;
  int branch;
};

// One Python object while recording. It is either real, and found in a register on each run, or
// virtual: it exists only in the recording, and is built at the end if anything still refers to it.
struct Value {
  // Real: the object in the run being recorded.
  nb::object object;
  Reg reg = kNoReg;
  // Names the path by which it was read, so that traces of one place can be compared.
  uint64_t source = 0;
  // It is this object, or an equal immutable one, in every run.
  bool pinned = false;
  // So is everything that can be read from it.
  bool frozen = false;
  // It is a symbolic size, or was computed from one.
  bool rests_on_symbol = false;
  bool mutated = false;
  // A real set that the history of a virtual one refers to, so it must stay as it is.
  bool lent = false;
  // A real container whose elements have been checked for finalizers.
  bool elements_watched = false;
  // An iterator that only a `for` loop holds, so that the program never sees it.
  bool anonymous = false;
  // A real list that the segment's output appends to, so that its contents are not known.
  bool stale = false;
  // The branch of `cond` or `while_loop` that created the object, or 0.
  int branch = 0;
  // Real values only: set once guarded.
  PyTypeObject* type = nullptr;

  // Virtual: `maker(*parts)` builds it. Real: the integer arithmetic that gave it, if any.
  Value* maker = nullptr;
  std::vector<Value*> parts;

  std::vector<Field> fields;
  Value* attributes = nullptr;

  // A container's contents, kept in a container of the same built-in kind so that CPython's own
  // methods do the work. Elements are `Heap::box`es. A real container has none until it is needed.
  nb::object shadow;
  // The writes to a real container that has no shadow yet, or all those to a virtual set, whose
  // order depends on its history.
  std::vector<Effect> writes;
  // A dict's first `writes_indexed` writes, by key.
  nb::object written;
  size_t writes_indexed = 0;

  // For a watched real object: those with finalizers that would go with it, and those through
  // which it holds them all.
  std::vector<PyObject*> releases, holders;
  Cursor* cursor = nullptr;
  std::optional<TensorId> tensor;
  // For a result of `cond` or `while_loop`: the tensors that it may turn out to be.
  std::vector<Value*> may_be;
  // Set for a late value: a virtual number or str that only a run will know. The graph computes a
  // `number`, and a str has a maker.
  const Readout* late = nullptr;
  std::optional<TensorId> number;
  // How many operations lie between it and its readout.
  int distance = 0;
  std::optional<Sym> sym;
  std::optional<Real> real_input;
  nb::object box;

  bool is_real() const { return object.is_valid(); }
  // A late number that may be an int in one run and a float in the next, as from `max(x, 1)`.
  bool has_open_type() const { return number && type == &PyBaseObject_Type; }
  PyObject* ptr() const { return object.ptr(); }
};

using Values = std::span<Value* const>;

// Positional arguments, then the values of `keywords`.
struct Args {
  Values all;
  PyObject* keywords = nullptr;

  size_t size() const {
    return all.size() - (keywords != nullptr ? PyTuple_GET_SIZE(keywords) : 0);
  }
  Value* operator[](size_t index) const { return all[index]; }
  bool exactly(size_t count) const { return keywords == nullptr && all.size() == count; }
  bool between(size_t least, size_t most) const {
    return keywords == nullptr && all.size() >= least && all.size() <= most;
  }
  Args rest() const { return {all.subspan(1), keywords}; }
};

}  // namespace vkc
