"""Printing, logging and warnings wait for the graph, and the program cannot tell."""

import contextlib
import io
import logging
import logging.handlers
import os
import sys
import traceback
import unittest
import warnings

import pytest
import torch
import vkcompile
from oracle import observed, reasons, report

BACKENDS = ["eager", "cpu", "vulkan"]


@pytest.fixture(autouse=True)
def fresh():
    vkcompile.reset()


@pytest.fixture
def logger():
    """One of its own, with a handler whose format shows all that a record has from its caller."""
    made = logging.getLogger("test_output")
    handler = logging.StreamHandler(io.StringIO())
    handler.setFormatter(
        logging.Formatter("%(levelname)s %(pathname)s:%(lineno)d %(funcName)s %(message)s")
    )
    made.handlers, made.filters, made.propagate, made.disabled = [handler], [], False, False
    made.setLevel(logging.INFO)
    return made


def take(stream):
    text = stream.getvalue()
    stream.seek(0)
    stream.truncate()
    return text


def both(f, backend="cpu", **options):
    return f, vkcompile.compile(f, backend=backend, **options)


def printed(f, *args):
    with contextlib.redirect_stdout(io.StringIO()) as stream:
        result = f(*args)
    return observed(result), stream.getvalue()


@pytest.mark.parametrize("backend", BACKENDS)
def test_print_shows_values_as_they_were(backend):
    def f(x, w, step, history, table):
        y, items = x * 2, [x]
        print(step, x, y, w, y * w, x.shape, type(x), {3, 1}, sep=" | ", end="!\n", flush=True)
        print(f"{y} {y.sum():.2f} {y.sum().item()}", items, history, table, file=None)
        y.add_(1)
        x.mul_(3)
        items.append((y, y.max().item()))
        history.append(y.sum().item())
        table["y"] = y
        print(x, y, items, history, table, end=f"{y[0]}\n")
        history.append(0)
        return y.add_(1)

    plain, compiled = both(f, backend, fullgraph=True)
    w = torch.nn.Parameter(torch.ones(2))
    for step in range(4):
        got, expected = (
            printed(each, torch.tensor([1.0, step]), w, step, [0.5] * step, {"a": 1})
            for each in (compiled, plain)
        )
        assert got == expected
    assert report()["uncompiled"] == []
    assert len(report()["recompiles"]) <= 1


def test_print_between_ops_leaves_one_graph(capsys):
    def f(x):
        for step in range(3):
            x = x + 1
            print(step, x.sum().item(), file=sys.stderr if step else sys.stdout)
        return x

    vkcompile.compile(f, backend="vulkan")(torch.zeros(2))
    assert capsys.readouterr() == ("0 2.0\n", "1 4.0\n2 6.0\n")
    assert (reasons(), [graph["runs"] for graph in report()["graphs"]]) == ([], [1])


def test_a_growing_list_of_tensors_stops_being_traced_again():
    def f(x, kept):
        kept.append(x + 1)
        print(kept)

    (plain, compiled), theirs, ours = both(f, "eager"), [], []
    for _ in range(30):
        assert printed(compiled, torch.ones(1), ours) == printed(plain, torch.ones(1), theirs)
    assert not any(entry["past_limit"] for entry in report()["recompiles"])


def test_a_stream_that_is_swapped_in_and_read_back():
    def f(x, stream):
        print("outer", x)
        with contextlib.redirect_stdout(stream):
            print("inner", x + 1)
        print("outer", x + 2)
        return stream.getvalue()

    got, expected = (printed(each, torch.ones(1), io.StringIO()) for each in both(f))
    assert got == expected
    assert [entry["reason"] for entry in report()["breaks"]] == ["call to StringIO.getvalue()"]


class Watcher:
    """A stream, an argument or a filter that looks at the program's state and changes it."""

    def __init__(self):
        self.state, self.seen = [], []

    def look(self, *args, **kwargs):
        self.seen.append(len(self.state))
        self.state.append("looked")
        return "text"

    write = flush = filter = __repr__ = look


