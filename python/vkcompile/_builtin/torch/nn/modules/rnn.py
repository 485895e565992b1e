"""Recurrent layers and their cells."""

from typing import Any

import torch
from torch import Tensor

from ..._subset import unsupported
from .. import functional as F
from .linear import fill_by_fan_in
from .module import Module
from .utils import blank, unusual

_GATE_COUNTS = {"RNN_TANH": 1, "RNN_RELU": 1, "GRU": 3, "LSTM": 4}
_STEPS_PER_OP = 32


def _mode_for(nonlinearity: str) -> str:
    if nonlinearity not in ("tanh", "relu"):
        raise ValueError(f"nonlinearity must be 'tanh' or 'relu', not {nonlinearity!r}")
    return f"RNN_{nonlinearity.upper()}"


class _Recurrent(Module):
    mode: str

    def _add_weights(self, suffix: str, width: int, device: Any, dtype: Any) -> list[str]:
        rows = _GATE_COUNTS[self.mode] * self.hidden_size
        shapes: Any = {"weight_ih": (rows, width), "weight_hh": (rows, self.hidden_size)}
        shapes |= {"bias_ih": (rows,), "bias_hh": (rows,)} if self.bias else {}
        for name, shape in shapes.items():
            self.register_parameter(name + suffix, blank(shape, device, dtype))
        return [name + suffix for name in shapes]

    def reset_parameters(self) -> None:
        fill_by_fan_in(self.hidden_size, *self.parameters())

    def _each_state(self, change: Any, state: Any) -> Any:
        return (change(state[0]), change(state[1])) if self.mode == "LSTM" else change(state)

    def _first_state(self, input: Tensor, given: Any, shape: Any, is_batched: bool) -> Any:
        """`shape` has its batch size second to last."""

        def checked(state: Tensor) -> Tensor:
            batched = state if is_batched else state.unsqueeze(-2)
            if batched.shape != shape:
                raise RuntimeError(f"expected a hidden state of size {shape}, got {batched.shape}")
            return batched

        if input.shape[-1] != self.input_size:
            raise RuntimeError(f"the input has width {input.shape[-1]}, not {self.input_size}")
        if given is not None:
            return self._each_state(checked, given)
        zeros = input.new_zeros(shape)
        return (zeros, zeros) if self.mode == "LSTM" else zeros

    def _run(self, suffix: str, input: Tensor, hx: Any, weights: list[Any], *options: Any) -> Any:
        """The ops take neither half precision nor autocast, so those cases run in float32."""
        op, dtype = getattr(torch, self.mode.lower() + suffix), weights[0].dtype
        is_narrow = dtype.itemsize < 4 and input.dtype is dtype
        if not is_narrow and not torch.is_autocast_enabled("cpu"):
            return op(input, hx, *(weights if suffix else [weights]), *options)
        wide = torch.promote_types(dtype, torch.float32)
        hx = self._each_state(lambda state: state.to(wide), hx)
        weights = [None if weight is None else weight.to(wide) for weight in weights]
        with torch.autocast("cpu", enabled=False):
            result = self._run(suffix, input.to(wide), hx, weights, *options)
        return tuple(x.to(dtype) for x in result) if type(result) is tuple else result.to(dtype)

    def _is_batched(self, input: Tensor, rank: int) -> bool:
        if input.dim() not in (rank - 1, rank):
            raise ValueError(f"expected {rank - 1}D or {rank}D input (got {input.dim()}D input)")
        return input.dim() == rank


