#include "core/trace/journal.h"

#include <cctype>
#include <format>
#include <ranges>

#include "core/report/text.h"

namespace vkc {
namespace {

StackEntry from_python(nb::handle row) {
  return {.where = {utf8(row[0]), nb::cast<int>(row[1])},
          .function = utf8(row[2]),
          .source = utf8(row[3]),
          .column = nb::cast<int>(row[4]),
          .end_column = nb::cast<int>(row[5])};
}

std::vector<StackEntry> callers() {
  std::vector<StackEntry> stack;
  for (nb::handle row : nb::handle(known<"sources.callers">())()) stack.push_back(from_python(row));
  return stack;
}

SourceLine line_of(std::span<const Frame> frames) {
  if (const Frame* frame = reported_frame(frames)) {
    return {utf8(frame->code->file), frame->instruction().line};
  }
  const nb::object caller = nb::handle(known<"sources.caller_line">())();
  return {utf8(caller[0]), nb::cast<int>(caller[1])};
}

// What the reported frame was doing or, if that is a plain call, what the user's frame above it
// was: a break in `__setattr__` is part of a store.
std::string operation_around(const BreakEntry& entry) {
  int looked_at = 0;
  for (ptrdiff_t i = entry.reported; i >= 0 && looked_at < 2; --i) {
    const StackEntry& frame = entry.stack[i];
    if (frame.is_library) continue;
    if (!frame.attempt.empty() && !frame.attempt.starts_with("calling")) return frame.attempt;
    ++looked_at;
  }
  return "";
}

// Completes each "calling" with the function that was reached, looking through libraries' wrappers.
void name_callees(std::span<StackEntry> stack) {
  const StackEntry* callee = nullptr;
  for (StackEntry& frame : std::views::reverse(stack)) {
    if (frame.attempt == "calling") {
      frame.attempt += callee != nullptr ? std::format(" `{}`", callee->function) : " a function";
    }
    if (!frame.is_library || callee == nullptr || callee->is_library) callee = &frame;
  }
}

BreakEntry describe_break(const Break& stop, std::span<const Frame> frames,
                          std::span<const Frame> began) {
  BreakEntry entry{.kind = stop.kind, .reason = stop.reason, .stack = callers()};
  const Frame* reported = reported_frame(frames);
  entry.reported = std::ssize(entry.stack) - 1;
  // The segment began in the deepest frame that has been live ever since.
  size_t shared = 0;
  while (shared + 1 < std::min(began.size(), frames.size()) && began[shared] == frames[shared])
    ++shared;
  const Frame* start = reported_frame(began.first(std::min(began.size(), shared + 1)));
  bool start_marked = false;
  for (const Frame& frame : frames) {
    if (frame.code->origin == Origin::Engine) continue;
    if (&frame == reported) entry.reported = std::ssize(entry.stack);
    StackEntry& row = entry.stack.emplace_back(locate(frame));
    row.is_library = frame.code->origin == Origin::Library;
    const Instruction& at = frame.instruction();
    // One CPython instruction may both compare and test the result.
    row.attempt = at.operand == known<"operator.truth">()
                      ? "testing a condition"
                      : utf8(nb::handle(known<"sources.attempt">())(frame.code->object, at.offset));
    if (!start_marked && (start == nullptr || &frame - frames.data() == start - began.data())) {
      row.segment_began =
          start != nullptr ? start->instruction().line : frame.code->raw()->co_firstlineno;
      start_marked = true;
    }
  }
  if (entry.stack.empty()) {
    entry.stack.push_back({.where = {"<compiled call>", 0}});
    entry.reported = 0;
  }
  name_callees(entry.stack);
  if (const std::string operation = operation_around(entry); !operation.empty()) {
    entry.reason += ", while " + operation;
  }
  return entry;
}

BreakEntry describe_break(const Segment& segment, std::span<const Frame> began) {
  BreakEntry entry = describe_break(
      segment.stop, segment.readout.empty() ? segment.frames : segment.readout, began);
  for (const TracedInstruction& traced : segment.recent) {
    const nb::object text =
        nb::handle(known<"sources.instruction">())(traced.code->object, traced.offset);
    entry.bytecode.push_back({utf8(text[0]), utf8(text[1]), traced.line, traced.stack});
  }
  return entry;
}

// Numbers, and tensors such as "float32[s0, 4]", vary between runs of what is still one break. The
// digits in a name do not.
std::string without_values(std::string_view reason) {
  const auto in_word = [](unsigned char byte) { return std::isalnum(byte) != 0 || byte == '_'; };
  std::string kept;
  while (!reason.empty()) {
    size_t length = std::max<size_t>(1, std::ranges::find_if_not(reason, in_word) - reason.begin());
    if (reason.substr(length).starts_with('[')) {
      length = std::min(reason.find(']', length), reason.size() - 1) + 1;
    } else if (std::string_view("0123456789-.").find(reason[0]) == std::string_view::npos) {
      kept += reason.substr(0, length);
    }
    reason.remove_prefix(length);
  }
  return kept;
}

void announce(const char* topic, const auto& make_text) {
  const nb::object logger = nb::handle(known<"logs.enabled">())(topic);
  if (!logger.is_none()) logger.attr("debug")("%s", make_text());
}

bool is_verbose() { return nb::handle(known<"config.is_verbose">())().is(Py_True); }

}  // namespace

StackEntry locate(const Frame& frame) {
  const Instruction& at = frame.instruction();
  return from_python(nb::handle(known<"sources.locate">())(frame.code->object, at.offset, at.line));
}

StackEntry locate_start(const Code& code) {
  return from_python(
      nb::handle(known<"sources.locate">())(code.object, 0, code.raw()->co_firstlineno));
}

void Journal::note_device(const std::string& name) {
  if (std::ranges::find(devices_, name) == devices_.end()) devices_.push_back(name);
}

std::shared_ptr<GraphEntry> Journal::add_graph(const Segment& segment, const RealStack& entry) {
  announce("guards", [&] {
    const SourceLine where = line_of(entry.frames.size() > 1 ? entry.frames : segment.frames);
    return std::format("Guards of the segment at {}:{}\n{}", where.file, where.line,
                       list_guards(segment, entry));
  });
  if (segment.graph == nullptr) return nullptr;
  GraphSummary summary = segment.graph->summary();
  if (summary.ops == 0) return nullptr;
  announce("graph_code",
           [&] { return std::format("Graph {}\n{}", graphs_.size(), segment.graph->listing()); });
  return graphs_.emplace_back(std::make_shared<GraphEntry>(std::move(summary)));
}

void Journal::drop_graph(const std::shared_ptr<GraphEntry>& graph) {
  if (graph != nullptr && graph->runs == 0) std::erase(graphs_, graph);
}

std::shared_ptr<BreakEntry> Journal::intern(BreakEntry entry) {
  const StackEntry& place = entry.place();
  const Key key{place.where, (place.column * 256) + static_cast<int>(entry.kind),
                without_values(entry.reason)};
  if (const auto found = break_index_.find(key); found != break_index_.end()) return found->second;
  auto added = std::make_shared<BreakEntry>(std::move(entry));
  break_index_[key] = breaks_.emplace_back(added);
  announce("graph_breaks", [&] { return log_record(*added, is_verbose()); });
  return added;
}

BreakEntry& Journal::entry_for(Segment& segment, const std::vector<Frame>& began) {
  if (segment.break_entry == nullptr) segment.break_entry = intern(describe_break(segment, began));
  return *segment.break_entry;
}

nb::object Journal::make_error(const Segment& segment, const std::vector<Frame>& began) {
  const BreakEntry entry = describe_break(segment, began);
  ++intern(entry)->count;
  return make_error(entry);
}

nb::object Journal::make_error(const BreakEntry& entry) {
  std::string text = to_text(entry, {.verbose = is_verbose()});
  text.pop_back();
  return nb::handle(known<"errors.unsupported">())(text);
}

nb::object Journal::make_error(Uncaptured error) {
  if (error.call.where.file.empty()) {
    if (const std::vector<StackEntry> stack = callers(); !stack.empty()) error.call = stack.back();
  }
  return nb::handle(known<"errors.uncaptured">())(to_text(error), cause_text(error));
}

BreakEntry Journal::note_engine_bug(const RealStack& stack, const std::string& what) {
  BreakEntry entry = describe_break({BreakKind::EngineBug, what}, stack.frames, stack.frames);
  ++intern(entry)->count;
  return entry;
}

nb::object Journal::make_recompile_error(const RealStack& stack, const std::string& cause) {
  const SourceLine where = line_of(stack.frames);
  return nb::handle(PyExc_RuntimeError)(
      std::format("the stance is \"fail_on_recompile\", and the code at {}:{} has to be traced: {}",
                  where.file, where.line, cause.empty() ? "it has not run before" : cause));
}

void Journal::note_uncompiled(const RealStack& stack, const std::string& reason) {
  const SourceLine where = line_of(stack.frames);
  UncompiledEntry& entry = uncompiled_[{where, 0, without_values(reason)}];
  if (entry.count++ > 0) return;
  entry.where = where;
  entry.reason = reason;
}

void Journal::note_recompile(const RealStack& entry, const Segment& segment,
                             const std::string& cause, bool past_limit) {
  SourceLine where;
  if (reported_frame(entry.frames) == nullptr && segment.first_code != nullptr) {
    where = {utf8(segment.first_code->file), segment.first_code->raw()->co_firstlineno};
  } else {
    where = line_of(entry.frames);
  }
  if (past_limit) {
    const auto [at, is_new] = past_limit_.try_emplace(where, recompiles_.size());
    if (!is_new) {
      ++recompiles_[at->second].count;
      return;
    }
  }
  const RecompileEntry added = recompiles_.emplace_back(where, cause, past_limit);
  announce("recompiles", [&] { return log_record(added); });
}

Report Journal::report() const {
  Report report{.recompiles = recompiles_};
  for (const std::string& name : devices_)
    report.device += (report.device.empty() ? "" : ", ") + name;
  for (const auto& graph : graphs_) report.graphs.push_back(*graph);
  for (const auto& entry : breaks_) report.breaks.push_back(*entry);
  std::ranges::stable_sort(report.breaks, std::greater(), &BreakEntry::seconds);
  for (const auto& [key, entry] : uncompiled_) report.uncompiled.push_back(entry);
  report.torch_compile = torch_compile_.view();
  return report;
}

}  // namespace vkc
