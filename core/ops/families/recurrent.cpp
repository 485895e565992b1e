// Recurrent cells, and layers of them unrolled over time.

#include "core/ops/families.h"
#include "core/ops/formulas.h"

namespace vkc::ops {
namespace {

enum class Cell : uint8_t { Tanh, Relu, Gru, Lstm };

// A longer sequence would make a graph that takes more time to compile than it saves.
constexpr int64_t most_steps = 128;

// The hidden state, and for an LSTM the memory.
using State = std::vector<Value>;

struct Weights {
  Arg of_input, of_hidden, input_bias, hidden_bias;
};

Value projected(Builder& b, Value x, const Tensor& weight, const Arg& bias, Sym outputs) {
  require(equal_sizes(weight.sizes, {outputs, x.size(1)}) &&
              (!bias.given() || equal_sizes(bias.tensor().sizes, {outputs})),
          "a weight or bias has the wrong shape");
  const Value product = matmul(x, b.read_floating(weight).transpose_last());
  return bias.given() ? product + b.read_floating(bias) : product;
}

Sym gate_width(Cell cell, Sym hidden) {
  return hidden * (cell == Cell::Lstm ? 4 : cell == Cell::Gru ? 3 : 1);
}

State step(Builder& b, Cell cell, const Weights& weights, Value from_input, const State& state) {
  const Value hidden = state[0];
  const Sym width = hidden.size(1);
  const Value from_hidden =
      projected(b, hidden, weights.of_hidden, weights.hidden_bias, gate_width(cell, width));
  const auto part = [&](Value gates, int which) { return gates.slice(1, width * which, width); };
  const auto gate = [&](int which) { return part(from_input, which) + part(from_hidden, which); };
  if (cell == Cell::Lstm) {
    const Value memory = sigmoid(gate(1)) * state[1] + sigmoid(gate(0)) * tanh(gate(2));
    return {sigmoid(gate(3)) * tanh(memory), memory};
  }
  if (cell != Cell::Gru) return {cell == Cell::Tanh ? tanh(gate(0)) : relu(gate(0))};
  const Value fresh = tanh(part(from_input, 2) + sigmoid(gate(0)) * part(from_hidden, 2));
  return {(hidden - fresh) * sigmoid(gate(1)) + fresh};
}

// Arguments, here and below: the input, then one state tensor or a list of two.
State initial_state(Builder& b, Args a, Cell cell, int rank) {
  const DType dtype = a[0].tensor().dtype;
  Arg(Arg::Kind::Tuple, a).for_each_tensor([&](const Tensor& x) {
    cover_only(x.dtype == dtype && byte_size(dtype) > 2 && !is_empty(x.sizes) &&
                   !b.modes().autocast_type(),
               "it has no kernel for mixed or half precision, or for empty tensors");
  });
  State state;
  a[1].for_each_tensor([&](const Tensor& x) { state.push_back(b.read_floating(x)); });
  require(state.size() == (cell == Cell::Lstm ? 2 : 1) && a[0].tensor().rank() == rank &&
              state[0].rank() == rank,
          "the input or state is malformed");
  cover_only(equal_sizes(state.front().shape(), state.back().shape()),
             "it has no kernel for projections");
  return state;
}

Arg one_step(Builder& b, Args a, Cell cell) {
  const Tensor& x = a[0];
  const State state = initial_state(b, a, cell, 2);
  require(state[0].size(0) == x.sizes[0], "the batch sizes differ");
  const Value from_input =
      projected(b, b.read_floating(x), a[2], a[4], gate_width(cell, state[0].size(1)));
  Arg results(Arg::Kind::Tuple);
  for (const Value& value : step(b, cell, {a[2], a[3], a[4], a[5]}, from_input, state))
    results.items.emplace_back(b.result(value, x.dtype));
  return cell == Cell::Lstm ? results : results.items[0];
}

// Runs over `x`, of [time, batch, features]. Gives every hidden state, and leaves the last in
// `state`.
Value sweep(Builder& b, Cell cell, const Weights& weights, Value x, State& state, bool backwards) {
  const int64_t steps = x.size(0).specialize();
  const Sym batch = x.size(1);
  const Sym width = state[0].size(1);
  const Value inputs = projected(b, x.reshape({batch * steps, x.size(2)}), weights.of_input,
                                 weights.input_bias, gate_width(cell, width));
  std::vector<Value> outputs(steps, state[0]);
  for (int64_t i = 0; i < steps; ++i) {
    const int64_t time = backwards ? steps - 1 - i : i;
    state = step(b, cell, weights, inputs.slice(0, batch * time, batch), state);
    outputs[time] = state[0];
  }
  return concat(outputs, 0).reshape({steps, batch, width});
}

Arg all_steps(Builder& b, Args a, Cell cell) {
  const Tensor& input = a[0];
  const State initial = initial_state(b, a, cell, 3);
  const bool batch_first = a[8].flag();
  const int64_t directions = a[7].flag() ? 2 : 1;
  const int64_t sweeps = a[4].integer.specialize() * directions;
  const int64_t per_sweep = a[3].flag() ? 4 : 2;
  cover_only(std::ssize(a[2].items) == sweeps * per_sweep, "it has no kernel for projections");
  cover_only(!a[6].flag() || b.specialize(a[5]) == 0 || sweeps == directions,
             "it draws from PyTorch's random generator");
  Value x = b.read_floating(input);
  if (batch_first) x = x.permute({1, 0, 2});
  cover_only(x.size(0).is_constant() && x.size(0) <= most_steps,
             "its sequence is long or changes in length");
  require(initial[0].size(0) == sweeps && initial[0].size(1) == x.size(1),
          "the state does not fit the input");

  std::vector<std::vector<Value>> finals(initial.size());
  std::vector<Value> halves;
  for (int64_t i = 0; i < sweeps; ++i) {
    const auto own = a[2].items.begin() + i * per_sweep;
    const Weights weights{own[0], own[1], a[3].flag() ? own[2] : Arg(),
                          a[3].flag() ? own[3] : Arg()};
    State state;
    for (const Value& all : initial)
      state.push_back(all.slice(0, i, 1).reshape({all.size(1), all.size(2)}));
    halves.push_back(sweep(b, cell, weights, x, state, i % directions == 1));
    for (size_t k = 0; k < state.size(); ++k) finals[k].push_back(state[k]);
    if (std::ssize(halves) == directions) x = concat(std::exchange(halves, {}), 2);
  }
  const Arg output = b.result(x, input.dtype);
  Arg results(Arg::Kind::Tuple,
              {batch_first ? call(b, "transpose", {output, Sym(0), Sym(1)}) : output});
  for (const std::vector<Value>& parts : finals)
    results.items.emplace_back(b.result(concat(parts, 0).reshape(initial[0].shape()), input.dtype));
  return results;
}

}  // namespace

void add_recurrent(OpTable& table) {
  const auto add = [&](const std::string& name, Cell cell) {
    const std::string start =
        cell == Cell::Lstm ? "(Tensor input, Tensor[] hx, " : "(Tensor input, Tensor hx, ";
    table.add(
        name + "_cell" + start + "Tensor w_ih, Tensor w_hh, Tensor? b_ih=None, Tensor? b_hh=None)",
        [cell](Builder& b, Args a) { return one_step(b, a, cell); });
    table.add(name + start +
                  "Tensor[] params, bool has_biases, int num_layers, float dropout, bool train, "
                  "bool bidirectional, bool batch_first)",
              [cell](Builder& b, Args a) { return all_steps(b, a, cell); });
  };
  add("rnn_tanh", Cell::Tanh);
  add("rnn_relu", Cell::Relu);
  add("gru", Cell::Gru);
  add("lstm", Cell::Lstm);
}

}  // namespace vkc::ops
