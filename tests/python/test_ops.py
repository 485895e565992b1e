"""Each op of the table against eager. A row names its inputs from `op_oracle.INPUTS`."""

import ops_page
import pytest
import torch
import vkcompile
from op_oracle import BACKENDS, assert_captured, assert_on_device, assert_same, compare, flatten
from torch import nn

UNARY = """
x.exp(), x.expm1(), pos.log(), pos.log1p(), pos.sqrt(), pos.rsqrt(), x.reciprocal(), x.exp2()
x.sin(), x.cos(), x.tan(), x.tanh(), x.erf(), x.sigmoid(), x.sinh(), x.cosh()
(x / 4).asin(), (x / 4).acos(), x.atan(), (x / 4).atanh()
odd.exp(), odd.log(), odd.tanh(), odd.sigmoid(), odd.sinh(), odd.cosh(), odd.atan(), odd.sqrt()
-x, +x, abs(x), x.floor(), x.ceil(), x.trunc(), x.round(), x.sign(), x.frac()
odd.round(), odd.sign(), odd.isnan(), odd.isinf(), odd.isfinite(), odd.nan_to_num(1.5)
(2.0 ** i.clamp(-9, 9)).log2().floor()
(10.0 ** i32).log10().floor(), (x * 3).erfc().log(), x.asinh()
torch.arange(2.0**20 - 9, 2**20 + 9).log2().ceil(), torch.arange(999990.0, 1000009).log10().floor()
i.sin(), mask.exp(), -u8, i8.abs(), i.floor(), i.sign(), i.isnan(), ~i, ~mask, ~u8, x.logical_not()
half.exp(), brain.tanh(), double.sqrt(), xt.cos(), gaps.cos(), wide.cos(), none.cos()
"""

ACTIVATIONS = """
F.relu(x), i.relu(), odd.relu(), F.relu6(x * 5), F.leaky_relu(x, 0.2), F.hardtanh(xt)
F.gelu(x), F.gelu(x, approximate="tanh"), F.silu(x), F.mish(x), F.softplus(x, 2, 1), F.glu(x)
F.elu(x, 0.5), F.selu(x), F.celu(x, 2.0), F.hardsigmoid(x * 3), F.hardswish(x * 3), F.logsigmoid(xt)
F.threshold(x, 0.1, 7), F.relu(y, inplace=True), F.silu(pos, inplace=True)
x.softmax(1), xt.softmax(0), F.log_softmax(cube, 1), one.softmax(0), none.softmax(0)
half.softmax(-1), half.softmax(-1, dtype=torch.float32), odd[:5].softmax(0), odd.softmax(0)
"""

ARITHMETIC = """
x + y, x - row, col * row, x / one, 2 + x, 2 - x, 2 * x, 2 / x, torch.add(x, y, alpha=3)
xt + x, x + xt, xt * 2, xt + row, gaps + 1, wide + col, img_cl + 1, img + img_cl, none + row
i + 1, i + 1.5, i / 2, i8 + u8, i8 + 1000, i32 * at, i * one, mask + mask, mask * mask, mask + 1
half + x, half + one, half + brain, half * 1e3, brain / 3, double * x, i + half, x * True
i // 7, i // -7, i % 7, i % -7, big // i32, big % -i32, i.fmod(3), 50 % i32, 50 // i32, big * 3
x // 0.3, x % -0.7, x.fmod(0.4), x // 0, i.div(3, rounding_mode="trunc"), i8 // -1
x**2, x**3, pos**0.5, x**-1, pos**1.7, 2**x, pos**y, i**3, i**0, i**2.0, x.square(), odd**-0.5
i & 6, i | i32, i ^ 3, mask & (x > 0), True | mask, i << 2, i >> i32, 1 << i32, i8 << 9, i >> 70
x.addcmul(y, row, value=2), x.addcdiv(y, pos), x.lerp(y, 0.3), x.lerp(y, pos), x.atan2(y)
"""

