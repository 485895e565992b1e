// Keeps a scope for the graph and one for each subgraph, and carries tensors between them.

#include "python/bridge/recorder.h"

#include <algorithm>
#include <deque>

#include "python/bridge/captured_graph.h"
#include "python/bridge/control_flow.h"
#include "python/bridge/ports.h"
#include "python/bridge/resident.h"
#include "python/bridge/scope.h"

namespace vkc::bridge {
namespace {

// Ids below this are the slots of the outermost scope.
constexpr int kFirstInnerId = 1 << 30;

struct Level {
  Level(Recording& recording, Level* parent)
      : scope(recording, parent != nullptr), parent(parent) {}

  Scope scope;
  Level* parent;
  // The rest is for subgraphs.
  std::unordered_map<int, TensorId> ids;
  std::unordered_map<TensorId, int> imports;
  // For each input, what it is in the parent's scope. Nothing for a loop's variable.
  std::vector<std::optional<Operand>> sources;
  std::vector<int> results;
  std::optional<Environment> environment_before;
  bool fails = false;
};

bool have_same_modes(Environment& a, Environment& b) {
  return a.grad_enabled() == b.grad_enabled() && a.autocast_type() == b.autocast_type();
}

bool have_same_sizes(const Port& a, const Port& b) {
  const auto hints_agree = [](Sym x, Sym y) { return x.hint() == y.hint(); };
  return std::ranges::equal(a.sizes, b.sizes, hints_agree) && ops::equal_sizes(a.sizes, b.sizes);
}

bool have_same_strides(const Port& a, const Port& b) {
  for (size_t axis = 0; axis < a.sizes.size(); ++axis) {
    if (a.sizes[axis] > 1 && a.strides[axis] != b.strides[axis]) return false;
  }
  return true;
}

ops::Grad either(ops::Grad a, ops::Grad b) { return a == b ? a : ops::Grad::Unknown; }

class Recorder final : public GraphRecorder {
 public:
  Recorder(Symbols& symbols, std::shared_ptr<Device> device,
           std::shared_ptr<Mispredictions> mispredictions)
      : recording_{&symbols, std::move(device), std::move(mispredictions)},
        current_(&levels_.emplace_back(recording_, nullptr)) {}

  TensorId add_input(PyObject* tensor, SizeHistory& history) override {
    try {
      // A function mode would see the guard's own reads of the tensor.
      recording_.environment.require_no_modes();
    } catch (const ops::Refusal& refusal) {
      throw Break{refusal.kind, refusal.reason};
    }
    const InputGuard& guard =
        guards_.emplace_back(tensor, history, *recording_.symbols, recording_.environment);
    const bool resident = is_resident(tensor);
    const bool is_plain =
        Py_IS_TYPE(tensor, resident_type()) || torch().tensor_type.is(nb::handle(tensor).type());
    const ops::Grad grad = guard.requires_grad() ? ops::Grad::Yes : ops::Grad::No;
    return static_cast<TensorId>(
        levels_[0].scope.add_input({guard.layout(), grad, resident}, is_plain));
  }

  Operand call(const LibraryCall& request) override {
    if (current_->parent == nullptr) return scope().call(request);
    try {
      Operand result = scope().call(localized(request));
      for_each_leaf(result, [this](Operand& leaf) {
        if (auto* id = std::get_if<TensorId>(&leaf)) *id = id_of(slot_of(*id));
      });
      return result;
    } catch (const WritesOutside& write) {
      throw WritesOutside{id_of(slot_of(write.tensor))};
    }
  }

  LateNumber read_number(TensorId tensor, Place place) override {
    return exported(scope().read_number(slot_in(*current_, tensor), place));
  }

  LateNumber compute(const LibraryCall& request, PyTypeObject* type, bool may_raise) override {
    return exported(scope().compute(localized(request), type, may_raise));
  }

  void require(const Operand& condition, bool expected, Place place) override {
    scope().require(localized(condition), expected, place);
  }

  TensorId preserve(TensorId tensor, Place place) override {
    return id_of(scope().preserve(slot_in(*current_, tensor), place));
  }

  void keep_undoable() override { levels_[0].scope.keep_undoable(); }

