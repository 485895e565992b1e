#include "core/kernel/wgsl.h"

#include <algorithm>
#include <cmath>
#include <format>

#include "core/kernel/scalar.h"
#include "core/kernel/spirv.h"
#include "core/kernel/wgsl_library.h"

namespace vkc::ir {
namespace {

const char* spelling(Type type) {
  switch (type) {
    case Type::Bool: return "bool";
    case Type::I32: return "i32";
    case Type::U32: return "u32";
    case Type::I64: return "int64";
    default: return "f32";
  }
}

// A form is an expression in which $0 stands for the first operand. Null if it is the common one.
const char* int64_form(Op op) {
  switch (op) {
    case Op::Add: return "add64($0, $1)";
    case Op::Sub: return "sub64($0, $1)";
    case Op::Mul: return "mul64($0, $1)";
    case Op::Div: return "div64($0, $1)";
    case Op::Neg: return "neg64($0)";
    case Op::Min: return "select($1, $0, less64($0, $1))";
    case Op::Max: return "select($0, $1, less64($0, $1))";
    case Op::ShiftLeft: return "left64($0, $1.x)";
    case Op::ShiftRight: return "right64($0, $1.x)";
    case Op::Equal: return "all($0 == $1)";
    case Op::NotEqual: return "any($0 != $1)";
    case Op::Less: return "less64($0, $1)";
    case Op::LessEqual: return "!less64($1, $0)";
    default: return nullptr;
  }
}

const char* form(Op op, Type operand) {
  if (const char* wide = operand == Type::I64 ? int64_form(op) : nullptr) return wide;
  switch (op) {
    case Op::Add: return "$0 + $1";
    case Op::Sub: return "$0 - $1";
    case Op::Mul: return "$0 * $1";
    case Op::Div: return "$0 / $1";
    case Op::Rem: return "$0 % $1";
    case Op::Neg: return operand == Type::U32 ? "0u - $0" : "-$0";
    case Op::MulHigh: return "mul_high($0, $1)";
    case Op::Min: return "min($0, $1)";
    case Op::Max: return "max($0, $1)";
    case Op::Fma: return "fma($0, $1, $2)";
    case Op::Abs: return "abs($0)";
    case Op::Sqrt: return "sqrt($0)";
    case Op::Floor: return "floor($0)";
    case Op::Ceil: return "ceil($0)";
    case Op::Trunc: return "trunc($0)";
    case Op::RoundEven: return "round($0)";
    case Op::IsNan: return "is_nan($0)";
    case Op::And: return "$0 & $1";
    case Op::Or: return "$0 | $1";
    case Op::Xor: return operand == Type::Bool ? "$0 != $1" : "$0 ^ $1";
    case Op::Not: return operand == Type::Bool ? "!$0" : "~$0";
    case Op::ShiftLeft: return "$0 << u32($1)";
    case Op::ShiftRight: return "$0 >> u32($1)";
    case Op::Equal: return "$0 == $1";
    case Op::NotEqual: return "$0 != $1";
    case Op::Less: return "$0 < $1";
    case Op::LessEqual: return "$0 <= $1";
    case Op::Select: return "select($2, $1, $0)";
    default: throw std::logic_error("a kernel op has no WGSL form");
  }
}

std::string conversion_form(Type from, Type to) {
  if (from == Type::I64 && to == Type::F32) return "to_float($0)";
  // Mesa otherwise drops a conversion that the next one seems to undo.
  if (from == Type::F32 && to != Type::I64) return std::format("{0}($0) ^ {0}(zero)", spelling(to));
  if (to != Type::I64) return std::format("{}($0{})", spelling(to), from == Type::I64 ? ".x" : "");
  if (from == Type::F32) return "to_int64($0)";
  return from == Type::I32 ? "int64(u32($0), u32($0 >> 31u))" : "int64($0, 0u)";
}

// A WGSL compiler may reorder float arithmetic, and fold it as if every value were finite. It
// cannot see through a value whose bits are mixed with `zero`, which is known only at run time.
std::string opaque(const std::string& bits) { return std::format("bitcast<f32>({} ^ zero)", bits); }

std::string literal(Type type, uint64_t bits) {
  const auto low = static_cast<uint32_t>(bits);
  switch (type) {
    case Type::Bool: return bits != 0 ? "true" : "false";
    case Type::I32: return std::format("i32({})", from_bits<int32_t>(bits));
    case Type::U32: return std::format("{}u", low);
    case Type::I64: return std::format("int64({}u, {}u)", low, bits >> 32);
    default: {
      const auto real = from_bits<float>(bits);
      if (!std::isnormal(real)) return opaque(std::format("{:#x}u", low));
      return std::format("{}0x{:a}f", real < 0 ? "-" : "", std::abs(real));
    }
  }
}

// A binding has one type, so it is an array of the narrowest access, counted in 32-bit words.
struct View {
  const char* word;
  int words = 4;
  bool atomic = false;
};

class Printer {
 public:
  explicit Printer(const Kernel& kernel) : kernel_(kernel), parameters_(parameter_layout(kernel)) {
    for (const Buffer& buffer : kernel.buffers) {
      views_.push_back({spelling(buffer.type == Type::I64 ? Type::U32 : buffer.type)});
    }
    for (const Instruction& step : kernel.code) {
      const bool atomic =
          step.op == Op::AtomicLoad || (step.op >= Op::AtomicAnd && step.op <= Op::AtomicMax);
      if (!atomic && step.op != Op::Load && step.op != Op::Store) continue;
      View& view = views_[step.immediate];
      view.words = std::min(view.words, step.width * element_words(step));
      view.atomic |= atomic;
    }
  }

