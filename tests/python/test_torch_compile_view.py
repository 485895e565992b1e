"""The report's list of where torch.compile would break. None of this needs TorchDynamo.

Each program marks the lines to expect, as TorchDynamo 2.14 was seen to treat them.
"""

import inspect
import json
import logging
import random
import re
import textwrap

import pytest
import torch
import vkcompile
from cli_harness import vkcompile as cli
from cli_harness import write
from report_harness import parse_json

PRELUDE = """
import bisect, contextlib, functools, logging, random, re, threading, time, torch, warnings
from torch import nn
"""
PROGRAMS = {
    "what it traces and we need not": """
        @functools.lru_cache
        def scale(n):
            return n**-0.5
        def f(x):
            assert (x > -100).all(), "too small"
            x = x * scale(4) * random.random()
            x[x > 0] = 0
            label = re.sub("a", "b", "label"), f"{x.sum()}"
            return max(x.sum(), x.mean()), torch.distributions.Normal(x, 1.0).sample()
    """,
    "straight-line breaks": """
        def f(x):
            print("start")  # break GB0059
            logging.getLogger("quiet").debug("step")  # break GB0291
            started = time.time()  # break GB0007
            x = x * x.sum().item()  # break GB0124
            if x.sum() > 0:  # break GB0170
                x = x + 1
            assert x.sum() > -100, f"{started}"  # break GB0170
            return x[x > 0]  # break GB0036
    """,
    "what we trace and it does not": """
        def f(x):
            best = x[x.argmax()]  # break GB0033
            if random.random() < 2:  # break GB0170
                x = x + best
            return x
    """,
    "what stays in our graph": """
        lock = threading.Lock()
        def f(x):
            warnings.warn("slow", ImportWarning)  # break GB0007
            torch._check(float(x.sum()) > -100)  # break GB0124
            x = x + bisect.bisect_left([1, 2], 2)  # break GB0007
            with lock:  # skips_function GB0142
                return x + 1
    """,
    "arguments decide": """
        def f(x):
            labels = x.argsort()
            known = nn.functional.one_hot(labels, 4)
            counted = nn.functional.one_hot(labels)  # break GB0246
            leaf = torch.ones(4, requires_grad=True)  # break GB0225
            sizes = range(len(x))
            steps = range(labels.max())  # break GB0124
            return known + counted + leaf
    """,
    "a loop hides the rest of its function, but not of its callees": """
        def inner(x):
            print("a")  # break GB0059
            return x * x.sum().item()  # break GB0124
        def f(x):
            for _ in range(2):
                x = inner(x)  # skips_function GB0059
            print("never traced")
            return x
    """,
    "every caller breaks": """
        class Leaf(nn.Module):
            def forward(self, x):
                return x * x.sum().item()  # break GB0124
        model = nn.Sequential(Leaf())
        def middle(x):
            try:
                return model(x)  # skips_function GB0124
            finally:
                pass
        def f(x):
            x = middle(x + 1)  # break GB0124
            return x.tolist()  # break GB0109
    """,
    "with blocks": """
        @contextlib.contextmanager
        def own():
            yield
        def f(x):
            with torch.no_grad():
                print("resumes")  # break GB0059
            with own():
                print("does not")  # skips_function GB0059
            return x + 1
    """,
    "generators and comprehensions": """
        def values(x):
            for each in x:
                yield each.item()  # skips_function GB0124
        def f(x):
            first = [each.item() for each in x]  # break GB0124
            second = list(values(x))  # skips_function GB0124
            return x + first[0] + second[0]
    """,
    "no resuming inside an attribute": """
        class Box:
            @property
            def size(self):
                print("reading")  # break GB0059
                return 2
        def f(x):
            return x * Box().size  # skips_function GB0059
    """,
    "recurrent layers": """
        rnn = nn.GRU(4, 4)
        def f(x):
            return rnn(x[None])[0]  # skips_function GB0014
    """,
    "nothing is compiled once no tensor is left": """
        def f(x):
            total = x.sum().item()  # break GB0124
            print(total)
    """,
}


def source_of(name):
    return PRELUDE + textwrap.dedent(PROGRAMS[name])


def marks(source):
    found = (re.search(r"# (\w+) (GB\d+)$", line) for line in source.split("\n"))
    return [(number, *mark.groups()) for number, mark in enumerate(found, 1) if mark]


def view(report):
    return json.loads(report.to_json())["torch_compile"]