COMPARISONS = """
x < y, x <= row, x > 0, 0 >= x, i == 3, i != i32, i < 2.5, mask == (x > 0), odd == odd, xt > 0
x == None, x != "text"
x.logical_and(i), mask.logical_or(x > 0), i.logical_xor(mask)
x.maximum(y), torch.min(x, row), odd.maximum(odd.flip(0)), mask.maximum(x > 0), i.minimum(x)
x.clamp(-0.5, 0.5), x.clamp(min=0), i.clamp(max=2.5), x.clamp(row, pos), odd.clamp(0, 1)
torch.where(mask, x, row), torch.where(mask, 1, 0), torch.where(mask, i, 0.5), x.where(mask, -inf)
xt.masked_fill(mask, -inf), i.masked_fill(mask[0], 3), x.masked_fill_(mask, one)
"""

REDUCTIONS = """
x.sum(), x.sum(0), cube.sum((0, -1), keepdim=True), x.sum(axis=1), one.sum(0), none.sum(0)
mask.sum(), i8.sum(1), half.sum(1), x.sum(dtype=torch.float64), x.prod(1), i32.prod(0)
x.mean(), xt.mean(1), none.mean(0), brain.mean(0), i.mean(dtype=torch.float32), img_cl.mean((2, 3))
x.max(), i.min(), odd.max(), cube.amax((0, 2)), x.amin(1, keepdim=True), mask.max()
x.max(1), i.min(0, keepdim=True), odd.max(0), x.max(dim=0).indices
x.argmax(), xt.argmin(), i32.argmax(1), odd.argmin(), one.argmax(), x.argmax(keepdim=True)
mask.any(), mask.all(1), u8.any(0), x.all(), none.any(0), none.all(0), i.count_nonzero(1)
x.var(), x.var(1, unbiased=False), x.std(0, keepdim=True), cube.var((0, 1), correction=2)
x.logsumexp(1), odd[:7:2].logsumexp(0), x.norm(), x.norm(1, dim=1), torch.linalg.norm(row, inf)
torch.linalg.vector_norm(x, 3, 0), F.normalize(x)
"""

PRODUCTS = """
x @ w.t(), row @ row, x @ row, row @ w.T, cube @ w.T, x @ cube.mT, row @ cube.mT, cube @ row
img @ img[0], i @ i.T, half @ half.T, double @ double.T, none @ w.T, none.T @ none
x.mm(w.T), cube.bmm(cube.mT), x.mv(row), row.dot(row), torch.outer(row, bias)
torch.addmm(bias, x, w.T, beta=0.5, alpha=2), torch.baddbmm(col, cube, cube.mT)
F.linear(x, w), F.linear(cube, w, bias), F.linear(row, w, bias)
F.scaled_dot_product_attention(img, img * 2, img + 1, is_causal=True)
q = img.transpose(1, 2); F.scaled_dot_product_attention(q, q, q, mask[:, :4], scale=0.3)
F.scaled_dot_product_attention(img, img[:, :2], img[:, 2:], row.expand(6, 6), enable_gqa=True)
F.scaled_dot_product_attention(x, y, y, torch.zeros(4, 4, dtype=torch.bool))
"""

WINDOWS = """
F.conv2d(img, kernel, row), F.conv2d(img_cl, kernel, stride=2, padding=1), F.conv2d(img[0], kernel)
F.conv2d(img, kernel[:, :2], padding="same", dilation=2, groups=2)
F.conv1d(cube, kernel[..., 0], row, 2, 1), F.conv1d(x, kernel[..., 0].mT.contiguous().mT)
F.conv3d(img[None], kernel[:, None].repeat(1, 2, 1, 1, 1))
F.max_pool2d(img, 2, 2), F.max_pool2d(img_cl, 3, 2, 1, ceil_mode=True)
F.max_pool1d(cube, 2, 1, dilation=2)
F.avg_pool2d(img, 3, 2, 1, True), F.avg_pool2d(img_cl, 3, 2, 1, count_include_pad=False)
F.avg_pool1d(cube, 2), F.adaptive_avg_pool2d(img_cl, 1), F.adaptive_avg_pool2d(img, (2, 3))
"""

