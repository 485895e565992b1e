#pragma once

// Models say what a native operation would do, without doing it. Each returns the result, or what
// `Recorder::enter` returned, and may throw Raised, Break or Cut. It changes no state before it is
// sure not to throw the last two.

#include <functional>

#include "core/trace/record/recorder.h"

namespace vkc {

// Returns null to leave the call to plain evaluation, to a stand-in or to CPython, in that order.
using Model = std::function<Value*(Recorder&, Args)>;

struct Treatment {
  Model model;
  // It has no effects, and given plain data it runs no Python code.
  bool pure = false;
  // A Python function to trace in its place.
  PyObject* standin = nullptr;
  std::optional<BreakKind> refusal;
};

class ModelTable {
 public:
  static ModelTable& instance();

  void add(PyObject* callee, Model model) { treatments_[callee].model = std::move(model); }
  void add(std::string_view name, Model model) { add(resolve(name), std::move(model)); }
  // For a method that only the type's own dict can give, such as `type.__call__`.
  void add(PyTypeObject* type, const char* name, Model model);
  const Treatment* find(PyObject* callee) const;

 private:
  void add_python_tables();

  std::unordered_map<PyObject*, Treatment> treatments_;
};

// calls.cpp
void add_call_models(ModelTable& table);
Value* call(Recorder& r, Value* callee, Args args);
Value* call(Recorder& r, PyObject* callee, std::initializer_list<Value*> args);
Value* call_with(Recorder& r, Value* callee, Value* first, Args rest);
// Calls a special method found on the type of args[0].
Value* call_special(Recorder& r, Value* method, Args args);
Value* bind_method(Recorder& r, Value* function, Value* self);
bool is_native_method(Recorder& r, Value* callee);
// CPython will raise, with its own message.
[[noreturn]] void leave_error_to_cpython(std::string reason);

// functions.cpp
void add_function_models(ModelTable& table);
struct ArgumentsDoNotFit : Break {
  const Code* callee;
};
Value* call_function(Recorder& r, Value* function, Args args);

// attributes.cpp
void add_attribute_models(ModelTable& table);
Value* bind(Recorder& r, Value* attribute, Value* instance, PyTypeObject* type);

// fields.cpp. A field that is not set is null.
Value* field(Recorder& r, Value* object, PyObject* descriptor);
void set_field(Recorder& r, Value* object, PyObject* descriptor, Value* value);
Value* attributes_of(Recorder& r, Value* object);
Value* read_descriptor(Recorder& r, Value* object, PyObject* descriptor);
void write_descriptor(Recorder& r, Value* object, PyObject* descriptor, Value* value);
// A field of one of the built-in types.
template <Literal Name>
Value* field(Recorder& r, Value* object) {
  return field(r, object, find_in_type(r.type_of(object), interned<Name>()));
}

// objects.cpp
void add_object_models(ModelTable& table);
Value* call_type(Recorder& r, Value* type, Args args);
Value* allocate(Recorder& r, PyObject* native_new, Args args);
Value* make_exception(Recorder& r, PyObject* type, std::vector<Value*> arguments);
// Raises the Python error that is set, or leaves that to CPython.
[[noreturn]] void raise_current_error(Recorder& r);

// containers.cpp
void add_container_models(ModelTable& table);
PyTypeObject* deque_type();
PyObject* shadow_of(Recorder& r, Value* container);
// Of a tuple, list, deque, set or dict, whatever its class overrides.
std::vector<Value*> elements(Recorder& r, Value* container);
// What iterating would give, if that runs no code.
std::optional<std::vector<Value*>> try_elements(Recorder& r, Value* iterable);
Value* length(Recorder& r, Value* container);
// Null if out of range.
Value* sequence_item(Recorder& r, Value* sequence, Value* index);
Value* make_list(Recorder& r, Values items);
Value* tuple_subclass(Recorder& r, PyTypeObject* type, Value* items);
// Call before changing a container. Returns its canonical Value.
Value* will_change(Recorder& r, Value* container);

// dicts.cpp. A missing key is null.
void add_dict_models(ModelTable& table);
nb::object shadow_key(Recorder& r, Value* key);
Value* dict_get(Recorder& r, Value* dict, Value* key);
void dict_set(Recorder& r, Value* dict, Value* key, Value* value);
void dict_delete(Recorder& r, Value* dict, Value* key);

// iterators.cpp
void add_iterator_models(ModelTable& table);

// plain.cpp: data made only of numbers, strings and built-in containers.
bool is_flat(PyObject* object, const Heap* heap = nullptr);
bool is_plain(Recorder& r, Value* value);
// A real value that is equal to a plain one as it stands now.
Value* as_real(Recorder& r, Value* value);
Value* evaluate_plain(Recorder& r, PyObject* callee, Args args);
bool is_pure_method(Recorder& r, PyObject* callee, bool has_standin);

// operators.cpp
void add_operator_models(ModelTable& table);
Value* refuse_foreign_operand(Recorder& r, PyObject* callee, Args args);

// graph_inputs.cpp
TensorId tensor_id(Recorder& r, Value* value);
Sym to_sym(Recorder& r, Value* value);
Real to_real(Recorder& r, Value* value);
// Call before each instruction. Throws ViolatesMark.
void require_marked_sizes_vary(Recorder& r);

// tensors.cpp
Place current_place(Recorder& r);
Value* from_operand(Recorder& r, const Operand& operand);
bool is_tensor(Recorder& r, Value* value);
Value* call_library(Recorder& r, PyObject* callee, Args args);

// intrinsics.cpp
void add_intrinsic_models(ModelTable& table);
Value* error_on_break(Recorder& r);

// late_numbers.cpp
void add_late_number_models(ModelTable& table);

// output.cpp
void add_output_models(ModelTable& table);

// training.cpp
void add_training_models(ModelTable& table);

// control_flow.cpp
void add_control_flow_models(ModelTable& table);

}  // namespace vkc
