"""Writes random Python programs that always end.

Every variable, attribute and entry is named after the kind of value that it holds, so most
operations succeed. In a template, `<kind>` is an expression and `<@kind>` a place to assign to.
"""

import random
import re
import textwrap

PRELUDE = """
import collections, contextlib, copy, functools, itertools, operator, sys, torch
import io, logging, math, warnings
from vkcompile import graph_break

out, logger = io.StringIO(), logging.Logger("program", logging.INFO)
logger.addHandler(logging.StreamHandler(out))
logger.handlers[0].setFormatter(logging.Formatter("%(funcName)s:%(lineno)d %(message)s"))

class Box:
    shared = 1
    def bump(self, by):
        self.int += by
        return self.int
    @property
    def size(self):
        return len(self.list)

class Slotted(Box):
    __slots__ = ("int", "list", "iter")
    def bump(self, by):
        return super().bump(by) + 1

class Countdown:
    def __init__(self, left):
        self.left = left % 4
    def __iter__(self):
        log.append("iter")
        return self
    def __next__(self):
        if self.left <= 0:
            raise StopIteration
        self.left -= 1
        return self.left

class Scope:
    def __init__(self, swallows):
        self.swallows = swallows
    def __enter__(self):
        log.append("enter")
        return len(log)
    def __exit__(self, kind, error, traceback):
        log.append(("exit", kind))
        return self.swallows and kind is not GeneratorExit

@contextlib.contextmanager
def pushed(items, item):
    items.append(item)
    try:
        yield item
    finally:
        log.append(len(items))

def echo(value):
    try:
        for _ in range(3):
            value = (yield value) or value + 1
    finally:
        log.append(("closed", value))

Pair = collections.namedtuple("Pair", "first second")

class Tally(list):
    def __getitem__(self, index):
        log.append("item")
        return super().__getitem__(index)
    def __radd__(self, other):
        return [len(other), len(self)]

class Number:
    def __init__(self, value):
        self.value = value
    def __index__(self):
        log.append("index")
        return self.value
    def __lt__(self, other):
        log.append("less")
        return self.value < other.value
    def __eq__(self, other):
        log.append("equal")
        return self.value == other
    def __repr__(self):
        return f"Number({self.value})"
    def __radd__(self, other):
        return other + self.value

def spread(a=1, /, *rest, b=2, **others):
    return a + b * len(rest) + sum(others.values())

def picky(value):
    if value % 3 == 1:
        raise ValueError(value) if value % 2 else StopIteration(value)
    return value

def like(model, kind):
    made = kind()
    for name in KINDS:
        setattr(made, name, getattr(model, name))
    return made
"""


def _choices(text):
    return [choice.strip() for choice in re.split(r"\n| ; ", text) if choice.strip()]


