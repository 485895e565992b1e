"""What tracing costs, beside TorchDynamo. Both run their graphs with eager PyTorch."""

import time
from collections.abc import Callable, Iterator
from typing import Any

import torch
import torch._dynamo
import vkcompile
from timing import Row, best_time
from torch import Tensor, nn

type Function = Callable[..., Any]

CALLS = 200
stop = torch._dynamo.graph_break


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm, self.qkv = nn.LayerNorm(width), nn.Linear(width, 3 * width)
        self.mlp = nn.Sequential(
            nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, x: Tensor) -> Any:
        q, k, v = self.qkv(self.norm(x)).chunk(3, dim=-1)
        x = x + (q @ k.transpose(-2, -1) / q.shape[-1] ** 0.5).softmax(-1) @ v
        return x + self.mlp(x)


def no_break(x: Tensor) -> Tensor:
    return x.sin().cos()


def one_break(x: Tensor) -> Tensor:
    x = x.sin()
    stop()
    return x.cos()


def nested(depth: int) -> Function:
    """`depth` different functions, each calling the next, with a break in the last."""
    inner: Function = one_break
    for _ in range(depth - 1):
        namespace = {"inner": inner}
        exec("def outer(x): return inner(x.sin()).cos()", namespace)
        inner = namespace["outer"]
    return inner


def first_call(compiled: Function, plain: Function, x: Tensor) -> float:
    start = time.perf_counter()
    result = compiled(x)
    seconds = time.perf_counter() - start
    torch.testing.assert_close(result, plain(x))
    return seconds


def warm_call(function: Function, x: Tensor) -> float:
    def several() -> None:
        for _ in range(CALLS):
            function(x)

    return best_time(several) / CALLS


def rows() -> Iterator[Row]:
    engines: list[Function] = [vkcompile.compile, torch.compile]
    with torch.no_grad():
        for engine in engines:  # leave imports out of the times
            engine(nn.Linear(2, 2), backend="eager")(torch.randn(2))

        model, x = nn.Sequential(*[Block(32) for _ in range(12)]), torch.randn(2, 16, 32)
        eager = best_time(lambda: model(x))
        ours, peer = (
            first_call(each(model, backend="eager"), model, x) - eager for each in engines
        )
        yield Row(
            "capture, 12 layers", ours, f"TorchDynamo {peer * 1e3:.0f} ms, {peer / ours:.0f}x"
        )

        x = torch.randn(8)
        cases = {"no break": no_break, "one break": one_break, "break 8 deep": nested(8)}
        for name, function in cases.items():
            compiled = [engine(function, backend="eager") for engine in engines]
            for each in compiled:
                first_call(each, function, x)
            eager, ours, peer = (warm_call(each, x) for each in (function, *compiled))
            added, peer_added = (ours - eager) * 1e6, (peer - eager) * 1e6
            extra = f"over eager: {added:.1f} us, TorchDynamo {peer_added:.1f} us"
            yield Row(f"warm call, {name}", ours, extra)
