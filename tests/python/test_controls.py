"""The controls, under vkcompile's names and under the real TorchDynamo's, with no install()."""

import copy
import itertools
import pickle
import threading

import pytest
import torch
import torch._dynamo
import vkcompile
from cli_harness import python
from report_harness import compiled, current, ids, ops, report_of, vector
from vkcompile import Unsupported, error_on_graph_break, graph_break

FLAGS = list(itertools.product([False, True], repeat=2))


@pytest.fixture(autouse=True)
def fresh():
    vkcompile.reset()
    yield
    compiled(lambda: graph_break())()  # raises if a setting has leaked


@pytest.fixture(params=[vkcompile, torch._dynamo], ids=["vkcompile", "torch"])
def api(request):
    return request.param


def refuses(fn):
    """Whether a call raises Unsupported, which has to be the same when its segments are cached."""
    outcomes = set()
    for _ in range(3):
        try:
            fn(vector())
            outcomes.add(False)
        except Unsupported:
            outcomes.add(True)
    [outcome] = outcomes
    return outcome


def breaks(x):
    graph_break()
    return x + 1


def test_graph_break_carries_its_message(api):
    report = report_of(lambda x: (x.sin(), api.graph_break(msg="why"), x.cos()))
    assert ops(report) == [1, 1] and report["breaks"][0]["reason"].endswith("graph_break(): why")


def test_is_compiling():
    for ask in (vkcompile.is_compiling, torch.compiler.is_compiling):
        assert (ask(), compiled(lambda: ask())()) == (False, True)


def leaf(x):
    return x.exp().log().neg()


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(4))

    def forward(self, x):
        return leaf(x * self.weight)


@pytest.mark.parametrize("recursive", [True, False])
def test_disable(api, recursive):
    @api.disable(recursive=recursive, reason="because")
    def helper(x):
        return leaf(leaf(*[x.abs()]))

    def f(x):
        return helper(x.sin()).cos()

    report = report_of(f)
    assert ops(report) == ([1, 1] if recursive else [1, 3, 1])
    assert ids(report) == ["VK0018" if recursive else "VK0021"]
    assert "helper()" in report["uncompiled"][0]["reason"]
    assert "because" in report["breaks"][0]["reason"] or not recursive
    assert compiled(f)(vector()).equal(f(vector()))


def test_disable_inside_compiled_code():
    [entry] = report_of(lambda x: vkcompile.disable(leaf)(x))["breaks"]
    assert entry["reason"] == "call to leaf()"


def test_disable_on_modules_and_classes():
    net = Net()
    disabled = vkcompile.disable(net)
    assert disabled.weight is net.weight and list(disabled.state_dict()) == ["weight"]
    assert ops(report_of(torch.nn.Sequential(torch.nn.Tanh(), disabled))) == [1]
    assert "Net()" in current()["breaks"][0]["reason"]
    assert ops(report_of(lambda x: net(x))) == [4]
    shallow = vkcompile.disable(net, recursive=False)
    assert ops(report_of(lambda x: shallow(x))) == [3]

    for twin in (copy.deepcopy(disabled), pickle.loads(pickle.dumps(disabled))):
        twin.weight.data.zero_()
        assert not twin(vector()).any() and disabled(vector()).all()

    instance = vkcompile.disable(type("Derived", (Net,), {}))()
    assert ops(report_of(lambda x: instance(x.sin()))) == [1]
    with pytest.raises(TypeError, match="not int"):
        vkcompile.disable(1)


@pytest.mark.parametrize(
    "marker, id, expected",
    [("step_unsupported", "VK0020", [2, 1]), ("skip_frame", "VK0021", [2, 3, 1])],
)
def test_leaving_one_function_keeps_its_callers_captured(api, marker, id, expected):
    stop = getattr(api, marker)

    def inner(x):
        x = x.sin()
        stop()
        return leaf(x.abs())

    def f(x):
        return inner(x + 1).cos()

    report = report_of(f)
    assert (ops(report), ids(report), len(report["uncompiled"])) == (expected, [id], 1)
    functions = [frame["function"].rpartition(".")[2] for frame in report["breaks"][0]["stack"]]
    assert functions[-2:] == ["f", "inner"]
    assert compiled(f)(vector()).equal(f(vector()))
    assert refuses(compiled(api.error_on_graph_break(True)(f)))


def test_a_failure_of_the_tracer_takes_the_safe_exit(monkeypatch):
    def unseen(x):
        return x * 2

    def inner(x):
        return unseen(x.sin()).cos()

    def failing(rules, path, code, apply=vkcompile._policy._apply):
        return 1 / 0 if code is unseen.__code__ else apply(rules, path, code)

    monkeypatch.setattr(vkcompile._policy, "_apply", failing)
    f = compiled(lambda x: inner(x) + 1)
    assert f(vector()).equal(inner(vector()) + 1)
    [entry] = current()["breaks"]
    assert entry["category"] == "engine bug" and "ZeroDivisionError" in entry["reason"]
    assert ops(current()) == [1, 1]


def test_assume_constant_result(api):
    calls = []

    @api.assume_constant_result
    def scale(key, options):
        calls.append(key)
        return len(key) * options[0]

    f = compiled(lambda x, key: x * scale(key, options=[2]), fullgraph=True)
    for key in ("a", "a", "bb", "a"):
        assert f(vector(), key).equal(vector() * 2 * len(key))
    assert calls == ["a", "bb"]

    class Config:
        def __init__(self, size):
            self.size = size

        @api.assume_constant_result
        def total(self, extra):
            return self.size + sum(extra)

    f = compiled(lambda config, extra: config.total(extra), fullgraph=True)
    config = Config(2)
    assert [f(Config(1), [0]), f(config, [0]), f(config, [5])] == [1, 2, 7]


