"""Single kernels on Vulkan, timed through the Python API with tensors in host memory."""

import json
import random
import subprocess
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F
import vkcompile
from timing import Row, best_time

MATMUL_SHARE_OF_PEAK = 0.15


@dataclass(frozen=True)
class Result:
    seconds: float
    kernels: int
    bytes_moved: int

    def row(self, name: str, flops: int | None = None) -> Row:
        amount, unit = (self.bytes_moved, "GB/s") if flops is None else (flops, "GFLOP/s")
        kernels = "1 kernel" if self.kernels == 1 else f"{self.kernels} kernels"
        return Row(name, self.seconds, f"{amount / self.seconds / 1e9:.1f} {unit}, {kernels}")


def measure(function: Callable[..., torch.Tensor], *shapes: tuple[int, ...]) -> Result:
    """Times `function` on random tensors, once it matches eager and runs wholly on the device."""
    inputs = [torch.randn(shape) for shape in shapes]
    expected = function(*inputs)
    vkcompile.reset()
    compiled = vkcompile.compile(lambda *tensors: function(*tensors), backend="vulkan")
    tolerance = 1e-5 * expected.abs().max().item()
    torch.testing.assert_close(compiled(*inputs), expected, rtol=1e-5, atol=tolerance)

    report = json.loads(vkcompile.report().to_json())
    graphs = report["graphs"]
    if len(graphs) != 1 or graphs[0]["host_ops"] or report["breaks"]:
        raise RuntimeError(f"part of the work ran off the device:\n{vkcompile.report()}")
    moved = sum(tensor.nbytes for tensor in [*inputs, expected])
    return Result(best_time(lambda: compiled(*inputs)), graphs[0]["kernels"], moved)


def fma_peak() -> float:
    return float(subprocess.check_output(["vkc_fma_peak"]))


def square_matmul() -> Row:
    # The two take turns, so that a busy moment on the machine favours neither.
    rounds = [(fma_peak(), measure(torch.matmul, (512, 512), (512, 512))) for _ in range(3)]
    peak = max(peak for peak, _ in rounds)
    result = min((result for _, result in rounds), key=lambda result: result.seconds)
    flops = 2 * 512**3
    share = flops / result.seconds / 1e9 / peak
    row = result.row("matmul 512x512x512", flops)
    return replace(
        row,
        detail=f"{row.detail}, {share:.0%} of the FMA peak of {peak:.0f} GFLOP/s",
        missed_target=f"{MATMUL_SHARE_OF_PEAK:.0%} of peak" if share < MATMUL_SHARE_OF_PEAK else "",
    )


def elementwise_chain() -> Row:
    result = measure(lambda x, y: torch.tanh(x * y + x) * y + x, (2**20,), (2**20,))
    row = result.row("five elementwise ops, 2^20")
    return replace(row, missed_target="" if result.kernels == 1 else "1 kernel")


def rows() -> Iterator[Row]:
    yield square_matmul()
    # The last size is drawn afresh, so that no schedule can be tuned to the list.
    drawn = tuple(random.randint(100, 700) for _ in range(3))
    for m, k, n in [(333, 517, 129), (2048, 256, 8), drawn]:
        yield measure(torch.matmul, (m, k), (k, n)).row(f"matmul {m}x{k}x{n}", 2 * m * k * n)
    yield measure(torch.matmul, (12, 128, 64), (12, 64, 128)).row(
        "12 matmuls 128x64x128", 2 * 12 * 128 * 64 * 128
    )
    yield measure(
        lambda x, weight, bias: F.gelu(F.linear(x, weight, bias)), (128, 768), (3072, 768), (3072,)
    ).row("linear and GELU 128x768x3072", 2 * 128 * 768 * 3072)
    yield measure(F.linear, (1, 768), (3072, 768)).row("linear 1x768x3072")
    yield measure(
        lambda x, weight: F.conv2d(x, weight, padding=1).relu(), (1, 64, 56, 56), (64, 64, 3, 3)
    ).row("3x3 conv and ReLU 64x56x56", 2 * 64 * 64 * 9 * 56 * 56)
    yield elementwise_chain()
    yield measure(lambda x: x.t().contiguous(), (1024, 1024)).row("transpose 1024x1024")
    yield measure(lambda x: x.softmax(-1), (1024, 1024)).row("softmax 1024x1024")
    yield measure(
        lambda x, weight, bias: F.layer_norm(x, (768,), weight, bias), (1024, 768), (768,), (768,)
    ).row("layer norm 1024x768")
    yield measure(lambda x: x.sum(0), (1024, 1024)).row("column sums 1024x1024")
    yield measure(lambda x: x.abs().sum(), (4_000_037,)).row("sum of 4,000,037")
    yield measure(lambda x: x.cumsum(0), (10**6,)).row("running sum of 1,000,000")
    yield measure(lambda x: x.sort().values, (50_257,)).row("sort of 50,257")
    yield measure(lambda x: x.topk(8).values, (16_384, 64)).row("top 8 of 64, 16,384 times")
    yield from training_rows()


def training_rows() -> Iterator[Row]:
    yield measure(lambda x, gradient: x.t() @ gradient, (48, 3072), (48, 768)).row(
        "weight gradient 3072x48x768", 2 * 3072 * 48 * 768
    )
    yield measure(
        lambda x, gradient: F.conv2d(x.transpose(0, 1), gradient.transpose(0, 1), padding=1),
        (64, 16, 32, 32),
        (64, 32, 32, 32),
    ).row("3x3 conv weight gradient 64x16x32x32", 2 * 16 * 32 * 9 * 64 * 32 * 32)
    tokens = torch.randint(8192, (4096,))
    yield measure(lambda table, x: table.index_add(0, tokens, x), (8192, 768), (4096, 768)).row(
        "4,096 rows added into 8192x768"
    )
    yield measure(F.linear, (1, 768), (50_257, 768)).row("linear 1x768x50257, 147 MiB")
