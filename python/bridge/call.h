#pragma once

#include <memory>
#include <optional>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "python/bridge/operands.h"

namespace vkc::bridge {

struct Call;
struct Capture;

// A call that the bridge makes itself, by running subgraphs.
class Procedure {
 public:
  virtual ~Procedure() = default;
  virtual RunResult run(const Call& call, Slots& slots, Bindings& bindings) const = 0;

  std::vector<std::pair<std::string_view, std::shared_ptr<const Capture>>> subgraphs;
};

// One call of PyTorch, ready to be made again with the tensors and numbers of any run.
struct Call {
  Call(nb::handle callee, const std::vector<Operand>& positional,
       const std::vector<std::pair<nb::object, Operand>>& keywords = {});
  Call(std::shared_ptr<const Procedure> procedure, std::vector<Operand> arguments);

  // Puts what it gives in the slots. More or fewer tensors than recorded are a misprediction.
  RunResult run(Slots& slots, Bindings& bindings) const;
  RunResult run_in_own_grad_mode(Slots& slots, Bindings& bindings) const;
  std::string text() const;
  SourceLine where() const;

  nb::object callee;
  std::shared_ptr<const Procedure> procedure;
  // The values of the keywords come last.
  std::vector<Operand> arguments;
  nb::object keyword_names;
  // Slots of the tensors among the arguments, and of those in the result.
  std::vector<int> reads;
  std::vector<int> results;
  // Slots of the late numbers among the arguments.
  std::vector<int> numbers;
  // Set if the result is a late number. One of another type fails the run.
  PyTypeObject* number_type = nullptr;
  // A result with the other truth fails the run.
  std::optional<bool> required_truth;
  bool gives_sequence = false;
  bool is_attribute = false;

  // Empty unless the program made this call.
  std::string_view name;
  nb::object file;
  int line = 0;
  // False for a call that only switches a mode or works on Python numbers.
  bool is_op = false;
  bool switches_mode = false;
  bool grad_enabled = false;
  // Known only if the op needs gradients.
  std::optional<DType> autocast;
  bool makes_views = false;
  // Its place among the program's calls, from 1.
  size_t number = 0;
  bool writes_input = false;
  // The result's layout came from the meta device, not from the op table.
  bool is_guessed = false;
  std::string host_op_reason;

 private:
  void find_slots();
};

// The places where an op's real result differed from the prediction.
class Mispredictions {
 public:
  void add(const Call& call) { sites_.insert(site(call)); }
  bool contains(const Call& call) const { return !sites_.empty() && sites_.contains(site(call)); }

 private:
  using Site = std::tuple<std::string_view, bool, SourceLine>;
  static Site site(const Call& call) { return {call.name, call.is_guessed, call.where()}; }

  std::set<Site> sites_;
};

}  // namespace vkc::bridge