def test_allow_in_graph(api):
    allowed = api.allow_in_graph(lambda x: x.sin())
    report = report_of(lambda x: allowed(x) + 1)
    assert (ops(report), ids(report)) == ([2], [])


@pytest.mark.parametrize("outer, inner", FLAGS)
@pytest.mark.parametrize("form", ["decorators", "blocks", "around the call"])
@pytest.mark.parametrize("where", ["inner", "after return", "after exception", "after resume"])
def test_the_innermost_error_on_graph_break_decides(api, outer, inner, form, where):
    def body(x):
        if where in ("inner", "after resume"):
            with api.error_on_graph_break(inner and where == "inner"):
                if where == "after resume":
                    graph_break()
        if where == "inner":
            graph_break()
        if where == "after exception":
            raise KeyError
        return x.sin()

    def in_block(flag, fn):
        def call(x):
            with api.error_on_graph_break(flag):
                return fn(x)

        return call

    def decorated(flag, fn):
        return api.error_on_graph_break(flag)(fn)

    wrap = in_block if form == "blocks" else decorated
    callee = wrap(inner, body)

    def f(x):
        try:
            x = callee(x)
        except KeyError:
            pass
        return x if where == "inner" else breaks(x)

    f = wrap(outer, compiled(f)) if form == "around the call" else compiled(wrap(outer, f))
    assert refuses(f) == (inner if where == "inner" else outer)


def test_the_setting_holds_for_cached_segments(api):
    f = compiled(breaks)
    assert not refuses(f)
    with api.error_on_graph_break(True):
        assert refuses(f)
    assert not refuses(f) and current()["recompiles"] == []


def test_the_setting_is_the_threads_own():
    results = []
    with error_on_graph_break(True):
        thread = threading.Thread(target=lambda: results.append(refuses(compiled(breaks))))
        thread.start()
        thread.join()
    assert results == [False]


def test_fullgraph_raises_whatever_is_set_inside(api):
    strict = compiled(api.error_on_graph_break(False)(breaks), fullgraph=True)
    assert refuses(strict)
    assert refuses(compiled(lambda x: strict(x.sin())))
    whole = compiled(leaf, fullgraph=True)
    assert not refuses(compiled(lambda x: breaks(whole(x))))


def test_the_programs_handlers_do_not_swallow_unsupported():
    def f(x):
        graph_break()
        try:
            with error_on_graph_break(True):
                return x.sum().item() or None
        except BaseException:
            return None

    with pytest.raises(torch._dynamo.exc.Unsupported) as caught:
        compiled(f)(vector())
    message = str(caught.value)
    assert message.startswith("break[VK0002]") and "x.sum().item()" in message
    assert "= hint: " in message
    assert str(pickle.loads(pickle.dumps(caught.value))) == message


def test_torchdynamos_unsupported_catches_it_before_it_is_imported(tmp_path):
    source = (
        "import torch, vkcompile\n"
        "try: vkcompile.compile(lambda: input(), backend='eager', fullgraph=True)()\n"
        "except torch._dynamo.exc.Unsupported: print('caught')"
    )
    assert python(tmp_path, "-c", source).stdout == "caught\n"


def test_stances():
    f = compiled(lambda x: (x + 1, vkcompile.is_compiling()))
    is_compiled = lambda x: f(x)[1]
    with vkcompile.set_stance("force_eager"):
        assert not is_compiled(vector())
    with vkcompile.set_stance("force_eager"), vkcompile.set_stance("default"):
        assert is_compiled(vector())

    with vkcompile.set_stance("eager_on_recompile"):
        assert is_compiled(vector()) and not is_compiled(vector().double())
    assert len(current()["uncompiled"]) == 2

    strict = vkcompile.set_stance("fail_on_recompile")(is_compiled)
    assert strict(vector())
    with pytest.raises(RuntimeError, match="fail_on_recompile.*float64"):
        strict(vector().double())
    assert is_compiled(vector().double())

    with vkcompile.set_stance("eager_then_compile"):
        late = compiled(lambda: vkcompile.is_compiling())
        assert (late(), late()) == (False, True)
    with vkcompile.set_stance(force_backend="cpu"):
        assert is_compiled(vector())
    assert [graph["kernels"] for graph in current()["graphs"]] == [0, 0, 1]
    with pytest.raises(ValueError, match="force_eager"):
        vkcompile.set_stance("sideways")


def test_recompile_limit(api):
    f = compiled(lambda x, name: x + len(name) if name == "a" else x - ord(name))
    with api.config.patch(recompile_limit=1):
        for name in "ab":
            f(vector(), name)
        assert f(vector().long(), "c").equal(vector().long() - 99)
    assert [(entry["past_limit"], entry["count"]) for entry in current()["recompiles"]] == [
        (True, 2)
    ]
    f(vector().double(), "a")
    assert not current()["recompiles"][-1]["past_limit"]


def test_verbose_reaches_errors(api):
    with api.config.patch(verbose=True), pytest.raises(Unsupported, match="TRACE CALL"):
        compiled(breaks, fullgraph=True)(vector())
    assert "TRACE" not in str(vkcompile.report())