  void begin_subgraph() override {
    have_same_modes(recording_.environment, recording_.environment);  // guards them
    current_ = &levels_.emplace_back(recording_, current_);
    current_->environment_before = recording_.environment;
  }

  TensorId add_parameter(TensorId initial) override {
    Level& parent = *current_->parent;
    Foreign variable = parent.scope.describe(slot_in(parent, initial));
    variable.layout = densely(variable.layout);
    // The body may mix it with a tensor that needs a gradient.
    const bool may_change = is_floating(variable.layout.dtype) && grad_enabled();
    if (may_change || variable.grad != ops::Grad::No) variable.grad = ops::Grad::Unknown;
    current_->sources.emplace_back();
    return id_of(scope().add_input(variable, true));
  }

  SubgraphId end_subgraph(std::span<const TensorId> results) override {
    if (!have_same_modes(recording_.environment, current_->environment_before.value()))
      throw Break{BreakKind::TorchModeActive, "it leaves grad mode or autocast changed"};
    for (const TensorId result : results) current_->results.push_back(slot_in(*current_, result));
    return leave();
  }

  SubgraphId end_failing_subgraph() override {
    Environment& before = current_->environment_before.value();
    if (!have_same_modes(recording_.environment, before)) recording_.environment = before;
    current_->fails = true;
    return leave();
  }

  std::vector<TensorId> cond(const Operand& predicate, SubgraphId if_true, SubgraphId if_false,
                             Place place) override {
    Level& first = level(if_true);
    Level& second = level(if_false);
    const Level& one = first.fails ? second : first;
    const Level& other = second.fails ? first : second;
    std::vector<Foreign> results;
    std::vector<std::optional<Port>> layouts(one.results.size());
    for (size_t i = 0; i < one.results.size(); ++i) {
      Foreign& result = results.emplace_back(one.scope.describe(one.results[i]));
      const Foreign twin = other.scope.describe(other.results[i]);
      result.grad = either(result.grad, twin.grad);
      result.is_resident = result.is_resident || twin.is_resident;
      result.is_opaque =
          result.is_opaque || twin.is_opaque || !have_same_sizes(result.layout, twin.layout);
      if (result.is_opaque || have_same_strides(result.layout, twin.layout)) continue;
      // A subgraph cannot end here and learn the strides, so they are made the same.
      result.is_opaque = current_->parent == nullptr;
      if (!result.is_opaque) layouts[i] = result.layout = densely(result.layout);
    }
    const Sharing sharing = find_sharing({&first, &second}, results);

    std::vector<Operand> arguments{localized(predicate)};
    if (const auto* tensor = std::get_if<TensorId>(arguments.data()))
      arguments[0] = scope().read_number(slot_of(*tensor), place);
    Subgraph taken = close(first, arguments);
    Subgraph not_taken = close(second, arguments);
    return add_procedure("cond", make_cond(std::move(taken), std::move(not_taken), layouts),
                         arguments, results, sharing, place);
  }

  std::vector<TensorId> while_loop(std::span<const TensorId> initial, SubgraphId test_id,
                                   SubgraphId body_id, Place place) override {
    Level& test = level(test_id);
    Level& body = level(body_id);
    std::vector<Operand> arguments;
    std::vector<Foreign> results;
    std::vector<Port> layouts;
    for (size_t i = 0; i < initial.size(); ++i) {
      const int slot = slot_in(*current_, initial[i]);
      arguments.emplace_back(static_cast<TensorId>(slot));
      Foreign& result = results.emplace_back(scope().describe(slot));
      if (result.is_opaque || (!body.fails && body.scope.describe(body.results[i]).is_opaque))
        throw Cut{};
      layouts.push_back(result.layout = densely(result.layout));
      if (!body.fails) result.is_resident |= body.scope.describe(body.results[i]).is_resident;
    }
    const auto needs_gradient = [this](const std::optional<Operand>& source) {
      const auto* id = source ? std::get_if<TensorId>(&*source) : nullptr;
      return id != nullptr && scope().describe(slot_of(*id)).grad != ops::Grad::No;
    };
    if (std::ranges::any_of(arguments, needs_gradient) ||
        (grad_enabled() && std::ranges::any_of(body.sources, needs_gradient))) {
      for (Foreign& result : results) {
        if (is_floating(result.layout.dtype)) result.grad = ops::Grad::Unknown;
      }
    } else {
      body.scope.forget_gradients();
    }
    test.scope.forget_gradients();

    // With no turns, the results are the initial tensors.
    Sharing sharing = find_sharing({&body}, results);
    for (size_t i = 0; i < initial.size(); ++i) share(sharing, i, arguments[i]);
    if (!test.fails) test.results = {slot_of(test.scope.read_number(test.results[0], place).id)};
    Subgraph tested = close(test, arguments);
    Subgraph repeated = close(body, arguments);
    return add_procedure("while_loop",
                         make_while_loop(std::move(tested), std::move(repeated), layouts),
                         arguments, results, sharing, place);
  }