EXPRESSIONS = {
    "int": """
        0 ; 1 ; 2 ; -1 ; 7 ; (<int> + <int>) ; (<int> - <int>) ; (<int> * <int> % 11)
        (<int> // <int>) ; len(<list>) ; len(<dict>) ; len(<set>) ; len(<deque>) ; len(<str>)
        <list>[<index>] ; <list>[-1] ; <deque>[<index>] ; <dict>[<key>] ; <dict>.get(<key>, 5)
        <list>.pop() ; <dict>.pop(<key>, 3) ; <dict>.setdefault(<key>, <int>) ; <deque>.popleft()
        sum(<list>) ; sum(<dict>.values()) ; sum(<set>) ; max(<list>, default=0) ; min(<int>, <int>)
        next(<iter>) ; next(<iter>, -5) ; next(<iter>, -6) ; <box>.bump(<int>) ; <box>.size
        <box>.shared ; Box.shared ; getattr(<box>, "extra", 4) ; (<int> if <bool> else <int>)
        <list>.count(<int>) ; <list>.index(<int>) ; int(<float>) ; int(<bool>) ; <tensor>.shape[0]
        <func>(<int>) ; <func>(<int>) ; <gen>.send(<int>) ; next(<gen>, 8) ; int(<tensor>.sum() > 0)
        (graph_break() or <int>) ; sum(itertools.islice(<iter>, 2)) ; <tuple>[0]
        spread(*<list>, b=<int>) ; spread(**<dict>) ; (<int> + Number(<int>)) ; len(<rows>)
        <list>[Number(<int>)] ; min(map(Number, <tuple>)).value ; <list>.index(Number(<int>))
        functools.reduce(operator.sub, <list>) ; Pair(*<tuple>[:2]).second ; picky(<int>)
        max(<dict>.values(), key=picky) ; round(<float>) ; <tensor>.stride(0)
        (<tensor> > 0).sum().item() ; int(<tensor>[0, 1]) ; int(<tensor>.max()) ; len(caught)
        math.floor(<float>) ; abs(<int>) ; len(out.getvalue())""",
    "float": """
        0.5 ; -0.0 ; 2.0 ; (<float> + <int>) ; (<float> * 0.5) ; (<int> / 4) ; -<float>
        abs(<float>) ; max(<float>, <float>) ; <tensor>[1, 0].item() ; float(<tensor>.min())
        <tensor>.max().item() ; float(max(<float>, <int>)) ; (1 / (<float> // 2)) // 1
        sum([<float>, <int>]) ; (math.sqrt(<float>) // 0.5)""",
    "str": """
        "a" ; "bc" ; str(<int>) ; f"{ <int>}:{<float>}" ; (<str> + <str>)[:5] ; <str>.upper()
        repr(<list>)[-6:] ; f"{ <dict> }"[-8:] ; "-".join(map(str, <list>))[:6] ; <str>[::-1]
        repr(<rows>)[-7:] ; ("%s" % (<tuple>,))[:6] ; repr(sys.exception())[:9] ; f"{ <int>:3}"
        type(<iter>).__name__ ; str(<set>)[:9] ; f"{<tensor>}" ; f"{<tensor>[0, 0]:.1f}"
        ("%d %s" % (<float>, <list>)) ; "{}{:3}".format(<dict>, <int>) ; str([<tensor>, <bool>])""",
    "tuple": """
        (<int>, <int>) ; tuple(<list>) ; (*<deque>, 1) ; (<tuple> + <tuple>)[:4]
        divmod(<int>, 3) ; Pair(<int>, <int>) ; <tuple>[::-1] ; tuple(<set>)""",
    "list": """
        [] ; [<int>, <int>, <int>] ; list(<list>) ; <list>[1:] ; <list>[:<int>] ; sorted(<set>)
        (<list> + <list>)[:6] ; list(<dict>.values()) ; list(<deque>) ; sorted(<list>, key=abs)
        [item + <int> for item in <list>[:3] if <bool>] ; list(itertools.islice(<iter>, 3))
        <list>.copy() ; [*<tuple>, <int>] ; max(<list>, <list>) ; (<list> or <list>)
        <rows>[<index>] ; <rows>[<index>] ; <rows>.pop() ; max(<rows>) ; sum(<rows>, [])[:5]
        Tally(<list>) ; copy.copy(<list>) ; (<list> * 2)[:5] ; list(reversed(<deque>))""",
    "rows": """
        [<list>, <list>] ; ([<list>] * 2) ; <rows>[::-1] ; sorted(<rows>) ; list(<rows>)
        (<rows> + <rows>)[:3] ; [list(row) for row in zip(*<rows>)] ; copy.deepcopy(<rows>)""",
    "dict": """
        {} ; {<key>: <int>, <key>: <int>} ; dict(<dict>) ; {**<dict>, "a": <int>} ; <dict>.copy()
        (<dict> | <dict>) ; dict.fromkeys(<list>, 1) ; collections.OrderedDict(<dict>)
        collections.defaultdict(int, <dict>) ; {item: <int> for item in <tuple>}
        collections.Counter(<list>) ; dict(zip(<tuple>, <iter>)) ; dict(<dict>.items())""",
    "set": """
        set() ; {<int>, <int>} ; set(<list>) ; (<set> | <set>) ; (<set> - <set>) ; <set>.copy()
        {item % 3 for item in <list>}""",
    "deque": "collections.deque(<list>) ; collections.deque(<tuple>, 3)",
    "box": "like(<box>, Box) ; like(<box>, Slotted)",
    "iter": """
        iter(<list>) ; iter(<list>) ; iter(<tuple>) ; iter(<dict>.values()) ; iter(<deque>)
        iter(range(<int>)) ; reversed(<list>) ; reversed(<tuple>) ; map(abs, <iter>) ; <gen>
        filter(None, <list>) ; map(sum, zip(<iter>, <list>)) ; map(sum, enumerate(<iter>))
        (item + 1 for item in <list>) ; itertools.chain(<list>, <iter>) ; itertools.count(<int>)
        map(len, <dict>.items()) ; Countdown(<int>) ; map(abs, <set>)
        map(picky, <iter>) ; filter(picky, <iter>) ; itertools.takewhile(picky, <iter>)
        itertools.dropwhile(picky, <iter>) ; itertools.filterfalse(picky, <iter>)
        itertools.accumulate(<iter>) ; itertools.cycle(<iter>) ; itertools.islice(<iter>, 1, 5, 2)
        itertools.starmap(max, itertools.pairwise(<iter>)) ; itertools.compress(<iter>, <list>)
        map(sum, itertools.zip_longest(<iter>, <list>, fillvalue=1)) ; iter(<list>.pop, 2)
        itertools.chain.from_iterable(<rows>) ; reversed(<dict>.values()) ; iter(<set>)""",
    "gen": "echo(<int>)",
    "func": """
        abs ; <box>.bump ; <list>.count ; (lambda value, by=<int>: value + by + <@int>)
        functools.partial(spread, b=<int>) ; <list>.pop""",
    "tensor": """
        (<tensor> + <tensor>) ; (<tensor> * <float>) ; (<tensor> - <int>) ; <tensor>.t()
        <tensor>.clone() ; <tensor>.flip(0) ; <tensor>[:] ; <tensor>.relu() ; torch.ones(2, 2)
        <tensor>.contiguous() ; <tensor>.reshape(4).view(2, 2) ; <tensor>.add_(1)
        torch.full((2, 2), <float>) ; <tensor>.clamp(max=max(<float>, 1)) ; (<tensor> * <bool>)""",
    "bool": """
        (<int> < <int>) ; (<int> == <int>) ; (<int> in <list>) ; (<key> in <dict>) ; bool(<set>)
        (<int> in <set>) ; (<list> is <list>) ; (<box> is <box>) ; (<list> == <list>)
        (<dict> == <dict>) ; (not <list>) ; (not <dict>) ; (not <deque>) ; (<bool> and <bool>)
        (<str> < <str>) ; hasattr(<box>, "extra") ; isinstance(<box>, Slotted) ; (<@int> % 2 == 0)
        (<tensor> is <tensor>) ; (<float> > 0) ; (<set> <= <set>) ; (<int> in <deque>)
        (<list> in <rows>) ; (<rows> == <rows>) ; (<tuple> < <tuple>) ; any(map(picky, <tuple>))
        (<func> == <func>) ; (<int> in <dict>.values()) ; (<deque> == <deque>)
        bool(<tensor>[0, 0]) ; (not <tensor>.min()) ; (<tensor>.max().item() > <int>)""",
    "index": "0 ; -1 ; 1 ; (<@int> % 3)",
    "key": '"a" ; "b" ; 1 ; True ; <@int> ; <@str> ; (1, <@int>)',
    "error": "ValueError(<int>) ; KeyError(<str>) ; IndexError ; StopIteration",
    "caught": "Exception ; Exception ; LookupError ; (ValueError, RuntimeError)",
    "iterable": "<list> ; <iter> ; <gen> ; <deque> ; <dict>.values() ; range(<int>) ; <set>",
}
EXPRESSIONS = {kind: _choices(text) for kind, text in EXPRESSIONS.items()}
KINDS = tuple(EXPRESSIONS)[: list(EXPRESSIONS).index("bool")]

