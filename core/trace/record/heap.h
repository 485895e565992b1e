#pragma once

#include <deque>
#include <initializer_list>
#include <unordered_map>
#include <unordered_set>

#include "core/trace/record/value.h"

namespace vkc {

// Thrown inside a branch: the operation would change an object from outside it.
struct ChangesOutside {
  Value* object;
  // The entry of a dict, if it is one that changes.
  Value* key;
};

// Thrown where a late value has to be known. The segment ends before this instruction, and the
// break is reported at the readout.
struct ValueNeeded : Break {
  const Readout* readout;
};

inline void require_known(const Value* value) {
  if (value->late != nullptr) throw ValueNeeded{value->late->stop, value->late};
}

// The objects that one recording has met. Whatever is learnt of a real object through this class
// is guarded on the tape, and whatever is done to one is put off as an effect.
// Asking about a late value throws ValueNeeded, so code that has no case for one is still right.
class Heap {
 public:
  Heap(Tape& tape, const TensorLibrary& library) : tape_(tape), library_(library) {}

  const TensorLibrary& library() const { return library_; }

  // An immutable object, a type, a native callable or a stand-in.
  Value* constant(PyObject* object);
  Value* constant(PyTypeObject* type) { return constant(as_object(type)); }
  Value* none() { return constant(Py_None); }
  Value* boolean(bool value) { return constant(value ? Py_True : Py_False); }
  Value* integer(int64_t value) { return constant(nb::int_(value).ptr()); }
  Value* symbolic(Sym value);
  Value* in_register(nb::object object, Reg reg, uint64_t source);

  Value* make(PyTypeObject* type, Value* maker, std::vector<Value*> parts);
  Value* tuple(Values items);
  Value* tuple(std::initializer_list<Value*> items) { return tuple(Values(items)); }
  // An empty list, dict or set.
  Value* container(PyTypeObject* type);
  Cursor* add_cursor(Value* iterator, Cursor cursor);

  // Reads from a real object, as it was when the segment began.
  Value* read(Step step, Value* a, Value* b = nullptr);
  // Calls a pure function on real values. Null, with the error set, if it raises.
  Value* try_compute(PyObject* callee, Args args, bool every_run = false);
  Value* compute(PyObject* callee, Values args);
  Value* compute(PyObject* callee, std::initializer_list<Value*> args) {
    return compute(callee, Values(args));
  }
  // Calls a function that reads global state which nothing in a segment can change.
  Value* observe(PyObject* callee);

  PyTypeObject* type_of(Value* value);
  // As `type_of`, for a caller that does not take a number or a str to be real.
  PyTypeObject* kind_of(Value* value) {
    return value->late != nullptr && !value->has_open_type() ? value->type : type_of(value);
  }
  bool is_instance(Value* value, PyTypeObject* base);
  bool is_subtype(PyTypeObject* type, PyTypeObject* base);
  PyObject* pin(Value* value);
  int64_t pin_index(Value* value);
  bool is(Value* value, PyObject* object);
  bool same(Value* a, Value* b);
  // The value, or null if it is `absent`.
  Value* present(Value* value) { return is(value, absent()) ? nullptr : value; }
  // The one Value that holds a mutable object's state, however the object was reached.
  Value* canonical(Value* value);
  // Null if the recording has not used the object.
  Value* find_canonical(PyObject* object) const {
    const auto found = canonical_.find(object);
    return found != canonical_.end() ? found->second : nullptr;
  }

  // An attribute from a type's MRO, or null.
  Value* lookup(PyTypeObject* type, PyObject* name);
  Value* special(Value* value, PyObject* name) { return lookup(kind_of(value), name); }
  void assign_in_type(PyTypeObject* type, PyObject* name, Value* value);
  bool was_assigned_in_type(PyObject* name) const;
  bool has_changed_a_type() const { return !type_assignments_.empty(); }

  // Whether a type's instances are immutable and hold no other object.
  bool is_scalar_type(PyTypeObject* type) const;
  bool is_scalar(Value* value) { return is_scalar_type(type_of(value)); }

  // What stands for a value inside a shadow container, and back.
  PyObject* box(Value* value);
  Value* unbox(PyObject* element);
  static Value* boxed(PyObject* element);
  // As `box`, but hashed and compared by the object's identity.
  PyObject* identity_key(Value* value);

  void add_effect(Value* callee, std::vector<Value*> arguments);
  const std::vector<Effect>& effects() const { return effects_; }
  void drop_effects_after(size_t count) { effects_.resize(count); }
  // Call before changing an object, with its canonical Value.
  void require_own(Value* object, Value* key = nullptr) const {
    if (branch != 0 && object->branch != branch) throw ChangesOutside{object, key};
  }

  Reg reg(Value* value);
  Reg new_register() { return tape_.register_count++; }
  TapeOp with_operands(TapeOp op, std::span<const Reg> operands);
  void check(Step step, Value* a, Reg b);
  Reg add_sym(Sym value);
  // Guards that objects taken to be different still are, wherever that mattered.
  void guard_aliasing();

  // The branch being traced, or 0. Each has a number of its own.
  int branch = 0;

 protected:
  std::deque<Value> values_;
  Tape& tape_;

 private:
  struct ReadKey {
    Step step;
    Value* a;
    Value* b;
    bool operator==(const ReadKey&) const = default;
  };
  struct ReadKeyHash {
    size_t operator()(const ReadKey& key) const;
  };
  struct TypeAssignment {
    PyTypeObject* type;
    PyObject* name;
    Value* value;
  };

  void guard_distinct(const std::vector<Value*>& first, const std::vector<Value*>& others);

  const TensorLibrary& library_;
  std::deque<Cursor> cursors_;
  std::unordered_map<PyObject*, Value*> constants_, canonical_;
  std::vector<Value*> canonical_order_, identity_keys_;
  std::unordered_map<ReadKey, Value*, ReadKeyHash> reads_;
  std::unordered_set<ReadKey, ReadKeyHash> checked_;
  std::vector<TypeAssignment> type_assignments_;
  std::vector<Effect> effects_;
};

inline uint64_t mix(uint64_t hash, uint64_t value) {
  hash = (hash ^ value) * 0x9e3779b97f4a7c15;
  return hash ^ (hash >> 29);
}

}  // namespace vkc