  TensorShape shape_of(TensorId id) const override {
    const Port layout = describe_anywhere(id).layout;
    return {layout.dtype, layout.sizes};
  }

  PyTypeObject* type_of(TensorId id) const override {
    const auto [home, slot] = locate(id);
    const ops::Builder& builder = home->scope.builder();
    return builder.is_resident(builder.tensor(slot)) ? resident_type()
                                                     : as_type(torch().tensor_type.ptr());
  }

  std::string describe(TensorId id) const override {
    const Port layout = describe_anywhere(id).layout;
    return std::string(name(layout.dtype)) + to_string(layout.sizes);
  }

  int op_count() const override { return levels_[0].scope.op_count() + inner_op_count_; }

  std::unique_ptr<TensorGraph> finish(std::span<const TensorId> outputs) override {
    std::vector<int> slots(outputs.size());
    std::ranges::transform(outputs, slots.begin(), slot_of);
    std::shared_ptr<const Capture> capture = levels_[0].scope.finish(std::move(slots));
    return make_graph(std::move(capture), std::move(guards_), std::move(recording_.environment));
  }

 private:
  // Memory that a procedure's results may share, which the graph must therefore leave as it is.
  struct Sharing {
    std::vector<size_t> results;
    std::vector<int> tensors;
  };

  Scope& scope() { return current_->scope; }
  bool grad_enabled() { return recording_.environment.grad_enabled(); }
  Level& level(SubgraphId id) { return *ended_[static_cast<size_t>(id)]; }

  SubgraphId leave() {
    ended_.push_back(std::exchange(current_, current_->parent));
    return static_cast<SubgraphId>(ended_.size() - 1);
  }

  std::pair<const Level*, int> locate(TensorId id) const {
    if (slot_of(id) < kFirstInnerId) return {&levels_.front(), slot_of(id)};
    return inner_[slot_of(id) - kFirstInnerId];
  }

  Foreign describe_anywhere(TensorId id) const {
    const auto [home, slot] = locate(id);
    return home->scope.describe(slot);
  }

  TensorId id_of(int slot) {
    if (current_->parent == nullptr) return static_cast<TensorId>(slot);
    const auto next = static_cast<TensorId>(kFirstInnerId + std::ssize(inner_));
    const auto [entry, is_new] = current_->ids.try_emplace(slot, next);
    if (is_new) inner_.emplace_back(current_, slot);
    return entry->second;
  }

  LateNumber exported(LateNumber number) { return {id_of(slot_of(number.id)), number.type}; }

  // Makes a tensor, or a late number of the given type, an input of each subgraph down to `level`.
  int slot_in(Level& level, TensorId id, PyTypeObject* number_type = nullptr) {
    if (const auto [home, slot] = locate(id); home == &level) return slot;
    if (level.parent == nullptr) throw std::logic_error("a subgraph's tensor is used outside it");
    if (const auto found = level.imports.find(id); found != level.imports.end())
      return found->second;
    const int outer = slot_in(*level.parent, id, number_type);
    const auto source = static_cast<TensorId>(outer);
    const bool is_number = number_type != nullptr;
    level.sources.emplace_back(is_number ? Operand(LateNumber{source, number_type}) : source);
    const int slot = is_number ? level.scope.add_number_input()
                               : level.scope.add_input(level.parent->scope.describe(outer), true);
    level.ids[slot] = id;
    return level.imports[id] = slot;
  }

  void localize(Operand& leaf) {
    if (auto* id = std::get_if<TensorId>(&leaf))
      *id = static_cast<TensorId>(slot_in(*current_, *id));
    if (auto* late = std::get_if<LateNumber>(&leaf))
      late->id = static_cast<TensorId>(slot_in(*current_, late->id, late->type));
  }