  std::string print() {
    declare();
    line(std::format("@compute @workgroup_size({})", kernel_.workgroup_size));
    line("fn main(@builtin(local_invocation_index) local: u32,");
    line("        @builtin(workgroup_id) group: vec3u, @builtin(num_workgroups) groups: vec3u) {");
    ++depth_;
    line(std::format("let zero = {};", uniform_word(parameters_.bytes)));
    for (size_t i = 0; i < kernel_.variables.size(); ++i) {
      line(std::format("var variable{}: {};", i, spelling(kernel_.variables[i])));
    }
    for (size_t id = 0; id < kernel_.code.size(); ++id) {
      const Instruction& step = kernel_.code[id];
      if (has_effect(step.op)) {
        statement(step);
      } else {
        line(std::format("let v{} = {};", id, expression(step)));
      }
    }
    text_ += "}\n";
    if (std::ranges::count(kernel_.code, Type::I64, &Instruction::type) != 0) text_ += kWgslInt64;
    if (text_.find("mul_high") != std::string::npos) text_ += kWgslMulHigh;
    if (text_.find("is_nan") != std::string::npos) text_ += kWgslIsNan;
    return std::move(text_);
  }

 private:
  void line(const std::string& text) { text_.append(2 * depth_, ' ').append(text) += '\n'; }

  static std::string name(Id id) { return std::format("v{}", id); }

  static std::string fill(std::string_view form, const Instruction& step) {
    std::string text;
    for (size_t i = 0; i < form.size(); ++i) {
      text += form[i] == '$' ? name(step.operands[form[++i] - '0']) : std::string(1, form[i]);
    }
    return text;
  }

  static std::string uniform_word(uint32_t offset) {
    return std::format("parameters[{}][{}]", offset / 16, offset / 4 % 4);
  }

  static std::string vector(const View& view, int words) {
    return words == 1 ? view.word : std::format("vec{}<{}>", words, view.word);
  }

  void declare() {
    for (size_t i = 0; i < views_.size(); ++i) {
      const View& view = views_[i];
      line(std::format(
          "@group(0) @binding({0}) var<storage, {1}> buffer{0}: array<{2}>;", i,
          kernel_.buffers[i].written ? "read_write" : "read",
          view.atomic ? std::format("atomic<{}>", view.word) : vector(view, view.words)));
    }
    line(std::format("@group(0) @binding({}) var<uniform> parameters: array<vec4u, {}>;",
                     views_.size(), wgsl_uniform_bytes(kernel_) / 16));
    for (size_t i = 0; i < kernel_.shared.size(); ++i) {
      line(std::format("var<workgroup> shared{}: array<{}, {}>;", i,
                       spelling(kernel_.shared[i].type), kernel_.shared[i].count));
    }
    line("");
  }

  int element_words(const Instruction& step) const {
    return kernel_.buffers[step.immediate].element_bytes / 4;
  }

  // The entry of the view that holds word `word` of an access.
  std::string entry(const Instruction& step, int word) const {
    const int words = views_[step.immediate].words, element = element_words(step);
    std::string index = name(step.operands[0]);
    if (words > element) index += std::format(" / {}u", words / element);
    if (word > 0) index += std::format(" + {}u", word / words);
    return std::format("buffer{}[{}]", step.immediate, index);
  }

  std::string load(const Instruction& step) const {
    const View& view = views_[step.immediate];
    const int words = step.width * element_words(step);
    std::string parts;
    for (int word = 0; word < words; word += view.words) {
      if (word > 0) parts += ", ";
      parts += view.atomic ? std::format("atomicLoad(&{})", entry(step, word)) : entry(step, word);
    }
    return words == view.words ? parts : std::format("{}({})", vector(view, words), parts);
  }

  void store(const Instruction& step) {
    const View& view = views_[step.immediate];
    const int count = view.words / element_words(step);
    for (int first = 0; first < step.width; first += count) {
      std::string value = name(step.operands[1 + first]);
      for (int i = 1; i < count; ++i) value += ", " + name(step.operands[1 + first + i]);
      if (count > 1) value = std::format("{}({})", vector(view, view.words), value);
      const std::string target = entry(step, first * element_words(step));
      line(view.atomic ? std::format("atomicStore(&{}, {});", target, value)
                       : std::format("{} = {};", target, value));
    }
  }

