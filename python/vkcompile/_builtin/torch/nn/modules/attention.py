"""Multi-head attention."""

import math
from typing import Any

import torch
from torch import Tensor

from .. import functional as F
from .. import init
from .linear import NonDynamicallyQuantizableLinear
from .module import Module
from .utils import blank


def _additive(mask: Tensor, dtype: torch.dtype) -> Tensor:
    """A bool mask hides the places where it is true."""
    if mask.dtype is torch.bool:
        return torch.zeros_like(mask, dtype=dtype).masked_fill(mask, -math.inf)
    if not mask.is_floating_point():
        raise AssertionError(f"a mask must be bool or floating-point, not {mask.dtype}")
    return mask


class MultiheadAttention(Module):
    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        add_bias_kv: bool = False,
        add_zero_attn: bool = False,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = False,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        if embed_dim <= 0 or num_heads <= 0:
            raise ValueError(
                f"embed_dim ({embed_dim}) and num_heads ({num_heads}) must be positive"
            )
        if embed_dim % num_heads:
            raise AssertionError(f"{num_heads} heads do not divide an embed_dim of {embed_dim}")
        self.embed_dim, self.num_heads, self.head_dim = embed_dim, num_heads, embed_dim // num_heads
        self.kdim, self.vdim = kdim or embed_dim, vdim or embed_dim
        self.dropout, self.add_zero_attn, self.batch_first = dropout, add_zero_attn, batch_first
        packed = self.kdim == self.vdim == embed_dim
        for name, shape, wanted in [
            ("in_proj_weight", (3 * embed_dim, embed_dim), packed),
            ("q_proj_weight", (embed_dim, embed_dim), not packed),
            ("k_proj_weight", (embed_dim, self.kdim), not packed),
            ("v_proj_weight", (embed_dim, self.vdim), not packed),
            ("in_proj_bias", (3 * embed_dim,), bias),
            ("bias_k", (1, 1, embed_dim), add_bias_kv),
            ("bias_v", (1, 1, embed_dim), add_bias_kv),
        ]:
            self.register_parameter(name, blank(shape, device, dtype, wanted))
        self.out_proj = NonDynamicallyQuantizableLinear(embed_dim, embed_dim, bias, device, dtype)
        self._reset_parameters()

    def _reset_parameters(self) -> None:
        fillers: dict[int, Any] = {1: init.zeros_, 2: init.xavier_uniform_, 3: init.xavier_normal_}
        for parameter in self.parameters(recurse=False):
            fillers[parameter.dim()](parameter)
        if self.out_proj.bias is not None:
            init.zeros_(self.out_proj.bias)

    def _project(self, query: Tensor, key: Tensor, value: Tensor) -> Any:
        packed, bias = self.in_proj_weight, self.in_proj_bias
        if packed is not None and query is key and key is value:
            return F.linear(query, packed, bias).chunk(3, -1)
        separate = self.q_proj_weight, self.k_proj_weight, self.v_proj_weight
        weights = separate if packed is None else packed.chunk(3)
        biases = (None,) * 3 if bias is None else bias.chunk(3)
        return [F.linear(x, weights[i], biases[i]) for i, x in enumerate((query, key, value))]

    def _mask(self, q: Tensor, keys: int, attn_mask: Any, padding_mask: Any) -> Any:
        """Both masks as one, to add to scores of shape (batch, head, query, key)."""
        batch, queries, mask = q.shape[0], q.shape[1], None
        if attn_mask is not None:
            shapes = (queries, keys), (batch * self.num_heads, queries, keys)
            if attn_mask.shape not in shapes:
                raise RuntimeError(f"attn_mask has {attn_mask.shape}, not one of {shapes}")
            mask = _additive(attn_mask, q.dtype)
            mask = mask.unflatten(0, (batch, self.num_heads)) if mask.dim() == 3 else mask
        if padding_mask is not None:
            if padding_mask.shape != (batch, keys):
                raise AssertionError(
                    f"key_padding_mask has {padding_mask.shape}, not {batch, keys}"
                )
            padding = _additive(padding_mask, q.dtype)[:, None, None]
            mask = padding if mask is None else mask + padding
        return mask

    def forward(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        key_padding_mask: Tensor | None = None,
        need_weights: bool = True,
        attn_mask: Tensor | None = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Tensor, Tensor | None]:
        if (
            query.dim() not in (2, 3)
            or key.dim() != query.dim()
            or key.shape[:-1] != value.shape[:-1]
        ):
            raise AssertionError(
                f"query, key and value do not fit: {query.shape}, {key.shape}, {value.shape}"
            )
        if query.shape[-1] != self.embed_dim:
            raise AssertionError(f"the query has width {query.shape[-1]}, not {self.embed_dim}")
        if is_causal and attn_mask is None:
            raise RuntimeError("is_causal is a hint about attn_mask, so it needs one")
        is_batched = query.dim() == 3
        q, k, v = self._project(query, key, value)
        if not is_batched:
            q, k, v = q[None], k[None], v[None]
            key_padding_mask = None if key_padding_mask is None else key_padding_mask[None]
        elif not self.batch_first:
            q, k, v = q.transpose(0, 1), k.transpose(0, 1), v.transpose(0, 1)
        trusts_hint = is_causal and key_padding_mask is None and not need_weights
        mask = None if trusts_hint else self._mask(q, k.shape[1], attn_mask, key_padding_mask)

        extras = [] if self.bias_k is None else [(self.bias_k, self.bias_v)]
        extras += [(k.new_zeros(1, 1, self.embed_dim),) * 2] if self.add_zero_attn else []
        for extra_key, extra_value in extras:
            k = torch.cat([k, extra_key.expand(k.shape[0], 1, -1)], 1)
            v = torch.cat([v, extra_value.expand(v.shape[0], 1, -1)], 1)
            mask = None if mask is None else F.pad(mask, (0, 1))

        q, k, v = [x.unflatten(2, (self.num_heads, -1)).transpose(1, 2) for x in (q, k, v)]
        dropout, weights = self.dropout if self.training else 0.0, None
        if need_weights:
            scores = (q * self.head_dim**-0.5) @ k.transpose(2, 3)
            weights = F.dropout((scores if mask is None else scores + mask).softmax(3), dropout)
            mixed = weights @ v
            weights = weights.mean(1) if average_attn_weights else weights
        else:
            mixed = F.scaled_dot_product_attention(q, k, v, mask, dropout, bool(trusts_hint))
        mixed = mixed.permute((0, 2, 1, 3) if self.batch_first else (2, 0, 1, 3)).flatten(2)
        result = F.linear(mixed, self.out_proj.weight, self.out_proj.bias)
        if is_batched:
            return result, weights
        return result.squeeze(0 if self.batch_first else 1), None if weights is None else weights[0]