@pytest.mark.parametrize(
    "arrange, emit",
    [
        (lambda w, log: None, lambda w, log: print("x", file=w)),
        (lambda w, log: None, lambda w, log: print([w])),
        (lambda w, log: setattr(sys, "stdout", w), lambda w, log: print("x")),
        (lambda w, log: setattr(sys.stdout, "write", w.look), lambda w, log: print("x")),
        (lambda w, log: None, lambda w, log: log.info("%s", w)),
        (lambda w, log: log.addFilter(w), lambda w, log: log.info("x")),
        (lambda w, log: log.handlers[0].setStream(w), lambda w, log: log.info("x")),
        (lambda w, log: setattr(log.handlers[0], "emit", w.look), lambda w, log: log.info("x")),
        (
            lambda w, log: log.handlers[0].setFormatter(
                type("Own", (logging.Formatter,), {"format": w.look})()
            ),
            lambda w, log: log.info("x"),
        ),
        (
            lambda w, log: setattr(warnings, "showwarning", w.look),
            lambda w, log: warnings.warn("x", stacklevel=1),
        ),
    ],
)
def test_whatever_could_see_the_state_is_a_break(arrange, emit, logger):
    def f(watcher):
        watcher.state.append("before")
        emit(watcher, logger)
        watcher.state.append(len(watcher.state))

    results, handler = [], logger.handlers[0]
    for each in both(f):
        watcher, logger.filters = Watcher(), []
        logger.handlers = [logging.StreamHandler(handler.stream)]
        with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings():
            warnings.simplefilter("always")
            arrange(watcher, logger)
            each(watcher)
        results.append((watcher.state, watcher.seen))
    assert results[0] == results[1] and results[0][1]
    assert [entry["id"] for entry in report()["breaks"]] == ["VK0011"]


def test_a_stream_that_starts_to_watch_is_noticed():
    def f(watcher, stream):
        watcher.state.append(1)
        print("x", end="", file=stream)

    compiled, watcher, stream = vkcompile.compile(f, backend="cpu"), Watcher(), io.StringIO()
    compiled(watcher, stream)
    stream.write = watcher.look
    compiled(watcher, stream)
    assert (stream.getvalue(), watcher.seen) == ("x", [2, 3])


def test_a_native_method_in_a_handlers_place_is_a_break(logger):
    def f(records):
        logger.info("x")
        return len(records)

    logger.handlers[0].handle = (records := []).append
    assert vkcompile.compile(f, backend="cpu")(records) == 1


def closed_file():
    stream = io.StringIO()
    stream.close()
    return stream


def broken_pipe():
    reader, writer = os.pipe()
    os.close(reader)
    return io.TextIOWrapper(io.FileIO(writer, "w"), write_through=True)


def ascii_only():
    return io.TextIOWrapper(io.BytesIO(), "ascii")


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("make_stream", [closed_file, broken_pipe, ascii_only])
@pytest.mark.parametrize("size", [2, 1 << 19])
def test_a_print_that_raises_does_so_in_its_place(make_stream, size, backend):
    def f(x, log, stream):
        log.append(torch.rand(2))
        x.add_(1)
        print("first", x[0])
        try:
            with torch.no_grad():
                print("größe", x[0], file=stream)
                x.add_(torch.rand(()))
                log.append("skipped")
                print("skipped")
        except (ValueError, OSError) as error:
            log += [repr(error), traceback.extract_tb(error.__traceback__)[-1].line]
        print("last", x[0])
        return x[0], log, torch.rand(2), torch.is_grad_enabled()

    results = []
    for each in both(f, backend):
        torch.manual_seed(0)
        with contextlib.closing(make_stream()) as stream:
            results.append([printed(each, torch.zeros(size), [], stream) for _ in range(2)])
    assert results[0] == results[1]


def test_output_is_made_once_when_the_graph_fails(capsys):
    def f(x, index):
        print("before", x)
        y = x[index]
        print("after")
        return y

    with pytest.raises(IndexError):
        vkcompile.compile(f, backend="cpu")(torch.ones(1), torch.tensor([5]))
    assert capsys.readouterr().out == "before tensor([1.])\n"


def test_a_long_loop_prints_as_it_goes():
    def f(x):
        for step in range(1000):
            x = x + 1
            print(step, x.item())
        return x

    got, expected = (printed(each, torch.zeros(())) for each in both(f, "eager", fullgraph=True))
    assert got == expected
    assert sum(graph["runs"] for graph in report()["graphs"]) >= 1000 // 129
    assert not any(entry["past_limit"] for entry in report()["recompiles"])


class Prefixed(logging.LoggerAdapter):
    def process(self, msg, kwargs):
        return f"[{self.extra['tag']}] {msg}", kwargs


