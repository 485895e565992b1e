"""States the ops of PyTorch's dispatcher in terms of the op table, which has its Python names.

A rewrite takes the device and the op's arguments. It gives NotImplemented, before it has changed
anything, for a form that it leaves to the host.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._decomp import decomposition_table

from vkcompile import _engine
from vkcompile import _resident_memory as memory
from vkcompile._engine import Device

type Rewrite = Callable[..., Any]

_core: Any = torch._C
_HOMES = (_core._VariableFunctions, _core._nn, _core._linalg, _core._special, _core.TensorBase)
_REWRITES: dict[str, Rewrite] = {}

# PyTorch has these written in simpler ops, each of which comes back through the dispatcher.
_DECOMPOSED = {
    "_log_softmax_backward_data",
    "_softmax_backward_data",
    "elu_backward",
    "embedding_dense_backward",
    "gelu_backward",
    "hardtanh_backward",
    "leaky_relu_backward",
    "mse_loss_backward",
    "native_dropout_backward",
    "native_layer_norm_backward",
    "nll_loss_backward",
    "sigmoid_backward",
    "silu_backward",
    "tanh_backward",
    "threshold_backward",
    "unfold_backward",
}


@functools.cache
def _callee(name: str) -> Any:
    return next((getattr(home, name) for home in _HOMES if hasattr(home, name)), None)


def _run(device: Device, name: str, /, *args: Any, **kwargs: Any) -> Any:
    return _engine.run_op(device, _callee(name), args, kwargs)


@functools.cache
def find(op: Any) -> Rewrite | None:
    name, parameters = op._opname, op._schema.arguments
    outs = [parameter.name for parameter in parameters if parameter.is_out]
    if not outs and name in _REWRITES:
        return _REWRITES[name]
    if not outs and name in _DECOMPOSED:
        return lambda device, *args, **kwargs: decomposition_table[op](*args, **kwargs)
    callee = _callee(name)
    if callee is None or not _engine.has_op(name) or outs not in ([], ["out"]):
        return None
    # Python's signatures take some of the optional arguments by keyword only.
    names = [parameter.name for parameter in parameters]
    required = sum(not (each.kwarg_only or each.has_default_value()) for each in parameters)

    def by_name(device: Device, /, *args: Any, **kwargs: Any) -> Any:
        kwargs.update(zip(names[required:], args[required:], strict=False))
        return _engine.run_op(device, callee, args[:required], kwargs)

    return by_name


def _rewrites(*names: str) -> Callable[[Rewrite], Rewrite]:
    def register(rewrite: Rewrite) -> Rewrite:
        _REWRITES.update(dict.fromkeys(names, rewrite))
        return rewrite

    return register


@_rewrites("_to_copy")
def _convert(
    target: Device,
    x: Tensor,
    *,
    dtype: torch.dtype | None = None,
    layout: torch.layout | None = None,
    device: torch.device | None = None,
    pin_memory: bool | None = None,
    non_blocking: bool = False,
    memory_format: torch.memory_format | None = None,
) -> Any:
    if layout not in (None, torch.strided) or pin_memory or (device and device.type != "cpu"):
        return NotImplemented
    return _run(target, "to", x, dtype or x.dtype, copy=True, memory_format=memory_format)


def _register_softmax(name: str) -> None:
    @_rewrites(f"_{name}")
    def rewrite(device: Device, x: Tensor, dim: int, half_to_float: bool) -> Any:
        return NotImplemented if half_to_float else _run(device, name, x, dim)


_register_softmax("softmax")
_register_softmax("log_softmax")


@_rewrites("_safe_softmax")
def _softmax_or_zeros(device: Device, x: Tensor, dim: int, dtype: Any = None) -> Any:
    weights = _run(device, "softmax", x, dim, dtype=dtype)
    if weights is NotImplemented:
        return weights
    return weights.masked_fill_(x.isneginf().all(dim, keepdim=True), 0)


@_rewrites("_adaptive_avg_pool2d")
def _adaptive_average(device: Device, x: Tensor, sizes: Sequence[int]) -> Any:
    return _run(device, "adaptive_avg_pool2d", x, sizes)


@_rewrites("native_batch_norm")
def _batch_norm(device: Device, x: Tensor, *others: Any) -> Any:
    weight, bias, mean, variance, training, momentum, eps = others
    if training or mean is None:
        return NotImplemented
    result = _run(
        device, "batch_norm", x, weight, bias, mean, variance, False, momentum, eps, False
    )
    # Only training has batch statistics to keep.
    return result if result is NotImplemented else (result, mean.new_empty(0), mean.new_empty(0))


def _subscript(indices: Sequence[Tensor | None]) -> tuple[Any, ...] | None:
    # In a subscript, an index with no axes would make a view.
    if not indices or any(index is not None and index.dim() == 0 for index in indices):
        return None
    return tuple(slice(None) if index is None else index for index in indices)


@_rewrites("index")
def _index(device: Device, x: Tensor, indices: Sequence[Tensor | None]) -> Any:
    subscript = _subscript(indices)
    return NotImplemented if subscript is None else _run(device, "__getitem__", x, subscript)


@_rewrites("index_put_", "_index_put_impl_")
def _put(
    device: Device,
    x: Tensor,
    indices: Sequence[Tensor | None],
    values: Tensor,
    accumulate: bool = False,
    unsafe: bool = False,
) -> Any:
    subscript = _subscript(indices)
    if subscript is None or values.dtype != x.dtype:
        return NotImplemented
    if not accumulate:
        done = _run(device, "__setitem__", x, subscript, values)
    elif (first := next(at for at, index in enumerate(indices) if index is not None)) == 0:
        done = _run(device, "index_put_", x, tuple(indices), values, True)
    elif len(indices) == first + 1 and (index := subscript[first]).dtype is not torch.bool:
        # The backward of `x[:, index]`, with the indexed axis brought to the front.
        shape = (*x.shape[:first], *index.shape, *x.shape[first + 1 :])
        axes = list(range(index.dim()))
        moved = values.expand(shape).movedim([first + axis for axis in axes], axes)
        done = _run(device, "index_put_", x.movedim(first, 0), (index,), moved, True)
    else:
        return NotImplemented
    return done if done is NotImplemented else x


@_rewrites("index_put", "_unsafe_index_put")
def _put_in_copy(device: Device, x: Tensor, *args: Any) -> Any:
    copy = x.clone() if memory.is_resident(x) else memory.to_device(device, x)
    return _put(device, copy, *args)


def _register_view_backward(view: str) -> None:
    @_rewrites(f"{view}_backward")
    def rewrite(device: Device, grad: Tensor, sizes: Sequence[int], *how: int) -> Tensor:
        whole = grad.new_zeros(sizes)
        getattr(torch.ops.aten, view)(whole, *how).copy_(grad)
        return whole


for _view in ("select", "slice", "diagonal"):
    _register_view_backward(_view)


@_rewrites("nll_loss_forward")
def _nll_loss(
    device: Device, x: Tensor, target: Tensor, weight: Tensor | None, reduction: int, ignored: int
) -> Any:
    loss = _run(device, "nll_loss_nd", x, target, weight, reduction, ignored)
    if loss is NotImplemented:
        return loss
    # The total weight of the targets, which backward divides by.
    counts = (target != ignored).to(x.dtype)
    if weight is not None:
        counts = counts * weight.take(target.masked_fill(target == ignored, 0))
    return loss, counts.sum() if loss.dim() == 0 else loss.new_zeros(())


@_rewrites("convolution")
def _convolution(
    device: Device,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    transposed: bool,
    output_padding: Sequence[int],
    groups: int,
) -> Any:
    if transposed or weight.dim() not in (3, 4, 5) or x.dim() != weight.dim():
        return NotImplemented
    name = f"conv{weight.dim() - 2}d"
    return _run(device, name, x, weight, bias, stride, padding, dilation, groups)


@_rewrites("native_layer_norm")
def _layer_norm(
    device: Device, x: Tensor, shape: Sequence[int], weight: Any, bias: Any, eps: float
) -> Any:
    if x.dtype not in (torch.float32, torch.float64) or x.numel() == 0:
        return NotImplemented
    result = _run(device, "layer_norm", x, shape, weight, bias, eps)
    if result is NotImplemented:
        return result
    axes, x = list(range(-len(shape), 0)), x.contiguous()
    variance = x.var(axes, correction=0, keepdim=True)
    return result, x.mean(axes, keepdim=True), (variance + eps).rsqrt()


@_rewrites("_scaled_dot_product_flash_attention_for_cpu")
def _attention(
    device: Device,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    **options: Any,
) -> Any:
    groups = query.size(1) // max(key.size(1), 1)
    options.update(dropout_p=dropout_p, is_causal=is_causal, enable_gqa=groups > 1)
    result = _run(device, "scaled_dot_product_attention", query, key, value, **options)
    if result is NotImplemented or dropout_p != 0:
        return NotImplemented
    # The second result is each row's log-sum-exp, or 0 if all of the row is masked.
    dtype = torch.promote_types(query.dtype, torch.float32)
    keys = key.to(dtype).unsqueeze(2).mT
    scores = (query.to(dtype).unflatten(1, (-1, groups)) @ keys).flatten(1, 2)
    scores *= query.size(-1) ** -0.5 if options.get("scale") is None else options["scale"]
    if is_causal:
        scores += scores.new_full(scores.shape[-2:], -math.inf).triu(1)
    if options.get("attn_mask") is not None:
        scores += options["attn_mask"]
    sums = scores.transpose(1, 2).logsumexp(-1).nan_to_num(math.nan, math.inf, 0)
    return result, sums.contiguous().transpose(1, 2)


def _fused_adam(
    decouples_decay: bool,
    device: Device,
    *lists: Sequence[Tensor],
    lr: Any,
    beta1: float,
    beta2: float,
    weight_decay: float,
    eps: float,
    amsgrad: bool,
    maximize: bool,
    grad_scale: Tensor | None = None,
    found_inf: Tensor | None = None,
) -> Any:
    weights, grads, means, squares, peaks, steps = lists
    is_narrow = any(weight.element_size() < 4 for weight in weights)
    if is_narrow or grad_scale is not None or found_inf is not None:
        return NotImplemented
    for at, weight in enumerate(weights):
        grad, step = -grads[at] if maximize else grads[at], steps[at].item()
        if weight_decay != 0 and decouples_decay:
            weight.mul_(1 - float(lr) * weight_decay)
        elif weight_decay != 0:
            grad = grad.add(weight, alpha=weight_decay)
        means[at].lerp_(grad, 1 - beta1)
        square = squares[at].mul_(beta2).addcmul_(grad, grad, value=1 - beta2)
        if amsgrad:
            square = torch.maximum(peaks[at], square, out=peaks[at])
        spread = square.sqrt().div_(math.sqrt(1 - beta2**step)).add_(eps)
        weight.addcdiv_(means[at], spread, value=-float(lr) / (1 - beta1**step))
    return None


_rewrites("_fused_adam_")(functools.partial(_fused_adam, False))
_rewrites("_fused_adamw_")(functools.partial(_fused_adam, True))