NORMALIZATIONS = """
F.layer_norm(xt, (6,), row, row * 2), F.layer_norm(cube, (4, 6)), F.layer_norm(half, (6,), row)
F.rms_norm(x, (6,), row), F.rms_norm(xt, (6,), eps=0.1)
F.group_norm(img, 2, chan, spread), F.group_norm(img_cl, 4), F.instance_norm(img_cl, weight=chan)
F.batch_norm(img_cl, chan, spread, spread, chan), F.batch_norm(x, None, None, training=True)
F.batch_norm(img, chan, spread, training=True, momentum=0.3)
"""

LOSSES = """
F.mse_loss(x, y), F.l1_loss(x, y, reduction="sum"), F.smooth_l1_loss(x, y, reduction="none")
F.binary_cross_entropy_with_logits(row, pos[0], pos_weight=odd[1:7], reduction="none")
F.cross_entropy(x, labels, row.abs(), label_smoothing=0.1), F.cross_entropy(x, y.softmax(1))
F.cross_entropy(x, labels), F.cross_entropy(x, labels, row.abs(), ignore_index=2)
F.nll_loss(x, labels, reduction="none"), F.binary_cross_entropy_with_logits(x, y.sigmoid())
"""

VIEWS = """
x.view(2, -1), x.reshape(3, 8), xt.reshape(-1), gaps.reshape(2, 2, 6), x.view_as(y.view(24))
cube.flatten(1), cube.flatten(1, 1), one.flatten(), xt.ravel(), x.unflatten(1, (2, -1))
col.squeeze(), col.squeeze(0), x.unsqueeze(-1), col.expand(2, -1, 3), row.expand_as(x)
x.t(), x.T, cube.mT, cube.permute(2, 0, 1), cube.transpose(0, -1), cube.movedim(0, 2)
x.select(1, -2), x.narrow(1, 1, 3), x.split(4, 1), x.split([1, 3]), x.chunk(4, 1), x.unbind()
z = x + 1; z, z[1], z.t(), z.detach(), z.data, z.contiguous(), z.t().contiguous()
torch.broadcast_tensors(row, col, x), torch.meshgrid(row, bias, indexing="ij")
[part * 2 for part in x]
"""

INDEXING = """
x[1], x[-1, 2], x[1:3], x[:, ::2], x[..., None], x[None, -9:9, 4:2], x[...], x[()]
x[idx], x[:, idx], x[idx, idx], x[idx - 4], x[[1, 0]], x[idx[:, None], idx], xt[idx], x[idx.int()]
xt[None][:, [0, -1]]
img[:, idx, :, idx], img[1, :, idx], img[..., idx, 1:], img_cl[[1, 0]], x[at], cube[:, at, 1:]
x[0] = 1; x[1:3, ::2] = y[:2, :3]; x[:, -1] = row[None, :4]; x[3] += x[2]
x[idx] = row; y[:, idx] = 7; xt[idx, idx] = row[:3]; cube[at] = x; i[0] = 2.7
x[mask] = 0; y[y < 0] = one; cube[:, mask] = -1
x[at].mul_(2); x[idx] += 1
F.embedding(i32 % 5, w), x.index_select(1, idx), x.gather(1, i32[:3].long() % 6), F.one_hot(idx, 5)
x.scatter(1, labels[:, None], y), y.scatter_(0, idx[None], 9), mask.scatter(1, x.argsort(), mask)
x.index_add(0, labels % 4, y, alpha=2)
x.index_put((labels % 4,), y, True), x.masked_scatter(mask, y)
x.index_copy_(1, idx, y[:, :3])
i.scatter_reduce(1, i32.long() % 6, i * 2, "mean", include_self=False)
"""