@pytest.mark.parametrize("backend", BACKENDS)
def test_logging_gives_the_same_records(logger, backend):
    adapters = logging.LoggerAdapter(logger, {"tag": 1}), Prefixed(logger, {"tag": 2})

    def helper(x):
        logger.warning("for the caller: %s", x, stacklevel=2)

    def f(x, step):
        y = x + 1
        logger.debug("not shown %s", y)
        logger.info("step %d: %s, %.2f", step, y, y.sum().item(), extra={"loss": y})
        logging.getLogger("test_output").error(f"{y.max():.1f}")
        logger.log(25, "%(y)s", {"y": y})
        helper(y.add_(1))
        for adapter in adapters:
            adapter.info("adapted %s", y)
        return y.add_(1)

    plain, compiled = both(f, backend, fullgraph=True)
    for step in range(3):
        got, expected = (
            (observed(each(torch.ones(2), step)), take(logger.handlers[0].stream))
            for each in (compiled, plain)
        )
        assert got == expected and expected[1].count("\n") == 6
    assert [graph["runs"] for graph in report()["graphs"]] == [3]


def test_a_disabled_logger_is_a_guard(logger):
    def f(x, watcher):
        logger.debug("%s %s", watcher, x + 1, exc_info=True)
        return x * 2

    compiled, watcher = vkcompile.compile(f, backend="cpu"), Watcher()
    compiled(torch.ones(1), watcher)
    assert (reasons(), watcher.seen) == ([], [])
    logger.setLevel(logging.DEBUG)
    compiled(torch.ones(1), watcher)
    assert "text tensor([2.])" in logger.handlers[0].stream.getvalue()


def test_logging_sees_what_the_traced_code_has_set(logger):
    handler, other = logger.handlers[0], io.StringIO()

    def f(x):
        logger.info("first %s", x)
        logger.disabled = True
        logger.info("never")
        logger.disabled = False
        stream, handler.stream = handler.stream, other
        logger.info("second %s", x + 1)
        handler.stream = stream

    got, expected = ((each(torch.ones(1)), take(handler.stream), take(other)) for each in both(f))
    assert got == expected and "second" in expected[2]


def test_files_and_the_root_logger(tmp_path, caplog, logger):
    def f(x, records):
        logger.info("to files %s", x)
        logging.warning("to the root %s", x + 1)
        return len(records)

    logger.handlers = [
        logging.FileHandler(tmp_path / "plain"),
        logging.handlers.RotatingFileHandler(tmp_path / "rotating", maxBytes=999),
    ]
    compiled = vkcompile.compile(f, backend="cpu", fullgraph=True)
    assert [compiled(torch.ones(1), caplog.records) for _ in range(2)] == [1, 2]
    assert caplog.messages == ["to the root tensor([2.])"] * 2
    for handler in logger.handlers:
        handler.close()
    assert [path.read_text() for path in tmp_path.iterdir()] == ["to files tensor([1.])\n" * 2] * 2


def test_assert_logs(logger):
    def f(x, output):
        before = len(output)
        logger.info("%s", x + 1)
        logger.info("again")
        return before, list(output)

    for each in both(f, fullgraph=True):
        with unittest.TestCase().assertLogs(logger) as captured:
            lines = ["INFO:test_output:tensor([2.])", "INFO:test_output:again"]
            assert each(torch.ones(1), captured.output) == (0, lines)


class Slow(UserWarning):
    pass


def warns(x):
    warnings.warn(f"sum {x.sum():.1f}", stacklevel=1)
    warnings.warn("for the caller", DeprecationWarning, 2)
    warnings.warn(message="by keyword", category=Slow, stacklevel=1)
    warnings.warn(Slow("an instance", x.sum().item()), stacklevel=1)


@pytest.mark.parametrize("action", ["always", "default", "module", "ignore"])
def test_warnings_have_their_place_and_follow_the_filters(action):
    def f(x, caught):
        for _ in range(2):
            warns(x + 1)
        return len(caught)

    results = []
    for each in both(f, fullgraph=True):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter(action)
            counts = [each(torch.ones(2), caught) for _ in range(2)]
        results.append((counts, [(repr(w.message), w.filename, w.lineno) for w in caught]))
    assert results[0] == results[1]


def test_a_warning_that_is_an_error_is_raised_in_its_place():
    def f(x):
        try:
            warns(x.add_(1))
            x.add_(1)
        except Slow as error:
            return x, str(error)

    compiled = vkcompile.compile(f, backend="cpu")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        assert compiled(torch.zeros(1)) is None
        warnings.simplefilter("error", Slow)
        assert compiled(torch.zeros(1)) == (1, "by keyword")