STATEMENTS = _choices("""
    graph_break() ; graph_break() ; log.append(<int>) ; log.append(<int>) ; log.append(<bool>)
    log.append(<str>) ; log.append(<tuple>) ; log.append(<list>) ; log.append(list(<dict>))
    log.append(<tensor> + 0) ; <@int> += <int> ; <@float> *= 0.5 ; <@int>, <@int> = <int>, <int>
    <list>.append(<int>) ; <list>.append(<int>) ; <list>.extend(<list>[:2]) ; <list>.clear()
    <list>.insert(<int>, <int>) ; <list>[<index>] = <int> ; del <list>[<index>] ; <list>.sort()
    <list>.reverse() ; <list>.remove(<int>) ; <list>[1:] = <tuple> ; <@list> += <tuple>[:2]
    <@int>, *<@list> = <list> ; <dict>[<key>] = <int> ; <dict>[<key>] = <int> ; del <dict>[<key>]
    <dict>[<key>] += 1 ; <dict>.update(<dict>) ; <dict>.clear() ; log.append(<dict>.popitem())
    <set>.add(<int>) ; <set>.discard(<int>) ; <set>.remove(<int>) ; <set>.update(<list>)
    <@set> |= <set> ; <@set> -= <set> ; <set>.clear() ; <deque>.append(<int>)
    <deque>.appendleft(<int>) ; <deque>.rotate(<int>) ; <deque>.extend(<tuple>) ; <deque>.pop()
    <box>.extra = <int> ; del <box>.extra ; vars(<box>)["extra"] = <int> ; Box.shared = <int>
    Slotted.shared = <int> ; <gen>.close() ; log.append(<gen>.throw(<error>))
    log.append(next(<iter>, None)) ; log.append(next(<gen>, None)) ; <tensor>.mul_(0.5)
    <tensor>[0] = <float> ; <tensor>[:, 1].add_(<int>) ; <@tensor> += <tensor>.clone()
    <rows>.append(<list>) ; <rows>[<index>] = <list> ; <rows>.sort(key=len) ; <rows>.reverse()
    <dict>.move_to_end(<key>) ; <@dict> |= <dict> ; <list>.sort(key=picky, reverse=<bool>)
    <list>.extend(itertools.islice(<iter>, 3)) ; <deque>.remove(<int>) ; log.append(<set>.pop())
    <box>.__class__ = Box ; <box>.__dict__.update(extra=<int>) ; assert <bool>, <str>
    <deque>.extendleft(<list>) ; <@set> &= <set> ; del <list>[::2] ; <@int>, <@int> = <tuple>
    print(<int>, <list>, <tensor>, file=out) ; print(<dict>, <rows>, sep=<str>, file=out)
    print(<float>, <set>, <tuple>, file=out) ; print(<tensor>, Number(<int>), file=out)
    logger.info("%s %s", <tensor>, <list>) ; logger.debug(<str>) ; logger.warning("%d", <int>)
    warnings.warn(<str>) ; assert <tensor>.max() > 0, <str> ; assert not (<tensor> > 9).any()
    torch._check(<bool>) ; log.append(<float>) ; log.append(<tensor>[<int> % 2] + 0)
""")