REARRANGEMENTS = """
torch.cat([x, y]), torch.cat((x, col, i), -1), torch.cat([none, x]), torch.cat([img_cl, img_cl], 1)
torch.stack([x, xt], 1), torch.stack([one, at]), torch.stack([img_cl, img_cl], 2)
torch.cat([torch.tensor([]), x])
x.tril(), cube.triu(1), mask.tril(-1), xt.flip(0, 1), x.roll(2, 1), x.roll(-5), y.triu_()
x.repeat(2, 1, 2), row.tile(2), x.repeat_interleave(2, 0), x.repeat_interleave(3)
F.pad(x, (1, 2), value=3), F.pad(img_cl, (1, -1, 0, 2)), F.pad(xt, (-1, 0))
F.pad(img, (2, 1, 0, 3), "reflect"), F.pad(cube, (1, 2), "replicate")
"""

CREATION = """
torch.zeros(2, 3), torch.ones((2,), dtype=torch.int8), torch.full((2,), 7), torch.empty(3).shape
torch.zeros_like(xt), torch.ones_like(gaps, dtype=bool), torch.full_like(i, 2.5), x.new_ones(2, 2)
i.new_full((2,), 3), x.new_zeros(()), torch.eye(2, 3), torch.zeros(2, device=x.device)
torch.arange(5), torch.arange(9, 2, -3), torch.arange(0, 1, 0.15), torch.linspace(-1, 2, 7)
torch.tensor(1.5), torch.tensor([[1, 2], [3, 4]]), torch.tensor([True, 2.5]), x.new_tensor([1])
torch.tensor(3), x.new_tensor(2), torch.as_tensor(x), F.dropout(x, 0.5, training=False)
"""

CONVERSIONS = """
x.float(), x.double(), x.half(), x.bfloat16(), (x * 9).long(), x.bool(), i.byte(), mask.float()
x.to("cpu"), xt.to(torch.int32), x.to(half), x.to(copy=True), i.type_as(x), x.cpu(), x.half() * 3
xt.clone(), gaps.clone(), wide.clone(), img.contiguous(memory_format=torch.channels_last)
x.copy_(row), i.copy_(y * 5), gaps.fill_(2), xt.zero_(), pos.fill_(one)
"""

IN_PLACE = """
x += y; x *= 2; x -= row; x /= pos; i //= 3; i %= 5; i <<= 1; mask &= y > 0; pos **= 2
x.sin_().add_(1).clamp_(max=1.5), half.add_(y), i.lt_(0), gaps.mul_(2), xt.neg_()
z = x * 2; part = z.view(2, 12)[1, ::3]; part.zero_(); z.t()[0].add_(5); z, part
before = x + 0; x.t()[1:].mul_(3); before, x * 1, x[0]
x.data.mul_(2)
x[:, ::2] = x[:, 1::2]; y.add_(y)
"""

METADATA = """
x.shape, x.size(-1), x.dim(), x.numel(), len(x), xt.stride(), xt.is_contiguous(), x.dtype, x.device
(xt + 1).stride(), (i / 2).dtype, half.element_size(), x.is_cuda, x.requires_grad, x.layout
x + torch.finfo(x.dtype).eps, torch.iinfo(i8.dtype).max, torch.get_default_dtype()
"""

SCANS_AND_SORTS = """
x.cumsum(0), i32.cumsum(1), mask.cumsum(1), half.cumsum(1), i32.cumprod(0), y.cumsum_(1)
odd.cummax(0), i.cummin(1), x.diff(2), mask.diff(dim=0), torch.trapezoid(x, row)
xt.sort(0), i.sort(descending=True), odd.argsort(), gaps.topk(2), x.topk(1, 0, largest=False)
x.median(), i.median(1), odd.median(0), odd.nanmedian(), torch.bucketize(x, row.sort().values)
torch.isin(i, idx), torch.isin(i, i32.repeat(2, 1), invert=True), torch.isin(odd, odd.repeat(5))
torch.trapezoid(odd[:6], dx=2), torch.cdist(odd.view(4, 2), odd.view(4, 2), inf)
torch.histc(i.float(), 7, -7, 7), torch.histc(odd, 4, -3, 1)
"""

