#include "core/report/uncaptured.h"

#include <format>

#include "core/report/registry.h"
#include "core/report/terminal.h"

namespace vkc {
namespace {

using Cause = Uncaptured::Cause;

bool is_loop(const Uncaptured& error) { return error.part >= Part::LoopTest; }

std::string_view operation(const Uncaptured& error) {
  return is_loop(error) ? "while_loop" : "cond";
}

std::string fix(const Uncaptured& error) {
  const std::string_view plain = is_loop(error) ? "while" : "if";
  switch (error.cause) {
    case Cause::Break:
      if (error.kind == BreakKind::BranchOnTensor || error.kind == BreakKind::TensorToPython) {
        return std::format(
            "keep the value a tensor: choose with torch.where() or an inner cond(), and write & "
            "and "
            "| for `and` and `or`. Or use a plain `{}`, in which breaks are allowed.",
            plain);
      }
      return std::format(
          "move that operation out of {}, or use a plain `{}`, in which breaks are allowed. See "
          "`vkcompile doc {}`.",
          name(error.part), plain, id(error.kind));
    case Cause::ChangesTensor:
      return std::format("change a clone() instead, return it, and store it after {}().",
                         operation(error));
    case Cause::ChangesObject:
      return std::format("return the new value, and make the change after {}().", operation(error));
    case Cause::Mismatch:
      return is_loop(error)
                 ? "return a tuple with the structure, dtypes and sizes that the loop starts with."
                 : "return the same structure from both, with tensors of the same dtype and rank.";
    case Cause::Signature:
      return "give the function one parameter for each operand. A single operand is written (x,).";
    case Cause::Result:
      return "return tensors and numbers, in tuples, lists, dicts or dataclasses.";
    default:
      return std::format("move that work out of {}, or use a plain `{}`.", name(error.part), plain);
  }
}

std::string excerpt(std::string_view label, const StackEntry& frame) {
  if (frame.where.file.empty()) return std::format("  {}\n", printable(label));
  std::string text =
      std::format("  {}\n    {}:{}, in {}\n", printable(label), printable(frame.where.file),
                  frame.where.line, printable(frame.function));
  const std::string source = printable(frame.source);
  const size_t indent = source.find_first_not_of(' ');
  for (const std::string& line : {source, carets(frame)}) {
    if (indent < line.size()) text += "      " + line.substr(indent) + "\n";
  }
  return text;
}

std::string what_it_does(const Uncaptured& error) {
  const std::string detail = printable(error.detail);
  switch (error.cause) {
    case Cause::Break: return std::format("has a graph break [{}]: {}", id(error.kind), detail);
    case Cause::ChangesTensor:
    case Cause::ChangesObject: return std::format("mutates {}, which is from outside it", detail);
    case Cause::Mismatch:
      return std::format("returns a result that differs in {} from {}", detail,
                         is_loop(error) ? "the carried values" : "the true branch's");
    case Cause::Signature: return "has a signature that the operands do not fit: " + detail;
    case Cause::Result: return std::format("returns {}, which a graph cannot carry", detail);
    case Cause::NeedsCut:
      return "needs the result of its own earlier work, such as a size that an inner cond() "
             "chooses, before it can go on";
    default: return "does not come to an end while it is traced";
  }
}

}  // namespace

std::string_view name(Part part) {
  constexpr std::string_view kNames[] = {"the true branch", "the false branch", "the loop's test",
                                         "the loop's body"};
  return kNames[static_cast<int>(part)];
}

std::string cause_text(const Uncaptured& error) {
  return std::format("{} {}", name(error.part), what_it_does(error));
}

std::string to_text(const Uncaptured& error) {
  std::string text =
      std::format("{}() cannot be captured: {}\n", operation(error), cause_text(error));
  for (const auto& [label, frame] : error.sights) text += excerpt(label, frame);
  text += excerpt(std::format("The call of {}():", operation(error)), error.call);
  return text + "  Fix: " + fix(error);
}

}  // namespace vkc
