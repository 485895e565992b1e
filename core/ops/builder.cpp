#include "core/ops/builder.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <ranges>

namespace vkc::ops {
namespace {

using Step = ViewStep::Kind;

std::vector<const Tensor*> path_from_root(const Tensor& tensor) {
  std::vector<const Tensor*> path;
  for (const Tensor* view = &tensor; view->parent != nullptr; view = view->parent) {
    const bool is_alias =
        view->step.kind == Step::Reshape && identical(view->sizes, view->parent->sizes);
    if (!is_alias) path.push_back(view);
  }
  std::ranges::reverse(path);
  return path;
}

bool same_step(const Tensor* a, const Tensor* b) {
  const ViewStep& x = a->step;
  const ViewStep& y = b->step;
  return x.kind == y.kind && x.order == y.order && x.axis == y.axis && same(x.start, y.start) &&
         x.step == y.step && x.position == y.position && identical(a->sizes, b->sizes);
}

bool are_disjoint_slices(const Tensor& a, const Tensor& b) {
  const ViewStep& x = a.step;
  const ViewStep& y = b.step;
  if (x.kind != Step::Slice || y.kind != Step::Slice || x.axis != y.axis) return false;
  const auto last = [](const Tensor& t) {
    return t.step.start + (t.sizes[t.step.axis] - 1) * t.step.step;
  };
  if (last(a) < y.start || last(b) < x.start) return true;
  return x.step == y.step && floor_mod(x.start - y.start, x.step) != 0;
}

// Whether two views of one storage show the same elements in the same places, or share none.
bool are_equal_or_disjoint(const Tensor& a, const Tensor& b) {
  const std::vector<const Tensor*> left = path_from_root(a);
  const std::vector<const Tensor*> right = path_from_root(b);
  const auto [x, y] = std::ranges::mismatch(left, right, same_step);
  if (x == left.end() || y == right.end()) return x == left.end() && y == right.end();
  return are_disjoint_slices(**x, **y);
}

}  // namespace

double largest_finite(DType dtype) {
  switch (dtype) {
    case DType::F16: return 65504;
    case DType::BF16: return 0x1.FEp127;
    case DType::F32: return std::numeric_limits<float>::max();
    default: return std::numeric_limits<double>::max();
  }
}

Tensor& Builder::add_tensor(DType dtype, Layout layout) {
  const int id = tensor_count();
  readings_.emplace_back();
  return tensors_.emplace_back(Tensor{.id = id,
                                      .dtype = dtype,
                                      .sizes = std::move(layout.sizes),
                                      .strides = std::move(layout.strides),
                                      .grad_base = id});
}

Tensor& Builder::add_root(DType dtype, Layout layout, NodeId value) {
  Tensor& tensor = add_tensor(dtype, std::move(layout));
  tensor.storage = static_cast<int>(storages_.size());
  storages_.push_back({.root = &tensor, .value = value});
  return tensor;
}

const Tensor& Builder::input(int port, Grad grad) {
  const Port& memory = graph_.ports()[port];
  Tensor& tensor = add_root(memory.dtype, {memory.sizes, memory.strides}, graph_.load(port));
  tensor.grad = grad;
  has_tracked_tensors_ = has_tracked_tensors_ || grad != Grad::No;
  storages_.back().is_input = true;
  storages_.back().has_history = grad != Grad::No;
  return tensor;
}

int Builder::placeholder() { return result(constant(false, DType::Bool), DType::Bool).id; }

const Tensor& Builder::result(Value value, DType dtype) {
  return result(value, dtype, contiguous_strides(value.shape()));
}

const Tensor& Builder::result(Value value, DType dtype, Shape strides) {
  return add_root(dtype, {value.shape(), std::move(strides)}, value.cast(dtype).id());
}

const Tensor& Builder::host_result(DType dtype, Layout layout, std::string reason) {
  effects_.host_op_reason = std::move(reason);
  return result(constant(false, dtype).broadcast_to(layout.sizes), dtype,
                std::move(layout.strides));
}

const Tensor& Builder::foreign_result(DType dtype, Layout layout, Grad grad) {
  Tensor& tensor = tensors_[host_result(dtype, std::move(layout), "").id];
  tensor.grad = grad;
  effects_.needs_gradients = effects_.needs_gradients || grad != Grad::No;
  return tensor;
}

const Tensor& Builder::view(const Tensor& parent, ViewStep step, Layout layout) {
  Tensor& tensor = add_tensor(parent.dtype, std::move(layout));
  tensor.storage = parent.storage;
  tensor.parent = &parent;
  tensor.step = std::move(step);
  tensor.grad_base = parent.grad_base;
  tensor.viewed_without_grad =
      parent.viewed_without_grad || !modes_->grad_enabled() || modes_->inference_mode();
  tensor.is_one_of_several = parent.is_one_of_several;
  tensor.shares_version = parent.shares_version;
  return tensor;
}

const Tensor& Builder::detached(const Tensor& tensor, bool shares_version) {
  Tensor& alias = tensors_[view(tensor, {}, {tensor.sizes, tensor.strides}).id];
  alias.grad_base = alias.id;
  alias.viewed_without_grad = alias.is_one_of_several = false;
  alias.shares_version = tensor.shares_version && shares_version;
  return alias;
}

std::vector<Value> Builder::pick_indices(const Tensor& view) {
  std::vector<Value> indices = coordinates(graph_, view.sizes);
  indices[view.step.axis] = Value(graph_, view.step.position).along(view.step.axis, view.rank());
  return indices;
}

Value Builder::read(const Tensor& tensor) {
  if (has_tracked_tensors_) note_read(tensor);
  return blocks_gradient(tensor) ? detach(elements(tensor)) : elements(tensor);
}

Value Builder::elements(const Tensor& tensor) {
  const NodeId source = storages_[tensor.storage].value;
  if (tensor.parent == nullptr) return {graph_, source};
  Reading& reading = readings_[tensor.id];
  if (reading.source == source && reading.epoch == epoch_) return {graph_, reading.value};

  const ViewStep& step = tensor.step;
  const Value parent = elements(*tensor.parent);
  Value value = parent;
  switch (step.kind) {
    case Step::Reshape: value = value.reshape(tensor.sizes); break;
    case Step::Permute: value = value.permute(step.order); break;
    case Step::Expand: value = value.broadcast_to(tensor.sizes); break;
    case Step::Slice:
      value = value.slice(step.axis, step.start, tensor.sizes[step.axis], step.step);
      break;
    case Step::Pick: value = value.gather(pick_indices(tensor)).reshape(tensor.sizes); break;
  }
  reading = {source, derive_view(tensor, parent.id(), value.id()), epoch_};
  return {graph_, reading.value};
}

Value Builder::read_floating(const Tensor& tensor) {
  require(is_floating(tensor.dtype), "it needs a floating-point tensor");
  return read(tensor).widen();
}

void Builder::write(const Tensor& tensor, Value value) {
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    require(tensor.strides[axis] != 0 || tensor.sizes[axis] <= 1,
            "several elements of the written tensor share memory");
  }
  value = value.cast(tensor.dtype).broadcast_to(tensor.sizes);
  Storage& storage = storages_[tensor.storage];
  bool repeats_elements = storage.is_input && may_overlap_itself(*storage.root);
  for (const Tensor* view = &tensor; view->parent != nullptr; view = view->parent) {
    const Tensor& parent = *view->parent;
    const ViewStep& step = view->step;
    switch (step.kind) {
      case Step::Reshape: value = value.reshape(parent.sizes); break;
      case Step::Permute: {
        std::vector<int> inverse(step.order.size());
        for (int axis = 0; axis < view->rank(); ++axis) inverse[step.order[axis]] = axis;
        value = value.permute(std::move(inverse));
        break;
      }
      case Step::Expand:
        repeats_elements = true;
        value = read(parent);
        break;
      case Step::Slice:
        value = read(parent).with_slice(value, step.axis, step.start, step.step);
        break;
      case Step::Pick:
        repeats_elements = repeats_elements || !same(view->sizes[step.axis], 1);
        value = read(parent).scatter(pick_indices(*view), value);
        break;
    }
  }
  if (repeats_elements)
    effects_.host_graph_reason = "it writes to memory that an expanded tensor repeats";

