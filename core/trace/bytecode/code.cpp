#include "core/trace/bytecode/code.h"

#include <memory>
#include <unordered_map>

#include "core/trace/bytecode/decoder.h"

namespace vkc {
namespace {

auto& decoded() {
  static auto* cache = new std::unordered_map<PyObject*, std::unique_ptr<Code>>;
  return *cache;
}

// CPython numbers locals first, then the cells that are not also locals, then free variables.
void list_variables(Code& code) {
  nb::object cells = checked(PyCode_GetCellvars(code.raw()));
  nb::object locals = checked(PyCode_GetVarnames(code.raw()));
  const auto add = [&](nb::handle name, bool is_cell) {
    code.variables.push_back(nb::borrow(name));
    code.is_cell.push_back(is_cell);
  };
  for (nb::handle name : locals) add(name, PySequence_Contains(cells.ptr(), name.ptr()) == 1);
  for (nb::handle name : cells) {
    if (PySequence_Contains(locals.ptr(), name.ptr()) == 0) add(name, true);
  }
  for (nb::handle name : checked(PyCode_GetFreevars(code.raw()))) {
    add(name, true);
    ++code.free_count;
  }
}

}  // namespace

const Code& code_of(PyObject* code_object) {
  if (auto found = decoded().find(code_object); found != decoded().end()) return *found->second;

  auto code = std::make_unique<Code>();
  code->object = nb::borrow(code_object);
  code->file = code->object.attr("co_filename");
  nb::object policy = nb::handle(known<"policy.classify">())(code->object);
  code->origin = static_cast<Origin>(nb::cast<int>(policy[0]));
  if (nb::object treatment = policy[1]; PyLong_Check(treatment.ptr())) {
    code->refusal = static_cast<BreakKind>(nb::cast<int>(treatment));
  } else if (!treatment.is_none()) {
    code->replacement = treatment;
  }
  code->is_watched = nb::handle(known<"torch_compile.watches">())(code->object).is(Py_True);
  list_variables(*code);
  if (!Decoder(*code).decode() && !code->refusal) code->refusal = BreakKind::OpaqueCall;
  return *decoded().try_emplace(code_object, std::move(code)).first->second;
}

void forget_dead_code() {
  // Freeing a code object can run a weak reference's callback, so that waits until the end.
  std::vector<std::unique_ptr<Code>> dead;
  for (auto& [object, code] : decoded()) {
    if (Py_REFCNT(object) == 1) dead.push_back(std::move(code));
  }
  std::erase_if(decoded(), [](const auto& entry) { return entry.second == nullptr; });
}

}  // namespace vkc
