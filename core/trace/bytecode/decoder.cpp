// The instructions that all supported CPython versions share.

#include "core/trace/bytecode/decoder.h"

#include <opcode.h>

#include <array>

namespace vkc {
namespace {

PyObject* binary_operator(int index) {
  static constexpr std::array kNames = {"add", "and", "floordiv", "lshift", "matmul",  "mul", "mod",
                                        "or",  "pow", "rshift",   "sub",    "truediv", "xor"};
  static std::array<PyObject*, 2 * kNames.size()> operators{};
  PyObject*& found = operators.at(index);
  const char* in_place = index >= std::ssize(kNames) ? "i" : "";
  if (found == nullptr) {
    found = resolve(std::string("operator.__") + in_place + kNames[index % kNames.size()] + "__");
  }
  return found;
}

enum Intrinsic : uint8_t { kStopIterationError = 3, kPositive = 5, kListToTuple = 6 };
constexpr int kPrepareReraiseStar = 1;

}  // namespace

Decoder::Decoder(Code& code)
    : code_(code),
      constants_(code.object.attr("co_consts")),
      names_(code.object.attr("co_names")) {}

bool Decoder::decode() {
  read_bytecode();
  line_ = code_.raw()->co_firstlineno;
  for (current_ = 0; current_ < raw_.size(); ++current_) {
    const Raw& raw = raw_[current_];
    std::fill(&index_at_[raw.start / 2], &index_at_[raw.end / 2], code_.instructions.size());
    if (int line = PyCode_Addr2Line(code_.raw(), raw.offset); line >= 0) line_ = line;
    if (!translate_versioned(raw) && !translate_variable(raw) && !translate_operation(raw) &&
        !translate_control(raw)) {
      return false;
    }
  }
  index_at_.back() = static_cast<int>(code_.instructions.size());
  for (size_t jump : unresolved_jumps_) {
    int32_t& target = code_.instructions[jump].arg;
    target = index_at_[target / 2];
  }
  attach_handlers();
  return true;
}

void Decoder::read_bytecode() {
  nb::object bytes = checked(PyCode_GetCode(code_.raw()));
  const auto* data = reinterpret_cast<const uint8_t*>(PyBytes_AS_STRING(bytes.ptr()));
  const int size = static_cast<int>(PyBytes_GET_SIZE(bytes.ptr()));
  for (int at = 0; at < size;) {
    Raw raw{.arg = 0, .start = at};
    for (; data[at] == EXTENDED_ARG; at += 2) raw.arg = (raw.arg | data[at + 1]) << 8;
    raw.opcode = data[at];
    raw.arg |= data[at + 1];
    raw.offset = at;
    for (at += 2; at < size && data[at] == CACHE;) at += 2;
    raw.end = at;
    raw_.push_back(raw);
  }
  index_at_.resize((size / 2) + 1);
}

void Decoder::attach_handlers() {
  nb::object table = code_.object.attr("co_exceptiontable");
  const auto* at = reinterpret_cast<const uint8_t*>(PyBytes_AS_STRING(table.ptr()));
  const auto* end = at + PyBytes_GET_SIZE(table.ptr());
  const auto read = [&at] {
    int value = 0;
    for (bool more = true; more; ++at) {
      value = (value << 6) | (*at & 63);
      more = (*at & 64) != 0;
    }
    return value;
  };
  while (at < end) {
    const int start = read();
    const int stop = start + read();
    const int target = read();
    const int depth_and_flag = read();
    for (int i = index_at_[start]; i < index_at_[stop]; ++i) {
      code_.instructions[i].handler = static_cast<int32_t>(code_.handlers.size());
    }
    code_.handlers.push_back({index_at_[target], depth_and_flag >> 1, (depth_and_flag & 1) != 0});
  }
}

bool Decoder::translate_variable(const Raw& raw) {
  const int arg = raw.arg;
  const auto load_with_name = [&] {
    load_local(arg);
    constant(code_.variables[arg].ptr());
  };
  const auto load_cell = [&] {
    load_with_name();
    constant(arg >= std::ssize(code_.variables) - code_.free_count ? Py_True : Py_False);
    apply(known<"instructions.load_cell">(), 3);
  };
  switch (raw.opcode) {
    case COPY_FREE_VARS: break;  // a frame starts with its closure in place
    case PUSH_NULL: constant(absent()); break;
    case POP_TOP: emit(Op::Pop); break;
    case COPY: emit(Op::Copy, arg); break;
    case SWAP: emit(Op::Swap, arg); break;
    case LOAD_CONST: constant(constant_at(arg)); break;
    case LOAD_FAST: load_local(arg); break;
    case STORE_FAST: store_local(arg); break;
    case LOAD_FAST_CHECK:
      load_with_name();
      apply(known<"instructions.require_bound">(), 2);
      break;
    case DELETE_FAST:
      load_with_name();
      apply_for_effect(known<"instructions.require_bound">(), 2);
      constant(absent());
      store_local(arg);
      break;
    case LOAD_FAST_AND_CLEAR:
      load_local(arg);
      constant(absent());
      store_local(arg);
      break;
    case MAKE_CELL:
      load_local(arg);
      apply(known<"instructions.make_cell">(), 1);
      store_local(arg);
      break;
    case LOAD_DEREF: load_cell(); break;
    case DELETE_DEREF:
      load_cell();
      emit(Op::Pop);
      constant(absent());
      [[fallthrough]];
    case STORE_DEREF:
      load_local(arg);
      apply_for_effect(known<"instructions.store_cell">(), 2);
      break;
    case DELETE_GLOBAL: constant(absent()); [[fallthrough]];
    case STORE_GLOBAL:
      emit(Op::Load, kGlobals);
      constant(name_at(arg));
      apply_for_effect(known<"instructions.store_global">(), 3);
      break;
    case LOAD_GLOBAL:
      if ((arg & 1) != 0 && kEmptySlotFirst) constant(absent());
      load_global(arg >> 1);
      if ((arg & 1) != 0 && !kEmptySlotFirst) constant(absent());
      break;
    case LOAD_BUILD_CLASS: constant(known<"__build_class__">()); break;
    case IMPORT_NAME:
      constant(name_at(arg));
      emit(Op::Load, kGlobals);
      emit(Op::Load, kBuiltins);
      apply(known<"instructions.import_name">(), 5);
      break;
    case IMPORT_FROM:
      emit(Op::Copy, 1);
      constant(name_at(arg));
      apply(known<"instructions.import_from">(), 2);
      break;
    default: return false;
  }
  return true;
}

bool Decoder::translate_operation(const Raw& raw) {
  const int arg = raw.arg;
  const auto add_to_container = [&](PyObject* method) {
    emit(Op::Copy, arg + 1);
    emit(Op::Swap, 2);
    apply_for_effect(method, 2);
  };
  const auto apply_to_top = [&](PyObject* callee) {
    emit(Op::Copy, 1);
    apply(callee, 1);
  };
  switch (raw.opcode) {
    case BINARY_OP: apply(binary_operator(arg), 2); break;
    case UNARY_NEGATIVE: apply(known<"operator.neg">(), 1); break;
    case UNARY_INVERT: apply(known<"operator.invert">(), 1); break;
    case UNARY_NOT: apply(known<"operator.not_">(), 1); break;
    case IS_OP: apply(arg != 0 ? known<"operator.is_not">() : known<"operator.is_">(), 2); break;
    case CONTAINS_OP:
      emit(Op::Swap, 2);
      apply(known<"operator.contains">(), 2);
      if (arg != 0) apply(known<"operator.not_">(), 1);
      break;
    case BINARY_SLICE:
      apply(known<"slice">(), 2);
      apply(known<"operator.getitem">(), 2);
      break;
    case STORE_SLICE: apply(known<"slice">(), 2); [[fallthrough]];
    case STORE_SUBSCR: store_subscript(); break;
    case DELETE_SUBSCR: apply_for_effect(known<"operator.delitem">(), 2); break;
    case LOAD_ATTR: load_attribute(arg >> 1, (arg & 1) != 0); break;
    case LOAD_SUPER_ATTR:
      constant((arg & 2) != 0 ? Py_True : Py_False);
      apply(known<"instructions.call_super">(), 4);
      load_attribute(arg >> 2, (arg & 1) != 0);
      break;
    case STORE_ATTR:
      emit(Op::Swap, 2);
      constant(name_at(arg));
      emit(Op::Swap, 2);
      apply_for_effect(known<"setattr">(), 3);
      break;
    case DELETE_ATTR:
      constant(name_at(arg));
      apply_for_effect(known<"delattr">(), 2);
      break;
    case CALL: call(arg, nullptr); break;
    case BUILD_SLICE: apply(known<"slice">(), arg); break;
    case BUILD_TUPLE: apply(known<"instructions.build_tuple">(), arg); break;
    case BUILD_LIST: apply(known<"instructions.build_list">(), arg); break;
    case BUILD_SET: apply(known<"instructions.build_set">(), arg); break;
    case BUILD_MAP: apply(known<"instructions.build_dict">(), 2 * arg); break;
    case BUILD_STRING: apply(known<"instructions.build_string">(), arg); break;
    case LIST_APPEND: add_to_container(known<"list.append">()); break;
    case LIST_EXTEND: add_to_container(known<"instructions.extend_list">()); break;
    case SET_ADD: add_to_container(known<"set.add">()); break;
    case SET_UPDATE: add_to_container(known<"set.update">()); break;
    case DICT_UPDATE: add_to_container(known<"instructions.update_dict">()); break;
    case DICT_MERGE:
      emit(Op::Copy, arg + 1);
      emit(Op::Copy, arg + 4);  // the callee's two slots, for the error message
      emit(Op::Copy, arg + 6);
      apply_for_effect(known<"instructions.merge_keywords">(), 4);
      break;
    case MAP_ADD:
      emit(Op::Copy, arg + 2);
      emit(Op::Swap, 3);
      emit(Op::Swap, 2);
      apply_for_effect(known<"dict.__setitem__">(), 3);
      break;
    case UNPACK_SEQUENCE:
      integer(arg);
      apply(known<"instructions.unpack">(), 2);
      emit(Op::Spread, arg);
      break;
    case UNPACK_EX:
      integer(arg & 0xff);
      integer(arg >> 8);
      apply(known<"instructions.unpack_starred">(), 3);
      emit(Op::Spread, (arg & 0xff) + 1 + (arg >> 8));
      break;
    case GET_ITER:
    case GET_YIELD_FROM_ITER: apply(known<"iter">(), 1); break;
    case GET_LEN: apply_to_top(known<"len">()); break;
    case MATCH_MAPPING: apply_to_top(known<"matching.is_mapping">()); break;
    case MATCH_SEQUENCE: apply_to_top(known<"matching.is_sequence">()); break;
    case MATCH_KEYS:
      emit(Op::Copy, 2);
      emit(Op::Copy, 2);
      apply(known<"matching.match_keys">(), 2);
      break;
    case MATCH_CLASS:
      integer(arg);
      apply(known<"matching.match_class">(), 4);
      break;
    case CALL_INTRINSIC_1:
      if (arg == kStopIterationError) {
        apply(known<"exceptions.leave_generator">(), 1);
      } else if (arg == kPositive) {
        apply(known<"operator.pos">(), 1);
      } else if (arg == kListToTuple) {
        apply(known<"tuple">(), 1);
      } else {
        return false;
      }
      break;
    case CALL_INTRINSIC_2:
      if (arg != kPrepareReraiseStar) return false;
      apply(known<"exceptions.regroup">(), 2);
      break;
    default: return false;
  }
  return true;
}

bool Decoder::translate_control(const Raw& raw) {
  const int arg = raw.arg;
  switch (raw.opcode) {
    case NOP:
    case RESUME: break;
    case JUMP_FORWARD: jump(Op::Jump, forward(raw)); break;
    case JUMP_BACKWARD:
    case JUMP_BACKWARD_NO_INTERRUPT: jump(Op::Jump, raw.end - (2 * arg)); break;
    case POP_JUMP_IF_NONE: jump(Op::JumpIfIs, forward(raw), Py_None); break;
    case POP_JUMP_IF_NOT_NONE: jump(Op::JumpUnlessIs, forward(raw), Py_None); break;
    case FOR_ITER:
      emit(Op::Copy, 1);
      constant(absent());
      apply(known<"next">(), 2);
      emit(Op::Copy, 1);
      jump(Op::JumpIfIs, forward(raw), absent());
      break;
    case RETURN_VALUE: leave(); break;
    case RETURN_GENERATOR:
    case YIELD_VALUE: suspend(raw); break;
    case SEND:
      emit(Op::Copy, 2);
      emit(Op::Swap, 2);
      apply(known<"generators.send_to">(), 2);
      emit(Op::Spread, 2);
      jump(Op::JumpIfIs, forward(raw), Py_True);
      break;
    case CLEANUP_THROW: {
      emit(Op::Copy, 1);
      constant(PyExc_StopIteration);
      apply(known<"exceptions.matches">(), 2);
      const size_t stopped = skip(Op::JumpIfIs, Py_True);
      emit(Op::Reraise);
      land(stopped);
      constant(interned<"value">());
      apply(known<"getattr">(), 2);
      [[fallthrough]];
    }
    case END_SEND:
      emit(Op::Swap, 2);
      emit(Op::Pop);
      break;
    case RAISE_VARARGS:
      apply(arg == 0 ? known<"exceptions.active">() : known<"exceptions.instantiate">(), arg);
      emit(arg == 0 ? Op::Reraise : Op::Raise);
      break;
    case RERAISE: emit(Op::Reraise); break;
    case PUSH_EXC_INFO:
      emit(Op::Load, kHandled);
      emit(Op::Swap, 2);
      emit(Op::Copy, 1);
      [[fallthrough]];
    case POP_EXCEPT: emit(Op::Store, kHandled); break;
    case CHECK_EXC_MATCH:
      emit(Op::Copy, 2);
      emit(Op::Swap, 2);
      apply(known<"exceptions.matches">(), 2);
      break;
    case CHECK_EG_MATCH: {
      apply(known<"exceptions.split_for_handler">(), 2);
      emit(Op::Spread, 2);
      emit(Op::Copy, 1);
      const size_t no_match = skip(Op::JumpIfIs, Py_None);
      emit(Op::Copy, 1);
      emit(Op::Store, kHandled);
      land(no_match);
      break;
    }
    default: return false;
  }
  return true;
}

void Decoder::emit(Op op, int arg, PyObject* operand) {
  code_.instructions.push_back({op, arg, operand, raw_[current_].offset, line_});
}

void Decoder::apply_for_effect(PyObject* callee, int count) {
  apply(callee, count);
  emit(Op::Pop);
}

void Decoder::jump(Op op, int offset, PyObject* operand) {
  unresolved_jumps_.push_back(code_.instructions.size());
  emit(op, offset, operand);
}

size_t Decoder::skip(Op op, PyObject* operand) {
  emit(op, 0, operand);
  return code_.instructions.size() - 1;
}

void Decoder::land(size_t skip) {
  code_.instructions[skip].arg = static_cast<int32_t>(code_.instructions.size());
}

void Decoder::integer(int value) { constant(code_.operands.emplace_back(nb::int_(value)).ptr()); }

void Decoder::load_global(int name) {
  emit(Op::Load, kGlobals);
  emit(Op::Load, kBuiltins);
  constant(name_at(name));
  apply(known<"instructions.load_global">(), 3);
}

void Decoder::load_attribute(int name, bool for_call) {
  constant(name_at(name));
  apply(known<"getattr">(), 2);
  if (for_call) constant(absent());
}

void Decoder::store_subscript() {
  emit(Op::Swap, 2);
  emit(Op::Swap, 3);
  apply_for_effect(known<"operator.setitem">(), 3);
}

void Decoder::compare(int which) {
  const std::array operators = {known<"operator.lt">(), known<"operator.le">(),
                                known<"operator.eq">(), known<"operator.ne">(),
                                known<"operator.gt">(), known<"operator.ge">()};
  apply(operators.at(which), 2);
}

void Decoder::convert(int conversion) {
  const std::array converters = {known<"str">(), known<"repr">(), known<"ascii">()};
  apply(converters.at(conversion - 1), 1);
}

// A bare `super()` reads its caller's frame, so it is given what it would find there.
void Decoder::call(int count, PyObject* keywords) {
  const Raw& before = raw_[current_ - 1];
  const auto cell = std::ranges::find_if(
      code_.variables, [](const nb::object& name) { return name.is(interned<"__class__">()); });
  if (count > 0 || before.opcode != LOAD_GLOBAL || (before.arg & 1) == 0 ||
      name_at(before.arg >> 1) != interned<"super">() || cell == code_.variables.end() ||
      code_.raw()->co_argcount == 0) {
    emit(Op::Call, count, keywords);
    return;
  }
  if (kEmptySlotFirst) emit(Op::Swap, 2);
  emit(Op::Pop);
  translate_variable(
      {.opcode = LOAD_DEREF, .arg = static_cast<int>(cell - code_.variables.begin())});
  translate_variable({.opcode = code_.is_cell[0] ? LOAD_DEREF : LOAD_FAST_CHECK, .arg = 0});
  constant(Py_False);
  apply(known<"instructions.call_super">(), 4);
}

// [closure,] code -- function
void Decoder::make_function(bool has_closure) {
  if (!has_closure) {
    constant(Py_None);
    emit(Op::Swap, 2);
  }
  emit(Op::Load, kGlobals);
  emit(Op::Load, kBuiltins);
  apply(known<"instructions.make_function">(), 4);
}

// value, function -- function
void Decoder::set_function_attribute(int flag) {
  integer(flag);
  apply(known<"instructions.set_function_attribute">(), 3);
}

// Calls the `__exit__` that lies `depth` down the stack, with the exception on top.
void Decoder::exit_with_exception(int depth) {
  emit(Op::Copy, depth);
  constant(absent());
  emit(Op::Copy, 3);
  apply(known<"exceptions.as_triple">(), 1);
  constant(Py_None);
  apply(known<"intrinsics.call_spread">(), 4);
}

// A generator's frame returns (state, value) at a yield. It resumes with the value sent and the
// exception thrown, if any, on its stack.
void Decoder::suspend(const Raw& raw) {
  const bool starting = raw.opcode == RETURN_GENERATOR;
  if (starting) constant(Py_None);
  const size_t again = skip(Op::Suspend);
  if (starting) apply(known<"generators.start">(), 1);
  emit(Op::Return);
  land(again);
  const bool delegating = !starting && raw_[current_ - 1].opcode == SEND;
  receive(delegating ? &raw_[current_ - 1] : nullptr, static_cast<int>(again));
}

void Decoder::receive(const Raw* send, int again) {
  emit(Op::Copy, 1);
  const size_t sent = skip(Op::JumpIfIs, Py_None);
  if (send != nullptr) {
    emit(Op::Copy, 3);
    apply(known<"generators.throw_to">(), 2);
    emit(Op::Swap, 2);
    emit(Op::Pop);
    emit(Op::Spread, 2);
    jump(Op::JumpIfIs, forward(*send), Py_True);
    emit(Op::Jump, again);
  } else {
    emit(Op::Throw);
  }
  land(sent);
  emit(Op::Pop);
}

// A generator's frame returns (None, value) at its end.
void Decoder::leave() {
  if ((code_.raw()->co_flags & CO_GENERATOR) != 0) {
    constant(Py_None);
    emit(Op::Swap, 2);
    apply(known<"instructions.build_tuple">(), 2);
  }
  emit(Op::Return);
}

}  // namespace vkc