  if (storage.cached_by_autocast) {
    effects_.host_graph_reason = "it writes to a weight of which autocast keeps a copy";
  }

  if (storage.is_saved) leave_to_autograd("it writes to a tensor that autograd has saved");

  effects_.writes.emplace_back(tensor.storage, storage);
  storage.value = value.id();
  storage.written = true;
  storage.version_changed = storage.version_changed || tensor.shares_version;
}

void Builder::allow_for_overlap(const Tensor& target, const Arg& source) {
  source.for_each_tensor([&](const Tensor& other) {
    if (other.storage != target.storage || are_equal_or_disjoint(target, other)) return;
    // Eager raises or gives what the order of its loop happens to give.
    effects_.host_graph_reason = "an op reads memory that it also writes";
    effects_.fallible = true;
  });
}

void Builder::check(Value condition) {
  graph_.check(condition.id());
  effects_.fallible = true;
}

Value Builder::scalar(const Arg& number, DType dtype) {
  if (number.kind == Arg::Kind::Float) return constant(number.real, dtype);
  return constant(number.integer, dtype);
}

Value Builder::checked_scalar(const Arg& number, DType dtype) {
  constexpr const char* overflow = "the scalar does not fit the tensor's dtype";
  const bool is_real = number.kind == Arg::Kind::Float;
  if (is_integer(dtype)) {
    const int bits = 8 * byte_size(dtype);
    const int64_t highest = dtype == DType::U8 ? 255 : INT64_MAX >> (64 - bits);
    if (is_real) {
      const double value = specialize(number);
      const double lowest = dtype == DType::U8 ? 0 : -std::ldexp(1, bits - 1);
      require(value >= lowest && value <= static_cast<double>(highest) && value < 0x1p63, overflow);
      return constant(Sym(static_cast<int64_t>(value)), dtype);
    }
    const int64_t lowest = dtype == DType::U8 ? -highest : -highest - 1;
    require(bits == 64 || (number.integer >= lowest && number.integer <= highest), overflow);
  } else if (is_floating(dtype) && is_real) {
    const double largest = largest_finite(dtype);
    if (!number.real.is_constant()) {
      real_limits_.push_back({number.real, largest});
    } else {
      require(!std::isfinite(number.real.hint) || std::abs(number.real.hint) <= largest, overflow);
    }
  } else if (dtype == DType::F16) {
    require(number.integer >= -65504 && number.integer <= 65504, overflow);
  }
  return scalar(number, dtype);
}

