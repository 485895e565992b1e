# One case on each line.
# ruff: noqa: E501, F401

import array
import copy
import pickle

import numpy as np
import torch
from observe import observe


def run(source):
    """The last statement gives the result."""
    *statements, last = source.split("; ")
    scope = {"x": torch.arange(12.0).reshape(3, 4) - 4, "i": torch.tensor([2, 0, 2]), **globals()}
    exec("\n".join(statements), scope)
    return eval(last, scope)


SOURCES = """
x + 1, 2 - x, x * x, 3 / (x + 9), x // 3, 7 // (i + 1), x % 3, 7 % (i + 1), x**2, 2**i, -x, abs(x), +x
i & 1, 1 | i, i ^ 3, ~i, i << 2, 1 << i, i >> 1, x @ x.T, x == 1, x != x, x < 2, 2 < x
x == None, x != "a"
x + "a"
x + torch.ones(5)
x.shape, x.shape[1:], x.shape + (1,), (1,) + x.shape, x.size(-1), x.shape.numel(), repr(x.shape), len(x)
x.dtype, x.device, str(x.device), x.layout, x.ndim, x.T.stride(), x[1:].storage_offset(), x.type()
len(x[0, 0])
x.sum(2)
x.view(5)
x.T.view(-1)
x[3]
x[0, 0, 0]
x[::-1]
x[1.5]
x[torch.tensor([3])]
i // torch.tensor([1, 0, 1])
x[1], x[:, 1::2], x[..., None, -1], x[i], x[i, i], x[[0, 2]], x[[0, 2], 1:], x[i[0]], x[i[1] : i[0]]
x[x > 1], x[x[:, 0] > -1], x[:, x[0] > -3], x[[True, False, True]], x[True], x[[]], x[x > 99]
x[range(2)], x[np.int64(1)], x[np.array([1, 0])], x[list(range(3)) * 40].shape
x[torch.ones(2, dtype=torch.bool)]
x[x > 1] = 0; x
x[x > 5] = torch.tensor([1.0, 2.0]); x
x[i[1]] += 1; x[[1, 2], [0, 3]] = 9; x[:, 1] = i; x
x[x > 99] = torch.empty(0); x
v = x.T[1:]; v.mul_(2); x, v._base is x._base, x._version, v._version
v = x[i[0]]; v.zero_(); x
v = x.diagonal(1); v.fill_(7); x, x.unfold(1, 2, 2), x.as_strided((2, 2), (1, 3), 1)
x.data.add_(1); x, x._version
x[1:] = x[:-1].clone(); x.add_(x); x[0].add_(x[1]); x
x[0].expand(2, 4).add_(1)
x.unsqueeze_(0); x.transpose_(1, 2); x, x.stride()
x.max(1), x.sort(descending=True).indices, x.topk(2)[0], x.aminmax().max, x.split(2), x.split([1, 3], 1), list(x)
x.nonzero(), x.nonzero(as_tuple=True), torch.where(x > 6), x[0, 0].nonzero(), x.masked_select(x < 0)
i.unique(), torch.unique(i, return_inverse=True, return_counts=True), torch.unique(x[i], dim=0), i[:0].unique()
torch.tensor([1, 1, 2, 1]).unique_consecutive(return_counts=True), i.bincount(), i.repeat_interleave(i)
torch.equal(x, x), x.equal(x.T), torch.allclose(x, x + 1e-9), 3 in x, 99 in x, torch.nn.functional.one_hot(i)
torch.tensor([[1, 2.5]]), torch.tensor([True]), torch.tensor(3), torch.tensor([]), torch.tensor([[], []])
torch.tensor([i[0], 1]), torch.tensor([x[0, 0].double(), 1]), torch.tensor(range(3)), torch.tensor([1e300])
torch.tensor([1.9], dtype=torch.int8), torch.tensor([0.1], dtype=torch.bfloat16), torch.tensor([2], dtype=bool)
torch.tensor([[1], [2, 3]])
torch.tensor([300], dtype=torch.int8)
torch.tensor(None)
torch.tensor([1], requires_grad=True)
torch.Tensor([1, 2]), torch.Tensor(2, 3).shape, torch.LongTensor([1]), isinstance(i, torch.LongTensor), i.type(torch.FloatTensor)
torch.zeros(2, requires_grad=True), torch.ones(i[0], 1), torch.arange(i[0]), torch.full((2,), x[0, 0]), x.to(int)
torch.zeros(np.int64(2)), x * np.float32(2), x.sum(axis=0, keepdims=True), x.to("cpu", torch.half), x.new_tensor([1])
o = torch.empty(0); torch.add(x, 1, out=o); o
x[0, 1].item(), i[0].item(), bool(i[1]), int(x[0, 0]), float(i[0]), [5, 6, 7][i[0]], f"{x[0, 0]:.2f}", x.T.half().tolist()
x[:0, i], x[:, :0][i], x[:0][i[:0], 1:], x[None, :, 4:][..., i, :]
x[:0][i]
x[None].T, x[0, :1].std(), torch.var_mean(x[:1], 0), x.var(1, correction=4), x[:0].var(), x.var(i[2] - 1)
x.tensor_split(i[:1]), torch.linspace(0, 4, 3, dtype=torch.long), np.sin(x), x.clone().copy_(3), x.fill_diagonal_(9)
torch.testing.assert_close({"a": [x, i, 1.0, None]}, {"a": [x + 1e-6, i, 1.0, None]}), torch.testing.assert_close(i, i + 1, rtol=0, atol=1)
torch.testing.assert_close([x], [x + 1e-3])
torch.testing.assert_close(x, x.double())
torch.testing.assert_close(1.0, 1)
torch.testing.assert_close(x / 0, x / 0)
x.item()
bool(x)
[1][x[1, 0]]
a = x.T.numpy(); a[0, 1] = 50; x, a.strides, np.asarray(i).tolist(), np.array(x, dtype=np.int32).dtype.name
a = np.arange(6.0).reshape(2, 3); t = torch.from_numpy(a.T); t += 1; a.tolist(), t.stride(), torch.tensor([a, a])
a = np.from_dlpack(x[1:]); t = torch.from_dlpack(a); t[0] = 0; x
a = array.array("i", [1, 2, 3]); t = torch.frombuffer(a, dtype=torch.int32, offset=4); t[0] = 9; a.tolist(), t
x.view(torch.int32), x.view(torch.uint8).shape, x.view(torch.float64).shape
x.requires_grad_().numpy()
y = copy.deepcopy(x); y += 1; x, y, pickle.loads(pickle.dumps([x.T.bfloat16(), i[0], x.dtype, x.shape]))
[(f.eps, f.max, f.tiny, f.bits, f.resolution) for f in map(torch.finfo, (torch.half, torch.bfloat16, torch.float, torch.double))]
torch.iinfo(torch.int8).min, torch.iinfo(torch.uint8).max, torch.device("cuda", 1), torch.result_type(i, 1.0)
torch.einsum("ij,kj", x, x), x.norm(), torch.linalg.norm(x, dim=1), torch.meshgrid(i, i, indexing="xy"), torch.tensordot(x, x.T, 1)
torch.autocast("cpu")(lambda: x @ x.T)(), x @ x.T
torch.set_default_dtype(torch.double); y = torch.ones(1), torch.tensor(1.0), i / 2; torch.set_default_dtype(torch.float); y
torch.manual_seed(1); a = torch.randn(5); torch.manual_seed(1); a.equal(torch.randn(5)), a.equal(torch.randn(5))
g = torch.Generator().manual_seed(1); s = torch.get_rng_state(); torch.rand(2, generator=g); s.equal(torch.get_rng_state())
torch.manual_seed(0); torch.randperm(9).sort().values, torch.randint(2, 5, (500,)).unique(), (torch.randn(9999).std() - 1).abs() < 0.05
torch.manual_seed(0); (torch.normal(3.0, 1.0, (9999,)).mean() - 3).abs() < 0.05, torch.dropout(torch.ones(99), 0.5, True).unique()
"""

observe({source: lambda source=source: run(source) for source in SOURCES.strip().split("\n")})