  std::string parameter(const Instruction& step) const {
    const uint32_t offset = parameters_.offsets[step.immediate];
    if (step.type == Type::I64) {
      return std::format("int64({}, {})", uniform_word(offset), uniform_word(offset + 4));
    }
    return std::format("bitcast<{}>({})", spelling(step.type), uniform_word(offset));
  }

  std::string compare_floats(const Instruction& step) const {
    const bool differ = step.op == Op::NotEqual;
    std::string holds = "(" + fill(form(differ ? Op::Equal : step.op, Type::F32), step) + ")";
    for (const Id id : {step.operands[0], step.operands[1]}) {
      const Instruction& side = kernel_.code[id];
      if (side.op == Op::Constant && !std::isnan(from_bits<float>(side.immediate))) continue;
      holds += std::format(" & !is_nan(v{})", id);
    }
    return differ ? "!(" + holds + ")" : holds;
  }

  std::string compute(const Instruction& step) const {
    const Type operand = kernel_.code[step.operands[0]].type;
    if (operand == Type::F32 && step.op >= Op::Equal && step.op <= Op::LessEqual) {
      return compare_floats(step);
    }
    const bool converts = step.op == Op::Convert;
    const std::string value =
        fill(converts ? conversion_form(operand, step.type) : form(step.op, operand), step);
    const bool rounds = step.type == Type::F32 && (converts || step.op <= Op::Div);
    return rounds ? opaque("bitcast<u32>(" + value + ")") : value;
  }

  std::string expression(const Instruction& step) const {
    const uint64_t which = step.immediate;
    const Id first = step.operands[0];
    switch (step.op) {
      case Op::Constant: return literal(step.type, step.immediate);
      case Op::Parameter: return parameter(step);
      case Op::LocalId: return "local";
      case Op::GroupId: return std::format("group[{}]", which);
      case Op::GroupCount: return std::format("groups[{}]", which);
      case Op::Bitcast: return std::format("bitcast<{}>(v{})", spelling(step.type), first);
      case Op::Extract:
        if (step.type == Type::I64) return name(first) + (which == 0 ? ".xy" : ".zw");
        return std::format("v{}[{}]", first, which);
      case Op::Load:
      case Op::AtomicLoad: return load(step);
      case Op::SharedLoad: return std::format("shared{}[v{}]", which, first);
      case Op::Get: return std::format("variable{}", which);
      default: return compute(step);
    }
  }

  void statement(const Instruction& step) {
    const Id first = step.operands[0], second = step.operands[1];
    const auto atomic = [&](const char* function) {
      line(std::format("{}(&{}, v{});", function, entry(step, 0), second));
    };
    if (step.op == Op::Else || step.op == Op::EndIf || step.op == Op::EndLoop) --depth_;
    switch (step.op) {
      case Op::Store: store(step); break;
      case Op::AtomicAnd: atomic("atomicAnd"); break;
      case Op::AtomicOr: atomic("atomicOr"); break;
      case Op::AtomicMax: atomic("atomicMax"); break;
      case Op::SharedStore:
        line(std::format("shared{}[v{}] = v{};", step.immediate, first, second));
        break;
      case Op::Set: line(std::format("variable{} = v{};", step.immediate, first)); break;
      case Op::Barrier: line("workgroupBarrier();"); break;
      case Op::If: line(std::format("if v{} {{", first)); break;
      case Op::Else: line("} else {"); break;
      case Op::Loop: line("loop {"); break;
      case Op::While: line(std::format("if !v{} {{ break; }}", first)); break;
      default: line("}");
    }
    if (step.op == Op::If || step.op == Op::Else || step.op == Op::Loop) ++depth_;
  }

  const Kernel& kernel_;
  ParameterLayout parameters_;
  std::vector<View> views_;
  std::string text_;
  size_t depth_ = 0;
};

}  // namespace

bool has_wgsl_form(const Kernel& kernel) {
  const auto is_optional = [](const Instruction& step) {
    return step.type == Type::F64 || step.op == Op::SubgroupId || step.op == Op::LaneId ||
           (step.op >= Op::SubgroupAdd && step.op <= Op::ShuffleXor);
  };
  return std::ranges::none_of(kernel.code, is_optional) &&
         std::ranges::none_of(kernel.buffers, [](const Buffer& buffer) {
           return buffer.element_bytes < 4 || buffer.type == Type::F64;
         });
}

uint32_t wgsl_uniform_bytes(const Kernel& kernel) {
  return parameter_layout(kernel).bytes / 16 * 16 + 16;
}

std::string to_wgsl(const Kernel& kernel) {
  if (!has_wgsl_form(kernel)) throw std::logic_error("a kernel was not built for WebGPU");
  return Printer(kernel).print();
}

}  // namespace vkc::ir