CONTRACTIONS = """
torch.einsum("ij,kj", x, w), torch.einsum("b...j,kj->...kb", cube, w), torch.einsum("...ii", img)
torch.einsum("bhqd,bhkd->bhqk", img, img_cl), torch.einsum("ij,j,kj->ki", x, row, w)
z = x * 2; torch.einsum("ij->ji", z)[0] = 0; z.diagonal(1).zero_(); z, z.diagonal(-1)
torch.tensordot(cube, x), torch.inner(x, w), torch.kron(x, col), x[:, :3].cross(y[:, :3], 1)
"""

RESAMPLING = """
F.interpolate(img, scale_factor=2), F.interpolate(img_cl, (5, 9))
F.interpolate(cube, scale_factor=1.7)
F.interpolate(img_cl, (4, 13), mode="bilinear")
F.interpolate(img, scale_factor=1.5, mode="bicubic")
F.interpolate(img, (2, 9), mode="bilinear", antialias=True)
F.interpolate(img_cl, scale_factor=0.6, mode="bicubic", antialias=True)
F.grid_sample(img, F.affine_grid(cube[:2, :2, :3], (2, 4, 5, 3), False), align_corners=False)
F.conv_transpose2d(img, kernel[:4], None, 2, 1, 1)
F.conv_transpose1d(cube, kernel[:4, :, 0], None, 4, groups=2)
F.fold(F.unfold(img, 3, padding=1, stride=2), (6, 6), 3, padding=1, stride=2), x.unfold(1, 3, 2)
"""

RECURRENT = """
w4 = w.repeat(4, 1); torch.lstm_cell(x, (y[:, :5], pos[:, :5]), w4, w4[:, :5], bias.repeat(4))
w3 = w.repeat(3, 1); torch.gru_cell(x, y[:, :5], w3, w3[:, 1:], bias.repeat(3), w3[:, 0])
torch.rnn_relu_cell(x, y[:, :5], w, w[:, :5]), torch.rnn_tanh_cell(x, y[:, :5], w, w[:, :5])
"""

LISTS = """
torch._foreach_add([x, i], 2), torch._foreach_mul([x, y], [2, 0.5]), torch._foreach_sqrt([pos, i32])
torch._foreach_mul_([x, row], one); torch._foreach_add_([x, y], [row, col], alpha=-2)
torch._foreach_addcdiv_([x, y], [y, xt], [pos, pos], [0.5, 2]); torch._foreach_lerp_([x], [y], 0.1)
torch._foreach_norm([x, row]), torch._foreach_maximum_([y], [x]), torch._foreach_zero_([row])
torch.add(x, 1, out=y), torch.maximum(x, pos, out=x), torch.cat([xt, xt], out=cube.view(-1, 6)[:8])
"""

ROWS = [
    row
    for family in (
        *(UNARY, ACTIVATIONS, ARITHMETIC, COMPARISONS, REDUCTIONS, PRODUCTS, WINDOWS, LOSSES),
        *(NORMALIZATIONS, VIEWS, INDEXING, REARRANGEMENTS, CREATION, CONVERSIONS, IN_PLACE),
        *(METADATA, SCANS_AND_SORTS, CONTRACTIONS, RESAMPLING, RECURRENT, LISTS),
    )
    for row in family.strip().splitlines()
]

