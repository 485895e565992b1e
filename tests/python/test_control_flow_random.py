"""Random nests of `cond` and `while_loop`, against plain Python."""

import random

import pytest
import torch
import vkcompile
from oracle import observed, report
from test_control_flow import BACKENDS, PLAIN

# Small whole numbers keep every comparison exact on every backend.
EXPRESSIONS = [
    "({a} + {b}) % 7",
    "({a} * {b}) % 5 - 2",
    "{a}.flip(0)",
    "{a}.t().contiguous().t()",
    "{a}[:1].expand_as({b})",
    "torch.where({a} > {b}, {a}, weight)",
    "({a} @ {b}.t() @ weight) % 9",
    "({a} - {b}.amax(1, keepdim=True)).clone().relu_()",
    "{a}",
]
PREDICATES = [
    "{a}.sum() > {b}.sum()",
    "{a}[0, 0] % 2",
    "{a}[:1, :1] >= 1",
    "{a}.max().item() > 3",
    "{a}.shape[0] > 3",
    "flag",
]
RESULTS = [("{a}, {b}", "{x}, {y}"), ("[{a}, ({b}, None)]", "{x}, ({y}, _)")]


class Writer:
    def __init__(self, seed):
        self.random, self.lines, self.count = random.Random(seed), [], 0

    def name(self):
        self.count += 1
        return f"v{self.count}"

    def fill(self, template, names):
        return template.format(a=self.random.choice(names), b=self.random.choice(names))

    def line(self, depth, text):
        self.lines.append("    " * depth + text)

    def function(self, depth, parameters, names, result):
        name = self.name()
        self.line(depth, f"def {name}({', '.join(parameters)}):")
        names = self.block(depth + 1, [*names, *(each for each in parameters if each[0] == "v")])
        self.line(depth + 1, "return " + self.fill(result, names[-4:]))
        return name

    def block(self, depth, names):
        for _ in range(self.random.randint(1, 3)):
            kind = self.random.random() if depth < 4 else 1
            x, y = self.name(), self.name()
            if kind < 0.35:
                result, targets = self.random.choice(RESULTS)
                yes, no = (self.function(depth, [self.name()], names, result) for _ in range(2))
                predicate = self.random.choice(PREDICATES)
                call = self.fill(f"flow.cond({predicate}, {yes}, {no}, ({{b}},))", names)
                self.line(depth, f"{targets.format(x=x, y=y)} = {call}")
            elif kind < 0.55:
                parameters = ["i", self.name(), self.name()]
                body = self.function(depth, parameters, names, "i + 1, {a}, {b}")
                start = self.random.choice(["0", "torch.tensor(0)"])
                test = "lambda i, t, _: t.sum() % 4 > i"
                call = self.fill(f"flow.while_loop({test}, {body}, ({start}, {{a}}, {{b}}))", names)
                self.line(depth, f"_, {x}, {y} = {call}")
            else:
                for target in (x, y):
                    value = self.fill(self.random.choice(EXPRESSIONS), names)
                    self.line(depth, f"{target} = {value}")
            names = [*names, x, y]
        return names


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("seed", range(20))
def test_random_program(seed, backend):
    vkcompile.reset()
    writer = Writer(seed)
    name = writer.function(0, ["flow", "flag", "weight", "v0"], ["weight"], "{a}, {b}")
    source = "\n".join(writer.lines)
    namespace = {"torch": torch}
    exec(source, namespace)
    compiled = vkcompile.compile(namespace[name], backend=backend, fullgraph=True)
    torch.manual_seed(seed)
    for call, rows in enumerate([3, 3, 4, 2, 5, 4]):
        arguments = call == 5, *torch.randint(-3, 6, (2, rows, 3)).float()
        expected = namespace[name](PLAIN, *arguments)
        assert observed(compiled(vkcompile, *arguments)) == observed(expected), source
    assert report()["uncompiled"] == [], source