class RNNBase(_Recurrent):
    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        proj_size: int = 0,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        if proj_size:
            raise unsupported(f"torch.nn.{type(self).__name__} with proj_size")
        if hidden_size <= 0 or num_layers <= 0 or not 0 <= dropout <= 1:
            raise ValueError("hidden_size and num_layers must be positive, and dropout from 0 to 1")
        self.input_size, self.hidden_size, self.num_layers = input_size, hidden_size, num_layers
        self.bias, self.batch_first, self.dropout = bias, batch_first, float(dropout)
        self.bidirectional, self.proj_size = bidirectional, proj_size
        self._weight_names: list[list[str]] = []
        directions = ("", "_reverse") if bidirectional else ("",)
        for layer in range(num_layers):
            width = hidden_size * len(directions) if layer else input_size
            for suffix in directions:
                self._weight_names.append(
                    self._add_weights(f"_l{layer}{suffix}", width, device, dtype)
                )
        self.reset_parameters()

    @property
    def all_weights(self) -> list[list[Tensor]]:
        return [[getattr(self, name) for name in names] for names in self._weight_names]

    def flatten_parameters(self) -> None:
        """Only cuDNN wants the weights in one buffer."""

    def _sweep(self, index: int, sequence: Tensor, first: Any) -> tuple[Tensor, list[Tensor]]:
        """One layer in one direction. The op unrolls its steps, so it gets a few at a time."""
        weights, outputs = [getattr(self, name) for name in self._weight_names[index]], []
        states = [each[index : index + 1] for each in first]
        is_reversed = self.bidirectional and index % 2
        for part in (sequence.flip(0) if is_reversed else sequence).split(_STEPS_PER_OP):
            hx = states if self.mode == "LSTM" else states[0]
            output, *states = self._run(
                "", part, hx, weights, self.bias, 1, 0.0, False, False, False
            )
            outputs.append(output)
        return torch.cat(outputs).flip(0) if is_reversed else torch.cat(outputs), states

    def forward(self, input: Tensor, hx: Any = None) -> tuple[Tensor, Any]:
        is_batched, directions = self._is_batched(input, 3), 1 + self.bidirectional
        is_transposed = is_batched and self.batch_first
        x = input.transpose(0, 1) if is_transposed else input if is_batched else input.unsqueeze(1)
        shape = self.num_layers * directions, x.shape[1], self.hidden_size
        first, lasts = self._first_state(x, hx, shape, is_batched), []
        first = first if self.mode == "LSTM" else [first]
        for start in range(0, shape[0], directions):
            x = F.dropout(x, self.dropout, self.training) if start else x
            sweeps = [self._sweep(start + way, x, first) for way in range(directions)]
            x = torch.cat([output for output, _ in sweeps], 2)
            lasts += [states for _, states in sweeps]
        last = [torch.cat(parts) for parts in zip(*lasts, strict=True)]
        if not is_batched:
            x, last = x.squeeze(1), [each.squeeze(1) for each in last]
        x = x.transpose(0, 1) if is_transposed else x
        return x, tuple(last) if self.mode == "LSTM" else last[0]

    def extra_repr(self) -> str:
        return f"{self.input_size}, {self.hidden_size}" + unusual(
            self, num_layers=1, bias=True, batch_first=False, dropout=0, bidirectional=False
        )


class RNN(RNNBase):
    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        nonlinearity: str = "tanh",
        *args: Any,
        **kwargs: Any,
    ) -> None:
        self.nonlinearity, self.mode = nonlinearity, _mode_for(nonlinearity)
        super().__init__(input_size, hidden_size, num_layers, *args, **kwargs)


class GRU(RNNBase):
    mode = "GRU"


class LSTM(RNNBase):
    mode = "LSTM"


class RNNCellBase(_Recurrent):
    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        self.input_size, self.hidden_size, self.bias = input_size, hidden_size, bias
        self._add_weights("", input_size, device, dtype)
        for name in () if bias else ("bias_ih", "bias_hh"):
            self.register_parameter(name, None)
        self.reset_parameters()

    def forward(self, input: Tensor, hx: Any = None) -> Any:
        is_batched = self._is_batched(input, 2)
        input = input if is_batched else input.unsqueeze(0)
        state = self._first_state(input, hx, (input.shape[0], self.hidden_size), is_batched)
        weights = [self.weight_ih, self.weight_hh, self.bias_ih, self.bias_hh]
        state = self._run("_cell", input, state, weights)
        return state if is_batched else self._each_state(lambda each: each.squeeze(0), state)

    def extra_repr(self) -> str:
        return f"{self.input_size}, {self.hidden_size}" + unusual(self, bias=True)


class RNNCell(RNNCellBase):
    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        nonlinearity: str = "tanh",
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        self.nonlinearity, self.mode = nonlinearity, _mode_for(nonlinearity)
        super().__init__(input_size, hidden_size, bias, device, dtype)

    def extra_repr(self) -> str:
        return super().extra_repr() + unusual(self, nonlinearity="tanh")


class GRUCell(RNNCellBase):
    mode = "GRU"


class LSTMCell(RNNCellBase):
    mode = "LSTM"
