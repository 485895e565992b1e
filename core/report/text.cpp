#include "core/report/text.h"

#include <algorithm>
#include <format>
#include <ranges>

#include "core/report/off_device.h"
#include "core/report/registry.h"
#include "core/report/terminal.h"

namespace vkc {
namespace {

// Without `verbose`, a stack shows no more than this many of its innermost frames.
constexpr int kMaxFrames = 12;
// Without `verbose`, a graph's copies are shown from this size. Less takes about a launch's time.
constexpr int64_t kNotableBytes = 1 << 20;

std::string at(const SourceLine& where) {
  return std::format("{}:{}", printable(where.file), where.line);
}

std::string counted(std::integral auto count, std::string_view noun) {
  return std::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string duration(double seconds) {
  if (seconds >= 1) return std::format("{:.2f} s", seconds);
  return std::format("{:.{}f} ms", seconds * 1e3, seconds >= 1e-3 ? 1 : 3);
}

std::string amount(int64_t bytes) {
  if (bytes < 1 << 10) return counted(bytes, "byte");
  const auto kibibytes = static_cast<double>(bytes) / 1024;
  return bytes < 1 << 20 ? std::format("{:.1f} KiB", kibibytes)
                         : std::format("{:.1f} MiB", kibibytes / 1024);
}

std::string segment_mark(const StackEntry& frame) {
  return std::format("the current segment began in this frame, on line {}", frame.segment_began);
}

std::string recent_bytecode(const BreakEntry& entry) {
  std::string text = "Most recent bytecode instructions traced (max 20):\n";
  for (const BytecodeEntry& traced : entry.bytecode) {
    std::string stack;
    for (const std::string& value : traced.stack) stack += (stack.empty() ? "" : ", ") + value;
    const std::string argument = traced.argument.empty() ? "" : traced.argument + " ";
    text += printable(std::format("TRACE {} {}[{}]", traced.name, argument, stack)) + "\n";
  }
  return text;
}

// Lays out diagnostics: a headline, source excerpts, then notes.
class Page {
 public:
  explicit Page(TextStyle style) : style_(style) {}

  std::string finish() { return std::move(text_); }

  void add_break(const BreakEntry& entry) {
    const BreakInfo& kind = info(entry.kind);
    const auto& last =
        std::ranges::max(entry.stack, {}, [](const StackEntry& frame) { return frame.where.line; });
    headline(std::format("break[{}]", id(entry.kind)), kind.title, last.where.line);
    excerpt(entry.place(), "-->", entry.reason, kYellow);
    int frames = 1;
    for (ptrdiff_t i = std::ssize(entry.stack); i-- > 0;) {
      const StackEntry& frame = entry.stack[i];
      if (i == entry.reported || (frame.is_library && !style_.verbose)) continue;
      if (++frames > kMaxFrames && !style_.verbose) continue;
      excerpt(frame, ":::", frame.attempt.empty() ? "called from here" : "while " + frame.attempt,
              kBlue);
    }
    if (frames > kMaxFrames && !style_.verbose) {
      note("note", counted(frames - kMaxFrames, "outer frame") + " more, which --verbose shows");
    }
    note("why", kind.explanation);
    for (const std::string_view hint : kind.hints) note("hint", hint);
    if (entry.count > 0) {
      note("cost", std::format("ran {}; {} outside graphs; {}", counted(entry.count, "time"),
                               duration(entry.seconds), counted(entry.read_backs, "read-back")));
    }
    note("more", std::format("vkcompile doc {} ({}{}{})", id(entry.kind), name(kind.category),
                             kind.gb_id.empty() ? "" : "; TorchDynamo's ", kind.gb_id));
    if (style_.verbose) text_ += recent_bytecode(entry);
  }

  void add_remark(std::string_view label, std::string_view message, const SourceLine& where,
                  std::string_view detail) {
    headline(label, message, where.line);
    text_ += std::format("{}{} {}\n", gutter_, paint("-->", kBlue), at(where));
    if (!detail.empty()) note("note", detail);
  }

  void add_copies(const Copies& copies) {
    add_remark("copies",
               std::format("each run moves {} to the device and {} back",
                           amount(copies.bytes_to_device), amount(copies.bytes_to_host)),
               copies.where, "");
    if (copies.bytes() >= kNotableBytes)
      note("hint", "Keep weights and results on the device with vkcompile.to_device(...).");
  }

  void add_torch_compile(const TorchCompileEntry& entry) {
    headline(std::format("torch.compile[{}]", entry.gb_id),
             entry.skips_function ? "would give up this function" : "would break here",
             entry.where.line);
    excerpt({.where = entry.where, .function = entry.function, .source = entry.source}, "-->",
            entry.reason, kYellow);
    const bool is_caller = entry.cause != entry.where;
    if (is_caller) note("cause", std::format("{}:{}", entry.cause.file, entry.cause.line));
    // The first hint is the cause's, and is shown there.
    for (const std::string& hint : entry.hints | std::views::drop(is_caller ? 1 : 0)) {
      note("hint", hint);
    }
  }

  void add_summary(std::string_view summary) {
    text_ += (text_.empty() ? "" : "\n") + paint(printable(summary), kBold) + "\n";
  }

 private:
  static constexpr std::string_view kBold = "1", kYellow = "1;33", kBlue = "1;34";

  std::string paint(std::string_view text, std::string_view color) const {
    return style_.color ? std::format("\x1b[{}m{}\x1b[0m", color, text) : std::string(text);
  }

  void headline(std::string_view label, std::string_view message, int largest_line) {
    gutter_.assign(std::to_string(largest_line).size(), ' ');
    text_ += std::format("{}{}: {}\n", text_.empty() ? "" : "\n", paint(label, kYellow),
                         paint(printable(message), kBold));
  }

  void excerpt(const StackEntry& frame, std::string_view arrow, std::string_view label,
               std::string_view color) {
    const std::string marks = carets(frame);
    const std::string bar = paint("|", kBlue);
    text_ += std::format("{}{} {}{}{}\n", gutter_, paint(arrow, kBlue), at(frame.where),
                         marks.empty() ? "" : std::format(":{}", frame.column + 1),
                         frame.function.empty() ? "" : ", in " + printable(frame.function));
    if (!frame.source.empty()) {
      const std::string number = std::format("{:>{}}", frame.where.line, gutter_.size());
      text_ += std::format("{} {} {}\n", paint(number, kBlue), bar, printable(frame.source));
    }
    const std::string marked = (marks.empty() ? "" : marks + " ") + printable(label);
    text_ += std::format("{} {} {}\n", gutter_, bar, paint(marked, color));
    if (style_.verbose && frame.segment_began > 0) {
      text_ += std::format("{} {} {}\n", gutter_, bar, segment_mark(frame));
    }
  }

  void note(std::string_view label, std::string_view message) {
    text_ += std::format("{} {} {}: {}\n", gutter_, paint("=", kBlue), paint(label, kBold),
                         printable(message));
  }

  TextStyle style_;
  std::string text_, gutter_;
};

std::string past_limit_note(const RecompileEntry& entry) {
  if (!entry.past_limit) return "";
  return std::format("past recompile_limit, so the trace is not kept ({})",
                     counted(entry.count, "time"));
}

std::string summarize(const Report& report, size_t host_ops) {
  if (report.device.empty() && report.uncompiled.empty()) return "No compiled code ran.";
  int ops = 0;
  int kernels = 0;
  int backward_kernels = 0;
  for (const GraphEntry& graph : report.graphs) {
    ops += graph.summary.ops;
    kernels += graph.summary.kernels;
    backward_kernels += graph.summary.counters->backward_kernels;
  }
  const std::string backward =
      backward_kernels == 0 ? "" : ", " + counted(backward_kernels, "backward kernel");
  return std::format("{} ({}, {}{}){}; {}, {}, {}, {}", counted(report.graphs.size(), "graph"),
                     counted(ops, "op"), counted(kernels, "kernel"), backward,
                     report.device.empty() ? "" : " on " + report.device,
                     counted(report.breaks.size(), "break"), counted(host_ops, "host op"),
                     counted(report.uncompiled.size(), "uncompiled region"),
                     counted(report.recompiles.size(), "recompile"));
}

}  // namespace

std::string to_text(const BreakEntry& entry, TextStyle style) {
  Page page(style);
  page.add_break(entry);
  return page.finish();
}

std::string to_text(const Report& report, TextStyle style) {
  Page page(style);
  for (const BreakEntry& entry : report.breaks) page.add_break(entry);
  const std::vector<HostOp> host_ops = distinct_host_ops(report);
  for (const HostOp& op : host_ops) page.add_remark("host op", op.name, op.where, op.reason);
  for (const HostGraphs& graphs : host_graphs(report)) {
    page.add_remark("host graph", graphs.reason, graphs.where,
                    "PyTorch runs " + counted(graphs.count, "graph") + " for this reason");
  }
  for (const Copies& each : copies(report)) {
    if (style.verbose || each.bytes() >= kNotableBytes) page.add_copies(each);
  }
  for (const UncompiledEntry& entry : report.uncompiled) {
    page.add_remark("uncompiled", entry.reason, entry.where, "ran " + counted(entry.count, "time"));
  }
  for (const RecompileEntry& entry : report.recompiles) {
    page.add_remark("recompile", entry.guard, entry.where, past_limit_note(entry));
  }
  if (!report.torch_compile.empty()) {
    page.add_summary(std::format("With torch.compile in place of vkcompile ({}):",
                                 counted(report.torch_compile.size(), "line")));
  }
  for (const TorchCompileEntry& entry : report.torch_compile) page.add_torch_compile(entry);
  page.add_summary(summarize(report, host_ops.size()));
  return page.finish();
}

std::string log_record(const BreakEntry& entry, bool verbose) {
  const BreakInfo& kind = info(entry.kind);
  std::string text = std::format(
      "Graph break in user code at {}\nGraph Break Reason: {} [{}]: {}\n  Explanation: {}\n",
      at(entry.place().where), kind.title, id(entry.kind), printable(entry.reason),
      kind.explanation);
  for (const std::string_view hint : kind.hints) text += std::format("  Hint: {}\n", hint);
  text += "User code traceback:\n";
  for (const StackEntry& frame : entry.stack) {
    if (frame.is_library && !verbose && &frame != &entry.place()) continue;
    text += std::format("  File \"{}\", line {}, in {}\n", printable(frame.where.file),
                        frame.where.line, printable(frame.function));
    const std::string source = printable(frame.source);
    const std::string marks = carets(frame);
    const size_t indent = source.find_first_not_of(' ');
    if (indent != std::string::npos) text += "    " + source.substr(indent) + "\n";
    if (indent < marks.size()) text += "    " + marks.substr(indent) + "\n";
    if (verbose && frame.segment_began > 0) text += "    (" + segment_mark(frame) + ")\n";
  }
  if (verbose) text += recent_bytecode(entry);
  text.pop_back();
  return text;
}

std::string log_record(const RecompileEntry& entry) {
  return std::format("Recompiling at {}, since a guard failed: {}{}", at(entry.where),
                     printable(entry.guard), entry.past_limit ? "\n" + past_limit_note(entry) : "");
}

}  // namespace vkc