def rows(entries):
    return [(entry["line"], entry["effect"], entry["gb_id"]) for entry in entries]


def define(source):
    namespace = {}
    exec(compile(source, "program.py", "exec"), namespace)
    return namespace["f"]


@pytest.mark.parametrize("name", PROGRAMS)
def test_lines_effects_and_ids(name):
    source = source_of(name)
    report = vkcompile.explain(define(source))(torch.tensor([1.0, -2, 3, 4]))
    assert rows(parse_json(report.to_json())["torch_compile"]) == marks(source)


def test_a_caller_points_at_the_cause():
    def inner(x):
        return x.sum().item()

    def outer(x):
        for _ in range(2):
            x = x + inner(x)
        return x

    cause, caller = view(vkcompile.explain(outer)(torch.ones(2)))
    assert cause["line"] == inspect.getsourcelines(inner)[1] + 1
    assert cause["source"].strip() == "return x.sum().item()"
    assert caller["cause"] == cause["cause"] == {"file": __file__, "line": cause["line"]}
    assert "inner()" in caller["reason"]
    assert caller["hints"][0] == cause["hints"][0] and "loop" in caller["hints"][1]


def test_it_lasts_through_warm_calls_until_reset():
    def f(x):
        logging.getLogger("quiet").info("step")
        return x + 1

    vkcompile.reset()
    compiled = vkcompile.compile(f, backend="eager")
    compiled(torch.ones(2))
    first = view(vkcompile.report())
    for size in range(2, 6):
        compiled(torch.ones(size))
    assert len(first) == 1 and view(vkcompile.report()) == first
    vkcompile.reset()
    assert view(vkcompile.report()) == []


def test_looking_runs_none_of_the_programs_code():
    touched = []

    class Watchful(type):
        def __getattribute__(cls, name):
            touched.append(name)
            return super().__getattribute__(name)

    class Items(tuple, metaclass=Watchful):
        def __iter__(self):
            touched.append("iter")
            return iter(())

        def __repr__(self):
            touched.append("repr")
            return ""

    def f(x, items):
        random.choice([items])
        return x + 1

    items = Items([torch.ones(1)])
    touched.clear()
    assert len(view(vkcompile.explain(f)(torch.ones(2), items))) == 1
    assert touched == []


def test_random_nests_of_blocks():
    """A break resumes only if every block around it is one that TorchDynamo can enter again."""
    blocks = [
        ("if x is not None:", "", True),
        ("with torch.no_grad():", "", True),
        ("with contextlib.nullcontext():", "", True),
        ("with contextlib.suppress(KeyError):", "", False),
        ("for _ in range(2):", "", False),
        ("try:", "except KeyError: pass", False),
    ]
    rng = random.Random(0)
    for _ in range(40):
        nest = rng.choices(blocks, weights=[3, 3, 3, 1, 1, 1], k=rng.randrange(4))
        effect = "break" if all(resumes for *_, resumes in nest) else "skips_function"
        # Padding makes jumps long enough to need EXTENDED_ARG.
        body = "y = x\n" * rng.choice([0, 300]) + f"x.sum().item()  # {effect} GB0124\n"
        for opening, closing, _ in nest:
            body = f"{opening}\n{textwrap.indent(body, '    ')}{closing}\n"
        source = f"{PRELUDE}def f(x):\n{textwrap.indent(body, '    ')}    return x + 1\n"
        assert rows(view(vkcompile.explain(define(source))(torch.ones(2)))) == marks(source), source


def test_command_line(tmp_path):
    source = source_of("every caller breaks").lstrip() + (
        "torch.compile(f)(torch.ones(2))\n"
        "import sys\n"
        "assert 'torch._dynamo.symbolic_convert' not in sys.modules\n"
    )
    program = write(tmp_path, source)
    as_json = cli(tmp_path, "explain", "--backend", "eager", "--format", "json", program)
    assert as_json.returncode == 0, as_json.stderr
    assert rows(parse_json(as_json.stdout)["torch_compile"]) == marks(source)

    text = cli(tmp_path, "explain", "--backend", "eager", program).stdout
    ours, theirs = text.split("With torch.compile in place of vkcompile (4 lines):")
    assert "break[VK" in ours and "torch.compile[" not in ours and "break[VK" not in theirs
    assert theirs.count("torch.compile[GB0124]: would break here") == 2
    assert theirs.count("torch.compile[GB0124]: would give up this function") == 1
    assert theirs.count(f"program.py:{marks(source)[0][0]}") == 3