# `...` is a block, `...loop` a block in a loop, `#` a number that makes a name unique, and `$`
# all the variables.
_LIMIT = "    turns# += 1\n    if turns# > 3: break\n"
COMPOUNDS = [
    "if <bool>:\n    ...",
    "if <bool>:\n    ...\nelse:\n    ...",
    "if <bool>:\n    raise <error>",
    "if <bool>:\n    return <int>",
    f"turns# = 0\nfor <@int> in <iterable>:\n{_LIMIT}    ...loop",
    f"turns# = 0\nfor <@int> in <iterable>:\n{_LIMIT}    ...loop\nelse:\n    ...",
    f"turns# = 0\nwhile <bool>:\n{_LIMIT}    ...loop",
    "try:\n    ...\nexcept <caught> as error#:\n    log.append(repr(error#))\n    ...",
    "try:\n    ...\nexcept <caught>:\n    ...\n    raise\nelse:\n    ...",
    # In CPython a generator that yields while it closes is left to the garbage collector.
    "try:\n    ...\nfinally:\n    ...cleanup",
    "with Scope(<bool>) as <@int>:\n    ...",
    "with pushed(<list>, <int>):\n    ...",
    "with contextlib.suppress(<caught>), torch.no_grad():\n    ...",
    "try:\n    ...\nexcept <caught> as error#:\n    raise <error> from error#",
    "match <list>:\n  case [int1, *list1] if <bool>:\n    ...\n  case _:\n    ...",
    "match <dict>:\n  case {'a': int0, **dict1}:\n    ...",
]
DEFINITIONS = [
    "def inner#(value):\n    ...func\n    return value + <int>\n<@func> = inner#",
    "def inner#():\n    ...gen\n    yield <int>\n<@gen> = inner#()",
    "def inner#():\n    ...gen\n    yield <int>\n<@iter> = inner#()",
    # These share no cells with `main`, so they are in no cycle and close when they are dropped.
    "def inner#($):\n    ...own\n    yield <int>\n<@gen> = inner#($)\nnext(gen0, None)",
    "def inner#($):\n    ...own\n    yield <int>\nlog.append(next(inner#($)))",
    "def inner#($):\n    ...own\n    yield <int>\n"
    f"turns# = 0\nfor int0 in inner#($):\n{_LIMIT}    ...loop",
]
YIELDS = [
    "yield <int>",
    "try:\n    yield <int>\n    ...\nfinally:\n    log.append(<int>)",
    "with Scope(False):\n    ...\n    yield <int>",
    "<@int> = (yield <int>) or 0",
    "yield from <tuple>",
    "yield from echo(<int>)",
]
LOCALS = [f"{kind}{number}" for kind in KINDS for number in range(2)]
GLOBALS = [f"global_{kind}" for kind in KINDS]


class Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.names = 0
        # A program that keeps to a few kinds makes its statements meet on the same objects.
        self.favourites = self.random.sample(KINDS, 2)

    def choose(self, templates):
        weights = [
            8 if any(f"{kind}>" in template for kind in self.favourites) else 1
            for template in templates
        ]
        return self.random.choices(templates, weights)[0]

    def place(self, kind):
        homes = ["{}0", "{}0", "{}0", "{}1", "global_{}", "box0.{}", "global_box.{}", "table['{}']"]
        return self.random.choice(homes).format(kind)

    def expand(self, template, depth, calls):
        def fill(match):
            kind = match[2]
            if match[1] or (kind in KINDS and (depth <= 0 or self.random.random() < 0.6)):
                return self.place(kind)
            # Only the outermost function calls others, so there is no recursion.
            options = [option for option in EXPRESSIONS[kind] if calls or "<func>" not in option]
            return self.expand(self.choose(options), depth - 1, calls)

        return re.sub(r"<(@?)([a-z]+)>", fill, template)

    def template(self, depth, scope, in_loop):
        roll = self.random.random()
        if scope in ("gen", "own") and self.random.random() < 0.3:
            return self.random.choice(YIELDS)
        if depth > 0 and roll < 0.22:
            return self.random.choice(COMPOUNDS)
        if scope == "main" and roll < 0.31:
            return self.random.choice(DEFINITIONS)
        if in_loop and roll < 0.36:
            return "if <bool>: " + self.random.choice(["break", "continue"])
        if roll < 0.55:
            kind = self.random.choice([*KINDS, *self.favourites * 5])
            forms = [form for form in EXPRESSIONS[kind] if "<func>" not in form]
            return f"<@{kind}> = " + self.random.choice([f"<{kind}>", *forms])
        return self.choose(STATEMENTS)

    def statement(self, depth, scope, in_loop):
        self.names += 1
        template = self.template(depth, scope, in_loop).replace("#", str(self.names))
        template = template.replace("$", ", ".join(LOCALS))
        lines = []
        for line in template.splitlines():
            inner = line.strip().removeprefix("...")
            if inner in ("func", "gen", "own"):
                body = "" if inner == "own" else f"nonlocal {', '.join(LOCALS)}\n"
                body += f"global {', '.join(GLOBALS)}\n" + self.block(max(depth, 1), inner, False)
                lines.append(textwrap.indent(body, "    "))
            elif inner == "cleanup" and scope != "main":
                lines.append(textwrap.indent(self.block(0, "func", False), "    "))
            elif inner in ("", "loop", "cleanup"):
                body = self.block(depth - 1, scope, in_loop or inner == "loop")
                lines.append(textwrap.indent(body, "    "))
            else:
                lines.append(self.expand(line, 2, scope == "main" and "def " not in template))
        return "\n".join(lines)

    def block(self, depth, scope, in_loop):
        count = self.random.randint(1, 3)
        return "\n".join(self.statement(depth, scope, in_loop) for _ in range(count))

    def main(self):
        parts = [f"global {', '.join(GLOBALS)}"]
        for _ in range(self.random.randint(3, 10)):
            part = self.statement(2, "main", False)
            if self.random.random() < 0.7:
                part = (
                    f"try:\n{textwrap.indent(part, '    ')}\n"
                    "except Exception as error:\n    log.append(repr(error))"
                )
            parts.append(part)
        results = [*self.favourites, self.random.choice(KINDS)]
        parts.append("return " + self.expand(", ".join(f"<{kind}>" for kind in results), 1, True))
        return f"def main({', '.join(LOCALS)}):\n" + textwrap.indent("\n".join(parts), "    ")


def write_program(seed):
    """The source of `main`, which takes LOCALS and runs in a namespace that has run PRELUDE."""
    return Writer(seed).main()
