#include "core/trace/tape.h"

#include <bit>

namespace vkc {
namespace {

PyObject* or_absent(PyObject* borrowed) {
  return Py_NewRef(borrowed != nullptr ? borrowed : absent());
}

// Turns the error that means "not there" into `absent`.
PyObject* absent_on(PyObject* error, PyObject* result) {
  if (result != nullptr || PyErr_ExceptionMatches(error) == 0) return result;
  PyErr_Clear();
  return Py_NewRef(absent());
}

PyObject* read_item(PyObject* sequence, PyObject* position) {
  if (!PyList_Check(sequence) && !PyTuple_Check(sequence)) {
    return absent_on(PyExc_IndexError, PyObject_GetItem(sequence, position));
  }
  const Py_ssize_t size = Py_SIZE(sequence);
  Py_ssize_t index = PyNumber_AsSsize_t(position, nullptr);
  if (index < 0) index += size;
  return or_absent(index >= 0 && index < size ? PySequence_Fast_ITEMS(sequence)[index] : nullptr);
}

PyObject* read_length(PyObject* container) {
  if (PyList_Check(container) || PyTuple_Check(container)) {
    return PyLong_FromSsize_t(Py_SIZE(container));
  }
  if (PyDict_Check(container)) return PyLong_FromSsize_t(PyDict_GET_SIZE(container));
  if (PyAnySet_Check(container)) return PyLong_FromSsize_t(PySet_GET_SIZE(container));
  return PyObject_CallOneArg(known<"collections.deque.__len__">(), container);
}

bool same_bits(double a, double b) {
  return std::bit_cast<uint64_t>(a) == std::bit_cast<uint64_t>(b);
}

bool uses_a(Step step) { return step != Step::Evaluate && step != Step::Distinct; }
bool uses_b(Step step) {
  return step < Step::Evaluate || (step >= Step::Is && step <= Step::Equal);
}

}  // namespace

PyObject* read(Step step, PyObject* a, PyObject* b) {
  switch (step) {
    case Step::DictGet: {
      PyObject* found = PyDict_GetItemWithError(a, b);
      return found == nullptr && PyErr_Occurred() != nullptr ? nullptr : or_absent(found);
    }
    case Step::TypeLookup: return or_absent(find_in_type(as_type(a), b));
    case Step::InstanceDict: return PyObject_GenericGetDict(a, nullptr);
    case Step::Field:
      if (PyCell_Check(a)) return or_absent(PyCell_GET(a));
      return absent_on(PyExc_AttributeError, Py_TYPE(b)->tp_descr_get(b, a, as_object(Py_TYPE(a))));
    case Step::Item: return read_item(a, b);
    case Step::Length: return read_length(a);
    case Step::TypeOf: return PyObject_Type(a);
    case Step::Finalizes: return PyBool_FromLong(Py_TYPE(a)->tp_finalize != nullptr ? 1 : 0);
    case Step::IsSubtype: return PyBool_FromLong(PyType_IsSubtype(as_type(a), as_type(b)));
    default: return PyBool_FromLong(PyObject_IsTrue(a));
  }
}

bool strictly_equal(PyObject* a, PyObject* b) {
  if (a == b) return true;
  if (Py_TYPE(a) != Py_TYPE(b)) return false;
  if (PyFloat_Check(a)) return same_bits(PyFloat_AS_DOUBLE(a), PyFloat_AS_DOUBLE(b));
  if (PyComplex_Check(a)) {
    return same_bits(PyComplex_RealAsDouble(a), PyComplex_RealAsDouble(b)) &&
           same_bits(PyComplex_ImagAsDouble(a), PyComplex_ImagAsDouble(b));
  }
  if (PyTuple_Check(a)) return std::ranges::equal(tuple_items(a), tuple_items(b), strictly_equal);
  if (PyRange_Check(a)) {  // equal ranges may differ in their bounds
    return nb::repr(a).equal(nb::repr(b));
  }
  return PyObject_RichCompareBool(a, b, Py_EQ) == 1;
}

void Tape::drop_unused_reads(std::span<const Reg> live) {
  std::vector<bool> used(register_count);
  const auto use = [&](Reg reg) {
    if (reg >= 0) used[reg] = true;
  };
  const auto use_inputs = [&](const TapeOp& op) {
    if (uses_a(op.step)) use(op.a);
    if (uses_b(op.step)) use(op.b);
    std::ranges::for_each(operands_of(op), use);
  };
  std::ranges::for_each(live, use);
  std::ranges::for_each(output, use_inputs);
  std::ranges::for_each(effects, use_inputs);
  std::vector<TapeOp> kept;
  for (size_t i = guards.size(); i-- > 0;) {
    // A call stays even if unused, since it guards that it does not raise.
    if (guards[i].step < Step::Call && !used[guards[i].out]) continue;
    use_inputs(guards[i]);
    kept.push_back(guards[i]);
  }
  guards.assign(kept.rbegin(), kept.rend());
}

TapeRun::TapeRun(const Tape& tape, std::vector<nb::object>& slots, const Symbols& symbols,
                 const TensorGraph* graph)
    : tape_(tape), registers_(slots), slot_count_(slots.size()), bindings_(symbols), graph_(graph) {
  registers_.resize(tape.register_count);
}

const TapeOp* TapeRun::run(const std::vector<TapeOp>& ops) {
  for (const TapeOp& op : ops) {
    if (op.step >= Step::Is) {
      if (!check(op)) return &op;
    } else if (PyObject* result = compute(op)) {
      registers_[op.out] = nb::steal(result);
    } else {
      return &op;
    }
  }
  return nullptr;
}

std::span<PyObject*> TapeRun::gather(std::span<const Reg> regs) {
  gathered_.resize(regs.size());
  std::ranges::transform(regs, gathered_.begin(), [this](Reg reg) { return (*this)[reg]; });
  return gathered_;
}

PyObject* TapeRun::compute(const TapeOp& op) {
  const TapeRun& at = *this;
  switch (op.step) {
    case Step::Evaluate: return PyLong_FromLongLong(bindings_[tape_.syms[op.b]]);
    case Step::Tuple: return tuple_of(gather(tape_.operands_of(op))).release().ptr();
    case Step::Call: {
      const std::span<PyObject*> all = gather(tape_.operands_of(op));
      PyObject* keywords = op.a != kNoReg ? at[op.a] : nullptr;
      const size_t named = keywords != nullptr ? PyTuple_GET_SIZE(keywords) : 0;
      return PyObject_Vectorcall(all[0], all.data() + 1, all.size() - 1 - named, keywords);
    }
    default: return read(op.step, at[op.a], op.b != kNoReg ? at[op.b] : nullptr);
  }
}

bool TapeRun::check(const TapeOp& op) {
  const TapeRun& at = *this;
  switch (op.step) {
    case Step::Is: return at[op.a] == at[op.b];
    case Step::IsNot: return at[op.a] != at[op.b];
    case Step::TypeIs: return as_object(Py_TYPE(at[op.a])) == at[op.b];
    case Step::Equal: return strictly_equal(at[op.a], at[op.b]);
    case Step::Tensor: return graph_->accepts(op.b, at[op.a], bindings_, nullptr);
    case Step::BindInt: {
      int overflow = 0;
      const int64_t value = PyLong_AsLongLongAndOverflow(at[op.a], &overflow);
      return overflow == 0 && bindings_.match(tape_.syms[op.b], value);
    }
    case Step::BindReal: bindings_.bind(Real{0, op.b}, PyFloat_AS_DOUBLE(at[op.a])); return true;
    default: {
      const std::span<PyObject*> all = gather(tape_.operands_of(op));
      const std::span<PyObject*> changed = all.first(op.b);
      std::ranges::sort(changed);
      return std::ranges::adjacent_find(changed) == changed.end() &&
             std::ranges::none_of(all.subspan(op.b), [&](PyObject* other) {
               return std::ranges::binary_search(changed, other);
             });
    }
  }
}

void TapeRun::replace_slots(std::span<const Reg> slots) {
  // Appending, then erasing, keeps the vector's storage from one segment to the next.
  const auto old_count = std::ssize(registers_);
  for (Reg reg : slots) registers_.push_back(nb::borrow((*this)[reg]));
  registers_.erase(registers_.begin(), registers_.begin() + old_count);
  slot_count_ = slots.size();
}

}  // namespace vkc
