"""Products, lookups and distances."""

from typing import Any

import torch
from torch import Tensor

from ._spatial import each_axis

_native: Any = torch._C._nn

linear, bilinear, one_hot = _native.linear, torch.bilinear, _native.one_hot
conv_transpose1d = torch.conv_transpose1d
conv_transpose2d = torch.conv_transpose2d
conv_transpose3d = torch.conv_transpose3d
scaled_dot_product_attention = _native.scaled_dot_product_attention
cosine_similarity, pairwise_distance = torch.cosine_similarity, torch.pairwise_distance


def _convolution(native: Any) -> Any:
    def conv(
        input: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
    ) -> Any:
        if padding == "same" and set(each_axis(stride, 1)) == {1}:
            steps = each_axis(dilation, 1) * (weight.dim() - 2)
            totals = [(size - 1) * steps[axis] for axis, size in enumerate(weight.shape[2:])]
            padding = [total // 2 for total in totals]
            if any(total % 2 for total in totals):  # the op pads both sides alike
                input = _native.pad(input, [n for total in totals[::-1] for n in (0, total % 2)])
        return native(input, weight, bias, stride, padding, dilation, groups)

    return conv


conv1d, conv2d, conv3d = map(_convolution, (torch.conv1d, torch.conv2d, torch.conv3d))


def padding_row(padding_idx: int | None, row_count: int) -> int | None:
    if padding_idx is not None and not -row_count <= padding_idx < row_count:
        raise AssertionError(f"padding_idx {padding_idx} is not among {row_count} embeddings")
    return None if padding_idx is None else padding_idx % row_count


def embedding(
    input: Tensor,
    weight: Tensor,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Tensor:
    row = padding_row(padding_idx, weight.shape[0])
    if max_norm is not None:
        table, used = weight.detach(), input.flatten()
        table[used] = table[used].renorm(norm_type, 0, max_norm)
    return torch.embedding(weight, input, -1 if row is None else row, scale_grad_by_freq, sparse)