Value Builder::operand(const Arg& arg, DType dtype) {
  return arg.is_tensor() ? read(arg).cast(dtype) : scalar(arg, dtype);
}

double Builder::specialize(const Arg& number) const {
  if (number.kind == Arg::Kind::Float) return symbols_->specialize(number.real);
  return static_cast<double>(number.integer.specialize());
}

Sym Builder::fresh_seed() {
  effects_.random = true;
  return seeds_.emplace_back(symbols_->new_late_integer());
}

void Builder::begin_op() {
  effects_ = {};
  mark_ = graph_.mark();
  tensors_before_ = tensor_count();
  storages_before_ = storages_.size();
  limits_before_ = real_limits_.size();
  seeds_before_ = seeds_.size();
  derivations_before_ = derivations_.size();
}

void Builder::forget_lowering() {
  for (const auto& [index, before] : std::views::reverse(effects_.writes)) {
    storages_[index].value = before.value;
  }
  graph_.rewind(mark_);
  for (Storage& storage : storages_ | std::views::drop(storages_before_))
    storage.value = constant(false, storage.root->dtype).broadcast_to(storage.root->sizes).id();
  seeds_.resize(seeds_before_);
  derivations_.resize(derivations_before_);
  ++epoch_;
}

void Builder::abandon_op() {
  forget_lowering();
  graph_.rewind(mark_);
  for (const auto& [index, before] : std::views::reverse(effects_.writes))
    storages_[index] = before;
  for (const auto& [id, before] : std::views::reverse(effects_.tracked_writes))
    tensors_[id].grad = before;
  tensors_.resize(tensors_before_);
  readings_.resize(tensors_before_);
  storages_.resize(storages_before_);
  real_limits_.resize(limits_before_);
  effects_ = {};
}

}  // namespace vkc::ops
