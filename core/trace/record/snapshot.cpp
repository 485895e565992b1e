#include "core/trace/record/snapshot.h"

#include "core/trace/record/finalizers.h"
#include "core/trace/record/models/models.h"

namespace vkc {
namespace {

// Objects are first created and later filled, so that they may refer to each other.
class Builder {
 public:
  explicit Builder(Recorder& r) : r_(r), segment_(r.segment()) {}

  void finish() {
    if (!r_.options().failed_output) make_output();
    // Objects get their final contents only after the effects, which those contents may depend on.
    for (const Effect& effect : r_.effects()) perform(effect);
    fill_all();
    create_visible_slots();
    visible_ = false;
    for (Value* slot : r_.stack().slots) segment_.slots.push_back(create(slot));
    for (Value* object : r_.finalizable) {
      if (needs_finalizing(object)) create(object);
    }
    fill_all();
    for (Value* iterator : iterators_) advance(iterator);
    segment_.tape.effects.insert(segment_.tape.effects.begin(), texts_.begin(), texts_.end());
    segment_.frames = r_.stack().frames;
    if (GraphRecorder* graph = r_.graph_if_started()) segment_.graph = graph->finish(outputs_);
  }

 private:
  void make_output() {
    ops_ = &segment_.tape.output;
    for (const Effect& output : r_.output) {
      call(output.callee, output.arguments);
      segment_.output_calls.push_back(ops_->size() - 1);
    }
    ops_ = &segment_.tape.effects;
  }

  void create_visible_slots() {
    const Stack<Value*>& stack = r_.stack();
    auto frame = stack.frames.rbegin();
    for (size_t i = stack.slots.size(); i-- > 0;) {
      while (frame != stack.frames.rend() && frame->base > i) ++frame;
      const bool hidden = frame != stack.frames.rend() && frame->code->origin == Origin::Engine;
      if (!hidden) create(stack.slots[i]);
    }
    fill_all();
  }

  // An imitation that the program could inspect is built as the native iterator that it stood for.
  bool create_native(Value* imitation) {
    PyObject* maker = find_in_type(imitation->type, interned<"_as_native">());
    if (!visible_ || imitation->anonymous || maker == nullptr) return false;
    std::vector<Value*> state;
    for (PyObject* name : tuple_items(find_in_type(imitation->type, interned<"__slots__">()))) {
      const auto found = std::ranges::find(imitation->fields, name, &Field::name);
      if (found == imitation->fields.end()) return false;
      state.push_back(found->value);
    }
    imitation->reg = call(r_.constant(maker), state);
    filled_.insert(imitation);
    return true;
  }

  Reg call(Value* callee, Values arguments) {
    const bool builds_tuple = callee->ptr() == known<"instructions.build_tuple">();
    std::vector<Reg> operands;
    if (!builds_tuple) operands.push_back(create(callee));
    for (Value* argument : arguments) operands.push_back(create(argument));
    const Reg result = r_.new_register();
    ops_->push_back(r_.with_operands({builds_tuple ? Step::Tuple : Step::Call, result}, operands));
    return result;
  }

  void call(PyObject* callee, std::initializer_list<Value*> arguments) {
    call(r_.constant(callee), arguments);
  }

  void perform(const Effect& effect) {
    if (PyObject* target = effect.arguments[0]->shadow.ptr(); target && PySet_Check(target)) {
      for (Value* source : Values(effect.arguments).subspan(1)) {
        if (source->shadow.is_valid()) fill(source);
      }
    }
    call(effect.callee, effect.arguments);
  }

  Reg create(Value* value) {
    if (value->is_real() || value->reg != kNoReg) return r_.reg(value);
    if (value->tensor || value->number) {
      value->reg = r_.new_register();
      outputs_.push_back(value->tensor ? *value->tensor : *value->number);
      segment_.outputs.push_back(value->reg);
    } else if (value->late != nullptr) {
      // Text comes before the effects, which may change how one of its tensors prints.
      auto* outer = std::exchange(ops_, ops_ == &segment_.tape.effects ? &texts_ : ops_);
      value->reg = call(value->maker, value->parts);
      ops_ = outer;
    } else if (!create_native(value)) {
      // An iterator over a dict or set notes its size when it is made.
      Value* container = value->cursor != nullptr ? value->cursor->container : nullptr;
      if (container != nullptr) fill(container);
      if (value->reg != kNoReg) return value->reg;  // the container holds it
      value->reg = call(value->maker, value->parts);
      if (container != nullptr) {
        advance(value);  // once it is exhausted, later effects may change the container
      } else if (value->cursor != nullptr) {
        iterators_.push_back(value);
      }
    }
    if (!visible_ && value->type != &PyTuple_Type) value->anonymous = true;  // for its own parts
    unfilled_.push_back(value);
    return value->reg;
  }

  void fill_all() {
    while (!unfilled_.empty()) {
      Value* value = unfilled_.back();
      unfilled_.pop_back();
      fill(value);
    }
  }

  void fill(Value* value) {
    if (value->is_real() || !filled_.insert(value).second) return;
    create(value);
    const bool was_visible = std::exchange(visible_, visible_ && !value->anonymous);
    for (const Field& field : value->fields) {
      if (field.setter == nullptr) continue;
      call(known<"intrinsics.write_field">(), {value, r_.constant(field.setter), field.value});
    }
    if (value->attributes != nullptr) create(value->attributes);
    if (value->shadow.is_valid()) fill_container(value);
    visible_ = was_visible;
  }

  void fill_container(Value* value) {
    PyObject* shadow = value->shadow.ptr();
    if (PySet_Check(shadow)) {
      for (const Effect& write : value->writes) perform(write);
    } else if (PyDict_Check(shadow)) {
      PyObject* store = find_in_type(Py_TYPE(shadow), interned<"__setitem__">());
      if (r_.open_iterators.contains(value)) {  // one of its values may be an iterator over it
        for (nb::handle key : value->shadow) call(store, {value, r_.unbox(key.ptr()), r_.none()});
      }
      for (nb::handle key : value->shadow) {
        call(store, {value, r_.unbox(key.ptr()), r_.unbox(PyDict_GetItem(shadow, key.ptr()))});
      }
    } else if (!PyList_Check(shadow)) {
      call(known<"collections.deque.__init__">(),
           {value, r_.tuple(elements(r_, value)), r_.constant(value->shadow.attr("maxlen").ptr())});
    } else if (PyList_GET_SIZE(shadow) > 0) {
      call(known<"list.extend">(), {value, r_.tuple(elements(r_, value))});
    }
  }

  void advance(Value* iterator) {
    const Cursor& cursor = *iterator->cursor;
    if (cursor.advanced == 0 && !cursor.exhausted) return;
    call(known<"iterators.advance">(),
         {iterator, cursor.exhausted ? r_.none() : r_.integer(cursor.advanced)});
  }

  Recorder& r_;
  Segment& segment_;
  std::vector<TapeOp> texts_;
  std::vector<TapeOp>* ops_ = &segment_.tape.effects;
  std::vector<Value*> unfilled_, iterators_;
  std::unordered_set<Value*> filled_;
  std::vector<TensorId> outputs_;
  // Whether the program can get at the objects now being built.
  bool visible_ = true;
};

}  // namespace

void finish_segment(Recorder& r) {
  Builder(r).finish();
  r.guard_aliasing();
  Segment& segment = r.segment();
  std::vector<Reg> live = segment.slots;
  live.push_back(segment.error_on_break);
  segment.tape.drop_unused_reads(live);
}

}  // namespace vkc
