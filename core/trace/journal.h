#pragma once

#include <map>
#include <memory>
#include <string>

#include "core/report/report.h"
#include "core/report/uncaptured.h"
#include "core/trace/segment.h"
#include "core/trace/torch_compile_log.h"

namespace vkc {

// A frame's source line, and that on which a function begins.
StackEntry locate(const Frame& frame);
StackEntry locate_start(const Code& code);

// Collects what an engine does, in the report's terms.
class Journal {
 public:
  void note_device(const std::string& name);
  // Null if the segment has no ops.
  std::shared_ptr<GraphEntry> add_graph(const Segment& segment, const RealStack& entry);
  void drop_graph(const std::shared_ptr<GraphEntry>& graph);
  // `began` has the frames at the segment's start. The entry lives as long as the segment does.
  BreakEntry& entry_for(Segment& segment, const std::vector<Frame>& began);
  nb::object make_error(const Segment& segment, const std::vector<Frame>& began);
  static nb::object make_error(const BreakEntry& entry);
  static nb::object make_error(Uncaptured error);
  static nb::object make_recompile_error(const RealStack& stack, const std::string& cause);
  BreakEntry note_engine_bug(const RealStack& stack, const std::string& what);
  void note_uncompiled(const RealStack& stack, const std::string& reason);
  void note_recompile(const RealStack& entry, const Segment& segment, const std::string& cause,
                      bool past_limit);

  Report report() const;
  const std::vector<std::shared_ptr<GraphEntry>>& graphs() const { return graphs_; }
  TorchCompileLog& torch_compile() { return torch_compile_; }
  void clear() { *this = {}; }

 private:
  using Key = std::tuple<SourceLine, int, std::string>;

  std::shared_ptr<BreakEntry> intern(BreakEntry entry);

  std::vector<std::string> devices_;
  std::vector<std::shared_ptr<GraphEntry>> graphs_;
  std::vector<std::shared_ptr<BreakEntry>> breaks_;
  std::map<Key, std::shared_ptr<BreakEntry>> break_index_;
  std::map<Key, UncompiledEntry> uncompiled_;
  std::vector<RecompileEntry> recompiles_;
  std::map<SourceLine, size_t> past_limit_;
  TorchCompileLog torch_compile_;
};

}  // namespace vkc
