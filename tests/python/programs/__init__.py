"""Programs that cover the language. Each takes a tensor and returns all that it observed.

`step()` marks a place where a test may put a graph break.
"""


def step():
    pass


def breaks(program):
    """Marks a program that has something which only CPython can do."""
    program.has_breaks = True
    return program


def outcome(function, *args, **kwargs):
    try:
        return function(*args, **kwargs)
    except Exception as error:
        return type(error).__name__, str(error)
