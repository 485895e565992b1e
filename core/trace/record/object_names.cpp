#include "core/trace/record/object_names.h"

#include <format>
#include <ranges>

namespace vkc {
namespace {

Value* contents_of(Value* cell) {
  return !cell->is_real() && !cell->fields.empty() ? cell->fields[0].value : cell;
}

}  // namespace

std::string name_of(Recorder& r, Value* object, Value* key) {
  // A new object's `__dict__` goes by the object's name.
  const bool is_namespace =
      !object->is_real() && object->parts.size() == 1 && object->parts[0]->attributes == object;
  Value* owner = is_namespace ? object->parts[0] : object;
  const nb::handle real_key = key != nullptr && key->is_real() ? key->ptr() : Py_None;

  const Stack<Value*>& stack = r.stack();
  nb::list scopes;
  for (const Frame& frame : std::views::reverse(stack.frames)) {
    if (frame.code->origin == Origin::Engine) continue;
    nb::dict variables;
    for (size_t i = 0; i < frame.code->variables.size(); ++i) {
      Value* slot = stack.slots[frame.base + kFirstLocal + i];
      Value* value = slot->type == &PyCell_Type ? contents_of(slot) : slot;
      if (!owner->is_real() && (slot == owner || value == owner)) {
        return std::format("`{}{}`", utf8(frame.code->variables[i]),
                           is_namespace ? "." + utf8(nb::str(real_key)) : "");
      }
      if (value->is_real()) variables[frame.code->variables[i]] = value->object;
    }
    scopes.append(nb::make_tuple(frame.code->origin == Origin::User, frame.code->object, variables,
                                 stack.slots[frame.base + kGlobals]->object));
  }
  if (object->is_real()) {
    const nb::object path =
        nb::handle(known<"object_names.path_to">())(object->object, real_key, scopes);
    if (!path.is_none()) return std::format("`{}`", utf8(path));
  }
  return r.describe(owner);
}

}  // namespace vkc