  Operand localized(Operand leaf) {
    localize(leaf);
    return leaf;
  }

  LibraryCall localized(LibraryCall request) {
    for_each_argument(request, [this](Operand& leaf) { localize(leaf); });
    return request;
  }

  void share(Sharing& sharing, size_t result, const Operand& source) {
    const int slot = slot_of(std::get<TensorId>(source));
    const ops::Builder& builder = scope().builder();
    const ops::Storage& storage = builder.storages()[builder.tensor(slot).storage];
    // The procedure would be given a copy, as inputs change only at the end.
    if (storage.is_input && storage.written) throw Cut{};
    sharing.results.push_back(result);
    sharing.tensors.push_back(slot);
  }

  Sharing find_sharing(std::initializer_list<const Level*> parts,
                       const std::vector<Foreign>& results) {
    Sharing sharing;
    for (const Level* part : parts) {
      const ops::Builder& builder = part->scope.builder();
      const auto storage_of = [&](int slot) { return builder.tensor(slot).storage; };
      for (size_t i = 0; i < part->results.size(); ++i) {
        const int storage = storage_of(part->results[i]);
        const Port& layout = results[i].layout;
        // A frozen result may itself have come from outside, through an inner procedure.
        const bool is_passed_on = part->scope.is_frozen(part->results[i]);
        if (is_passed_on || std::ranges::count(part->results, storage, storage_of) > 1 ||
            !ops::is_dense(layout.sizes, layout.strides)) {
          sharing.results.push_back(i);
        }
        for (size_t k = 0; k < part->sources.size(); ++k) {
          const int input = part->scope.input_slot(k);
          const std::optional<Operand>& source = part->sources[k];
          if (!source || !std::holds_alternative<TensorId>(*source)) continue;
          if (storage_of(input) == storage || (is_passed_on && part->scope.is_frozen(input)))
            share(sharing, i, *source);
        }
      }
    }
    return sharing;
  }

  // Adds what the subgraph takes from around it to `arguments`.
  Subgraph close(Level& part, std::vector<Operand>& arguments) {
    Subgraph subgraph;
    if (part.fails) {
      auto capture = std::make_shared<Capture>();
      capture->always_fails = capture->is_fallible = true;
      subgraph.capture = std::move(capture);
      return subgraph;
    }
    int next_variable = 0;
    for (const std::optional<Operand>& source : part.sources) {
      subgraph.arguments.push_back(source ? static_cast<int>(arguments.size()) : next_variable++);
      if (source) arguments.push_back(*source);
    }
    inner_op_count_ += part.scope.op_count();
    subgraph.capture = part.scope.finish(part.results);
    return subgraph;
  }

  std::vector<TensorId> add_procedure(std::string_view name, std::shared_ptr<Procedure> procedure,
                                      const std::vector<Operand>& arguments,
                                      const std::vector<Foreign>& results, const Sharing& sharing,
                                      Place place) {
    Call call(std::move(procedure), arguments);
    call.name = name;
    call.file = nb::borrow(place.file);
    call.line = place.line;
    const std::vector<int> slots = scope().add_procedure(std::move(call), results);
    for (const size_t result : sharing.results) scope().freeze(slots[result]);
    for (const int tensor : sharing.tensors) scope().freeze(tensor);
    std::vector<TensorId> ids(slots.size());
    std::ranges::transform(slots, ids.begin(), [this](int slot) { return id_of(slot); });
    return ids;
  }

  Recording recording_;
  std::vector<InputGuard> guards_;
  std::deque<Level> levels_;
  Level* current_;
  std::vector<Level*> ended_;
  // The home and slot of each id from `kFirstInnerId` on.
  std::vector<std::pair<const Level*, int>> inner_;
  int inner_op_count_ = 0;
};

}  // namespace

std::unique_ptr<GraphRecorder> make_recorder(Symbols& symbols, std::shared_ptr<Device> device,
                                             std::shared_ptr<Mispredictions> mispredictions) {
  return std::make_unique<Recorder>(symbols, std::move(device), std::move(mispredictions));
}

}  // namespace vkc::bridge
