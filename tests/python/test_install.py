"""`install()` changes the whole process, so each test has its own."""

from cli_harness import python, write


def check(folder, source):
    got = python(folder, write(folder, source))
    assert got.returncode == 0, got.stderr


def test_pytorchs_names_mean_vkcompile_and_torchdynamo_stays_unloaded(tmp_path):
    check(
        tmp_path,
        """
        import sys, pytest, torch, vkcompile
        vkcompile.install()
        vkcompile.install()
        import torch._dynamo.config, torch.utils.checkpoint
        from torch._dynamo import allow_in_graph, graph_break, mark_dynamic
        from torch._dynamo._trace_wrapped_higher_order_op import TransformGetItemToIndex
        from torch._dynamo.eval_frame import OptimizedModule
        from torch._dynamo.exc import Unsupported

        x = torch.ones(3)
        mark_dynamic(x, 0)

        def graphs(fn):
            torch.compiler.reset()
            torch.testing.assert_close(fn(x), x.sin().cos())
            return vkcompile.report().graph_count

        def f(x):
            y = x.sin()
            graph_break()
            return y.cos()

        class Net(torch.nn.Module):
            def forward(self, x):
                return f(x)

        in_place = Net()
        in_place.compile(dynamic=True)
        for compiled in [
            torch.compile(f),
            torch.compile(backend="inductor", mode="max-autotune", name="f")(f),
            torch.compile(f, options={"trace.enabled": False}, recompile_limit=4),
            torch.compiler.compile(f, backend="cpu"),
            torch._dynamo.optimize("eager")(f),
            torch.compile(Net()),
            torch.compile(type("Derived", (Net,), {}))(),
            in_place,
        ]:
            assert graphs(compiled) == 2
        assert graphs(torch.compile(f, disable=True)) == 0
        assert isinstance(torch.compile(Net()), OptimizedModule)
        with pytest.raises(Unsupported):
            torch.compile(f, fullgraph=True)(x)
        with pytest.raises(TypeError, match="FX graph"):
            torch.compile(f, backend=lambda graph, inputs: graph)
        with pytest.raises(ValueError, match="tvm"):
            torch.compile(f, backend="tvm")

        torch.compiler.cudagraph_mark_step_begin()
        torch.compiler.set_default_backend("cpu")
        assert graphs(torch.compile(f)) == 2 and "cpu" in str(vkcompile.report()).lower()
        torch.compiler.set_default_backend(None)

        explained = torch._dynamo.explain(f)(x)
        assert (explained.graph_count, explained.graph_break_count, explained.op_count) == (2, 1, 2)
        assert explained.break_reasons[0].user_stack[-1].line == "graph_break()"

        choose = lambda x: torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,))
        assert choose(x).equal(x.sin()) and torch.compile(choose)(-x).equal(x.cos())
        assert torch.while_loop(lambda i: i < 3, lambda i: (i + 1,), (torch.tensor(0),))[0] == 3
        from functorch.experimental.control_flow import cond
        with pytest.raises(torch._dynamo.exc.UncapturedHigherOrderOpError):
            cond(x[0] > 0, torch.sin_, torch.cos, (x,))

        weight = torch.ones(3, requires_grad=True)
        optimizer = torch.optim.Adam([weight], lr=0.5)
        squares = torch.utils.checkpoint.checkpoint(torch.square, weight, use_reentrant=False)
        squares.sum().backward()
        optimizer.step()
        torch.compile(optimizer.step)()
        torch.testing.assert_close(weight.detach(), torch.zeros(3))
        assert "torch._dynamo.convert_frame" not in sys.modules
        """,
    )


def test_what_needs_the_real_torchdynamo_still_gets_it(tmp_path):
    check(
        tmp_path,
        """
        import pytest, torch, vkcompile
        vkcompile.install()
        from torch._dynamo.exc import Unsupported as Early
        torch._dynamo.config.recompile_limit = 5
        from torch._dynamo.source import AttrSource
        from torch._dynamo.utils import counters

        x = torch.ones(3)
        assert torch._dynamo.config.recompile_limit == 5
        assert torch.func.grad(lambda x: x.sin().sum())(x).equal(x.cos())

        class Choice(torch.nn.Module):
            def forward(self, x):
                return torch.cond(x.sum() > 0, lambda t: t.sin(), lambda t: t.cos(), (x,))

        assert torch.export.export(Choice(), (x,)).module()(-x).equal(x.cos())
        both = torch.func.vmap(Choice())(torch.stack([x, -x]))
        assert both.equal(torch.stack([x.sin(), x.cos()]))
        assert torch.export.export(torch.nn.ReLU(), (x,)).module()(x).equal(x)

        torch.compile(lambda x: x + 1)(x)
        assert vkcompile.report().graph_count == 1
        for kind in (Early, torch._dynamo.exc.Unsupported):
            with pytest.raises(kind):
                torch.compile(lambda: torch._dynamo.graph_break(), fullgraph=True)()
        """,
    )
