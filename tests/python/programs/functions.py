import functools
import math
import operator

from programs import breaks, outcome, step

LIMIT = 3


def every_kind_of_parameter(x):
    def f(a, b=2, /, c=3, *rest, d, e=5, **more):
        step()
        return a, b, c, rest, d, e, more

    return f(x, d=1), f(1, 2, 3, 4, 5, d=x, z=6, a=7), f(*[x, 1], **{"d": 2}, **{"c": 0})


def closures_share_cells(x):
    total = x

    def add(y):
        nonlocal total
        step()
        total = total + y

    adders = [lambda k=k: add(k) for k in range(3)]
    for adder in adders:
        adder()
    late = [lambda: i for i in range(2)]
    return total, [f() for f in late]


def recursive_closure(x):
    def power(n):
        step()
        return x if n == 1 else x * power(n - 1)

    return power(LIMIT), power.__name__, power.__qualname__


def decorators_and_annotations(x):
    def twice(f):
        @functools.wraps(f)
        def wrapper(*args, **kwargs):
            return f(f(*args, **kwargs))

        return wrapper

    @twice
    def shift(t: "Tensor", by: int = 1) -> "Tensor":  # noqa: F821
        """Adds."""
        step()
        return t + by

    step()
    return shift(x), shift.__name__, shift.__doc__, shift.__wrapped__.__annotations__


def globals_written_and_deleted(x):
    global scratch
    scratch = x + 1
    step()
    seen = scratch
    del scratch
    return seen, outcome(lambda: scratch)  # noqa: F821


def unbound_variables(x):
    def local():
        if x is None:
            y = 1
        step()
        return y

    def free():
        def read():
            return z  # noqa: F821

        z = 1
        del z
        return read()

    return outcome(local), outcome(free)


def unpacking(x):
    a, (b, *c), *d, e = x, "xyz", 1, 2, 3
    step()
    rows = [*x, *range(2)]
    first, second = (v for v in (a, b))

    def wrong(value):
        p, q = value

    def short(value):
        p, *_, q = value

    errors = [outcome(wrong, v) for v in ([1], [1, 2, 3], 5)], outcome(short, [1])
    return first, second, c, d, e, rows, errors


def comprehensions(x):
    i = "kept"
    grid = [[i * j for j in range(3) if j] for i in range(3)]
    step()
    scaled = {name: x * k for k, name in enumerate("ab", 1) if step() is None}
    return grid, scaled, sorted({n % 3 for n in range(9)}), i, [y for v in grid if (y := sum(v))]


def conditions(x):
    n = x.shape[0]
    step()
    return 0 < n <= 9, n and "yes", [] or None, not n, x if n > 99 else -x, n is None, n in (1, 2)


def loops_with_else(x):
    log = []
    for i in range(5):
        if i == 1:
            continue
        step()
        if i == 3:
            break
        log.append(i)
    else:
        log.append("unreached")
    while len(log) < 4:
        step()
        log.append(x * len(log))
    else:
        log.append("done")
    return log


def strings(x):
    name, width = "loss", 7
    step()
    return (
        f"{name!r:>{width}} {x.shape[0]:03d} {1.5:.2f}",
        f"{x.dtype} {tuple(x.shape)} {x.shape} {name=}",
        "%s-%d" % (name, 3),
        "{} {k}".format(1, k=[2]),
        "-".join(str(n) for n in x.shape),
        name.upper().split("O"),
        name[::-1],
        [c for c in "añ"],
    )


def arithmetic(x):
    n = x.numel()
    step()
    return (
        divmod(-n, 4),
        2**100 // n,
        round(n / 7, 2),
        math.sqrt(n) + math.pi,
        math.prod(x.shape),
        abs(-n) << 2 | 1,
        int("12") + float(n),
        pow(n, 2, 5),
        outcome(lambda: n // 0),
        sum(0.1 for _ in range(10)),
    )


def partials_and_getters(x):
    scale = functools.partial(lambda a, b, c=1: step() or a * b + c, x, c=2)
    step()
    again = functools.partial(scale, c=3)
    get = operator.itemgetter(1, 0)
    step()
    return (
        scale(2),
        again(4),
        get([x, 1]),
        operator.attrgetter("shape")(x),
        functools.reduce(operator.mul, [x, x, 2]),
    )


def imports_of_loaded_modules(x):
    import os.path
    from collections import abc

    import torch.nn.functional as F

    step()
    return F.relu(x), os.sep, abc.Sized.__name__


def bad_calls(x):
    def f(a):
        return a

    return (
        outcome(lambda: f(**{"a": 1}, **{"a": 2})),
        outcome(lambda: f(*3)),
        outcome(lambda: f(**3)),
    )


@breaks
def arguments_that_do_not_fit(x):
    def f(a):
        return a

    return outcome(f), outcome(f, 1, 2), outcome(f, b=1), outcome(3), outcome(len, 3)


@breaks
def frames_seen_from_inside(x):
    y = x + 1
    step()
    seen = sorted(locals())
    return seen, eval("y * 2"), "LIMIT" in globals(), sorted(vars())


@breaks
def class_defined_inside(x):
    class Scale:
        factor = 2

        def __call__(self, t):
            step()
            return t * self.factor + x

    return Scale()(x)
