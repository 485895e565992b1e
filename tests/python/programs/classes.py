import abc
import collections
import collections.abc
import dataclasses
import enum
import functools
import types
import typing

from programs import breaks, outcome, step


class Base:
    made = 0

    def __init__(self, value):
        step()
        self.value = value

    def total(self):
        return self.value

    @classmethod
    def of(cls, value):
        return cls(value)

    @staticmethod
    def double(value):
        return value * 2

    @property
    def half(self):
        step()
        return self.value / 2

    @half.setter
    def half(self, value):
        self.value = value * 2

    @functools.cached_property
    def square(self):
        return self.value * self.value


class Left(Base):
    def total(self):
        step()
        return super().total() + 1


class Right(Base):
    def total(self):
        parent = super()
        step()
        return parent.total() * 3

    @classmethod
    def of(cls, value):
        return super(Right, cls).of(value + 1)


class Both(Left, Right):
    pass


def inheritance(x):
    both = Both.of(x)
    step()
    both.half = both.half + Both.double(1)
    checks = isinstance(both, (int, Right)), issubclass(Both, Left), type(both) is Both
    return both.total(), both.square is both.square, sorted(vars(both)), checks, Both.__name__


def class_attribute_counter(x):
    before = Base.made
    Base.made += 1
    step()
    grown = Both.made - before
    Base.made = before
    return grown


class Slotted:
    __slots__ = ("a", "b")


class Checked:
    def __set_name__(self, owner, name):
        self.name = "_" + name

    def __get__(self, instance, owner):
        step()
        return getattr(instance, self.name, "unset")

    def __set__(self, instance, value):
        setattr(instance, self.name, value + 1)


class Dynamic:
    field = Checked()

    @property
    def broken(self):
        return self.nothing_here

    def __getattr__(self, name):
        step()
        if name.startswith(("_", "nothing")):
            raise AttributeError(name)
        return name.upper()


def attributes_and_descriptors(x):
    slotted, dynamic = Slotted(), Dynamic()
    slotted.a = x
    step()
    unset = dynamic.field
    dynamic.field = x
    had = hasattr(slotted, "a"), hasattr(slotted, "b"), hasattr(dynamic, "nothing")
    del slotted.a
    errors = outcome(lambda: Base(1).missing), outcome(lambda: Base.missing)
    return unset, dynamic.field, dynamic.other, dynamic.broken, had, hasattr(slotted, "a"), errors


class Vector:
    def __init__(self, *items):
        self.items = list(items)

    def __add__(self, other):
        step()
        if not isinstance(other, Vector):
            return NotImplemented
        return Vector(*(a + b for a, b in zip(self, other)))

    def __radd__(self, other):
        return Vector(*[other + item for item in self])

    def __imul__(self, other):
        self.items = [item * other for item in self.items]
        return self

    def __neg__(self):
        return Vector(*[-item for item in self])

    def __len__(self):
        step()
        return len(self.items)

    def __getitem__(self, index):
        return self.items[index]

    def __lt__(self, other):
        return len(self) < len(other)

    def __format__(self, spec):
        return f"vector{spec}"

    def __repr__(self):
        return f"Vector of {len(self)}"


def operators_and_protocols(x):
    v = 1 + (Vector(x, 2) + Vector(3, x))
    v *= 2
    return (
        (-v).items,
        bool(Vector()),
        Vector() > v,
        v == v,
        v != Vector(),
        2 in Vector(1, 2),
        [*reversed(Vector(1, 2))],
        f"{v:x} {v!r} {v!s}",
        outcome(lambda: v + 1),
        outcome(lambda: v <= v),
    )


@breaks
def tensor_defers_to_an_object(x):
    return (x + Vector(1)).items


@dataclasses.dataclass
class Config:
    scale: float = 2.0
    names: list = dataclasses.field(default_factory=list)

    def __post_init__(self):
        step()
        self.names.append("made")


@dataclasses.dataclass(frozen=True, slots=True, order=True)
class Point:
    x: int
    y: int = 0


def data_classes(x):
    config = dataclasses.replace(Config(), scale=3.0)
    step()
    frozen = outcome(setattr, Point(1), "x", 2)[0]
    names = [field.name for field in dataclasses.fields(config)]
    return (
        x * config.scale,
        config.names,
        Point(1) == Point(1, 0),
        Point(1) < Point(2),
        frozen,
        names,
    )


class Color(enum.Enum):
    RED = 1
    BLUE = 2


class Level(enum.IntEnum):
    LOW = 1
    HIGH = 5


class Mode(str, enum.Enum):
    FAST = "fast"


def enums(x):
    color = Color(2)
    step()
    table = {Color.RED: x, Color.BLUE: -x}
    return (
        table[color],
        color.name,
        color is Color["BLUE"],
        [c.value for c in Color],
        Level.HIGH > Level.LOW,
        Level.HIGH + 1,
        Mode.FAST == "fast",
        f"{color}",
    )


Pair = collections.namedtuple("Pair", "left right")


class Span(typing.NamedTuple):
    start: int
    stop: int = 9

    def size(self):
        return self.stop - self.start


def named_tuples_and_namespaces(x):
    pair = Pair(x, right=2)
    step()
    left, right = pair._replace(right=3)
    space = types.SimpleNamespace(a=x)
    space.b = pair.right
    step()
    return pair, left * right, Span(4).size(), pair._asdict(), vars(space), typing.cast(int, 1)


class Shape(abc.ABC):
    @abc.abstractmethod
    def area(self): ...


class Square(Shape):
    def __new__(cls, side):
        self = super().__new__(cls)
        step()
        self.side = side
        return self

    def area(self):
        return self.side**2


def abstract_classes(x):
    square = Square(x)
    kinds = collections.abc.Mapping, collections.abc.Sequence
    return (
        square.area(),
        isinstance(square, Shape),
        [isinstance([], k) for k in kinds],
        isinstance(1, int | str),
    )


def pattern_matching(x):
    def sort(subject):
        step()
        match subject:
            case 0 | "zero":
                return "nothing"
            case [first, *rest] if rest:
                return first, rest
            case {"key": value, **others}:
                return value, others
            case Point(a, y=0):
                return a
            case Color.RED:
                return "red"
            case int(n) | float(n):
                return n * x
            case _:
                return None

    subjects = 0, (x, 1), {"key": x, "z": 1}, Point(4), Point(4, 1), Color.RED, 2.5, "text"
    return [sort(subject) for subject in subjects]


def objects_that_refer_to_each_other(x):
    a, b = Base(x), Base(x + 1)
    a.other, b.other, a.method = b, a, b.total
    step()
    return a.other.other is a, a.method(), a.method.__self__ is b


class Noisy:
    def __init__(self, log):
        self.log = log

    def __del__(self):
        self.log.append("finalised")


def finalizers_run_in_order(x):
    log = []
    noisy = Noisy(log)
    step()
    log.append("before")
    del noisy
    log.append("after")
    Noisy(log)
    several = [Noisy(log), Noisy(log)]
    step()
    del several
    return list(log)