REFUSED = """
x + w
x.sum(2)
x.sum((0, 0))
x.view(5, -1)
xt.view(-1)
x @ y
x @ double.T
x[4]
x[0, 0, 0]
x[::-1]
x[idx + 2]
x[at + 2]
x[idx + 2] = 1
F.embedding(idx - 1, w)
F.cross_entropy(x, labels + 1)
i // 0
i % (i32 - i32)
i**-1
i.add_(0.5)
row.add_(x)
wide.add_(1)
param.add_(1)
param[0].zero_()
x.add_(1); param.mul_(2)
x[1:] += x[:-1]
mask - mask
x & 1
i.mean()
none.max()
half.masked_fill(mask, -1e9)
u8.fill_(300)
x + None
torch.cat([x, w], 1)
torch.zeros(-1)
F.conv2d(img, kernel[:, :3])
F.layer_norm(x, (4,))
torch.linalg.inv(x[:, :4] * 0)
x.scatter_(1, y.argsort(), x)
torch.cat([x, none], out=x)
torch.relu(x, out=y)
torch.kron(xt, y)
torch._foreach_add_([x, i], 0.5)
torch._foreach_add([x, y], [x])
x.masked_scatter(mask | True, row)
torch.einsum("ij,ij->ik", x, y)
x.mul_(2); torch.rand(3); x[idx + 2]
""".strip().splitlines()


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("row", ROWS)
def test_op_is_captured_and_matches_eager(row, backend):
    assert_captured(row, backend)


@pytest.mark.parametrize("backend", ["cpu", "eager"])
@pytest.mark.parametrize("row", REFUSED)
def test_error_is_eagers_own(row, backend):
    assert compare(row, backend).startswith("raised")


def encoder_layer(**options):
    return nn.TransformerEncoderLayer(6, 2, 8, dropout=0, batch_first=True, **options).eval()


PADDING = torch.arange(4) > torch.tensor([[3], [1], [2]])
FUTURE = torch.ones(4, 4, dtype=torch.bool).triu(1)
MODULES = {
    "lstm": (lambda: nn.LSTM(6, 5, 2, bidirectional=True, batch_first=True), lambda m, x: m(x)),
    "gru": (lambda: nn.GRU(6, 5, 2, bias=False), lambda m, x: m(x)),
    "rnn": (lambda: nn.RNN(6, 5, nonlinearity="relu"), lambda m, x: m(x[0])),
    "encoder": (encoder_layer, lambda m, x: (m(x), m(x, src_key_padding_mask=PADDING))),
    "pre-norm": (
        lambda: encoder_layer(norm_first=True, activation="gelu"),
        lambda m, x: (m(x, FUTURE), m(x, FUTURE, PADDING)),
    ),
    "attention": (
        lambda: nn.MultiheadAttention(6, 2, batch_first=True).eval(),
        lambda m, x: (m(x, x, x, PADDING), m(x, x, x, need_weights=False)),
    ),
    "weight norm": (
        lambda: nn.utils.parametrizations.weight_norm(nn.Linear(6, 3)),
        lambda m, x: m(x),
    ),
}


@pytest.mark.parametrize("backend", ["cpu", "eager"])
@pytest.mark.parametrize("with_gradients", [False, True])
@pytest.mark.parametrize("name", MODULES)
def test_module_with_an_op_of_its_own_stays_on_the_device(name, with_gradients, backend):
    make, call = MODULES[name]
    torch.manual_seed(0)
    module, x = make(), torch.randn(3, 4, 6)
    vkcompile.reset()
    seen = []
    for version in (vkcompile.compile(call, backend=backend), call):
        with torch.set_grad_enabled(with_gradients):
            leaves = flatten(version(module, x))
        if with_gradients:
            loss = sum(leaf.sin().sum() for leaf in leaves if torch.is_tensor(leaf))
            leaves += [grad.clone() for grad in torch.autograd.grad(loss, module.parameters())]
        seen.append(leaves)
    assert_same(*seen)
    assert_on_device()


def test_the_manual_lists_the_table():
    page = ops_page.PAGE.read_text("utf-8")
    assert page == ops_page.with_current_list(page), ops_page.__doc__
