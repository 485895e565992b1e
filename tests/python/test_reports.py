"""What a report says, and how each view shows it."""

import linecache
import logging
import random
import re
import runpy
import threading
import unicodedata

import numpy
import pytest
import torch
import vkcompile
from report_harness import (
    compiled,
    current,
    marked,
    parse_json,
    parse_sarif,
    report_of,
    vector,
)
from vkcompile import graph_break

HEADING = "Most recent bytecode instructions traced (max 20):"


@pytest.fixture(autouse=True)
def fresh():
    vkcompile.reset()


def own_frames(entry):
    return [frame for frame in entry["stack"] if frame["file"] == __file__]


def read(x):
    return x.sum().item()


def twice(x):
    graph_break()
    y = x.sin()
    return y * [1, 2][read(y) > 0]


def test_a_break_has_the_users_stack_even_after_a_resume():
    def caller(f):
        return f(vector())

    f = compiled(twice, backend="cpu")
    for _ in range(100):
        caller(f)
    breaks = {entry["id"]: entry for entry in parse_json(vkcompile.report().to_json())["breaks"]}
    entry = breaks["VK0002"]
    assert [marked(frame) for frame in own_frames(entry)] == [
        "caller(f)",
        "f(vector())",
        "read(y)",
        "x.sum().item()",
    ]
    assert entry["stack"][entry["stack_index"]]["function"] == "read"
    assert (entry["file"], entry["line"]) == (__file__, read.__code__.co_firstlineno + 1)
    assert "item" in entry["reason"] and "float32[]" in entry["reason"]
    assert own_frames(entry)[-2]["attempt"] == "calling `read`"
    began = [frame["segment_began"] for frame in own_frames(entry)]
    assert began == [0, 0, twice.__code__.co_firstlineno + 1, 0]
    assert (entry["count"], entry["read_backs"]) == (100, 100) and entry["seconds"] > 0
    assert (breaks["VK0009"]["count"], breaks["VK0009"]["read_backs"]) == (100, 0)


@pytest.mark.parametrize("dynamic", [None, False])
def test_there_is_one_entry_for_each_place_and_reason(dynamic):
    def f(x, call):
        call()
        return x.sum().tolist() + x.tolist()[0]

    @vkcompile.disable
    def hook1(): ...

    @vkcompile.disable
    def hook2(): ...

    f = compiled(f, dynamic=dynamic)
    for size in range(1, 13):
        f(torch.ones(size, dtype=torch.int32 if size % 2 else None), hook1 if size < 4 else hook2)
    breaks = current()["breaks"]
    assert sorted(entry["count"] for entry in breaks) == [3, 9, 12, 12]
    seconds = [entry["seconds"] for entry in breaks]
    assert seconds == sorted(seconds, reverse=True)


@pytest.mark.parametrize(
    "f, calls, expected",
    [
        (lambda x, n: x + 1 if n > 3 else x, [(2, 5), (2, 1)], "n was 5, now 1; (n > 3)"),
        (
            lambda x, n: x + n if len(x) > 4 else x,
            [(5, 0), (6, 0), (3, 0)],
            "x.shape was (6,), now (3,)",
        ),
        (lambda x, n: x.sum() + n, [(5, 0), (6, 0), (1, 0)], "x.shape was (6,), now (1,)"),
    ],
)
def test_a_recompile_gives_both_values(f, calls, expected):
    f = compiled(f)
    for size, n in calls:
        f(torch.ones(size), n)
    assert current()["recompiles"][-1]["guard"].startswith(expected)


def test_the_other_side_of_a_branch_is_no_recompile():
    def f(x, items):
        for _ in items:
            x = x + 1 if x.sum() > 0 else x - 1
        return x

    f = compiled(f)
    for sign in (1, -1):
        f(vector() * sign, (n for n in "ab"))
    assert current()["recompiles"] == []


@pytest.mark.parametrize(
    "f, reason",
    [
        (lambda x: logging.getLevelName(1), "call to logging.getLevelName()"),
        (lambda x: numpy.sin(1.0), "call to numpy.sin()"),
        (lambda x: x.tolist(), "Tensor.tolist of float32[4]"),
    ],
)
def test_a_reason_has_the_actual_names(f, reason):
    assert report_of(f)["breaks"][0]["reason"].startswith(reason)


def test_recompiles_host_ops_and_uncompiled_regions_are_in_every_view():
    helper = vkcompile.disable(lambda x: x)

    def f(x, mode):
        return helper(torch.linalg.inv(x.diag()) if mode == "invert" else x + 1)

    f = compiled(f, backend="cpu")
    f(vector(), "add"), f(vector(), "invert"), f(vector().double(), "invert")
    report = vkcompile.report()
    first, second, *_ = [entry["guard"] for entry in parse_json(report.to_json())["recompiles"]]
    assert first.startswith("mode was 'add', now 'invert'; (mode == 'invert')")
    assert "float32" in second and "float64" in second
    for start in ("host op: ", "uncompiled: ", f"recompile: {first}"):
        assert "\n" + start in str(report)
    rules = {result["ruleId"] for result in parse_sarif(report.to_sarif())["results"]}
    assert rules == {"VK0018", "host", "uncompiled", "recompile"}


class Breaks:
    def stop(self, *args):
        graph_break(msg="inner cause")
        return True

    __setattr__ = __getattr__ = __getitem__ = __setitem__ = __add__ = __bool__ = __call__ = stop


@pytest.mark.parametrize(
    "statement, attempt",
    [
        ("b.attr = x", "storing attribute `attr`"),
        ("b.other", "reading attribute `other`"),
        ("b[0]", "reading a subscript"),
        ("b[0] = x", "storing to a subscript"),
        ("b + x", "applying operator `+`"),
        ("if b: x += 1", "testing a condition"),
        ("b(x)", "calling `Breaks.stop`"),
    ],
)
def test_a_break_names_the_operation_and_the_inner_cause(statement, attempt):
    namespace = {"Breaks": Breaks}
    exec(f"def f(x):\n    b = Breaks()\n    {statement}", namespace)
    [entry] = report_of(namespace["f"])["breaks"]
    outer, inner = entry["stack"][-2:]
    assert (outer["line"], outer["attempt"], inner["function"]) == (3, attempt, "Breaks.stop")
    assert "inner cause" in entry["reason"]
    assert attempt in entry["reason"] or attempt.startswith("calling")
    assert f"while {attempt}" in str(vkcompile.report())


def test_recent_bytecode_is_kept_without_running_the_users_code():
    class Touchy:
        def __repr__(self):
            raise SystemExit

    def f(x, touchy=Touchy()):
        y = x + 1 + 2 + 3 + 4 + 5 + 6 + 7 + 8
        return [touchy, y, graph_break()]

    [entry] = report_of(f)["breaks"]
    last = entry["bytecode"][-1]
    assert len(entry["bytecode"]) == 20
    assert last["name"] == "CALL" and last["stack"][:2] == ["<Touchy>", "float32[4]"]
    report = vkcompile.report()
    assert HEADING not in str(report)
    with vkcompile.config.patch(verbose=True):
        text = str(report)
    assert len(re.findall(r"^TRACE \w+ ", text.partition(HEADING)[2], re.M)) == 20
    assert "TRACE LOAD_CONST 8 [float32[4]]" in text and "the current segment began" in text


def test_a_constant_too_long_to_print_does_not_stop_the_program():
    f = eval(f"lambda x: (0x{'f' * 5000}, x.tolist())")
    assert compiled(f)(vector()) == f(vector())
    with vkcompile.config.patch(verbose=True), pytest.raises(vkcompile.Unsupported, match="<int>"):
        compiled(f, fullgraph=True)(vector())


def test_threads_do_not_mix_their_bytecode():
    both_tracing = threading.Barrier(2, timeout=60)

    @vkcompile.assume_constant_result
    def meet():
        both_tracing.wait()

    namespace = {"meet": meet, "graph_break": graph_break}
    for name in ("left", "right"):
        exec(f"def {name}(x):\n {name} = x\n meet()\n graph_break('{name}')", namespace)
    threads = [
        threading.Thread(target=compiled(namespace[name]), args=[1]) for name in ("left", "right")
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    names = [set(re.findall("left|right", str(entry))) for entry in current()["breaks"]]
    assert sorted(names, key=min) == [{"left"}, {"right"}]


def width(text):
    return sum(
        0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF")
        for c in text
    )


def under_carets(text):
    """The part of the first source excerpt that a terminal shows above its carets."""
    source, carets = re.search(r"^( *\d+ \| .*)\n( +\| +\^+)", text, re.M).groups()
    return "".join(
        c for i, c in enumerate(source) if carets.index("^") < width(source[: i + 1]) <= len(carets)
    )


@pytest.mark.parametrize(
    "encoding, newline, letters",
    [
        ("utf-8", "\n", "aé日😀\t\u0301"),
        ("utf-8", "\r\n", "aé日\t"),
        ("utf-8", "\r", "aé\f"),
        ("utf-8-sig", "\r\n", "aé日\x1b\u202e\u2028"),
        ("latin-1", "\n", "aé\x9b"),
        ("shift_jis", "\r\n", "a日"),
    ],
)
def test_carets_are_right_in_files_as_people_save_them(tmp_path, encoding, newline, letters):
    generator = random.Random(0)
    for number in range(6):
        noise = "a" + "".join(generator.choices(letters, k=12))
        lines = [f"def f(x):\t_ = '{noise}'; return x.sum().item() or 1"]
        if not encoding.startswith("utf-8"):
            lines.insert(0, f"# coding: {encoding}")
        path = tmp_path / f"naïve {number}.py"
        path.write_bytes((newline.join(lines) + newline).encode(encoding))
        [entry] = report_of(runpy.run_path(str(path))["f"])["breaks"]
        frame, report = entry["stack"][-1], vkcompile.report()
        assert (frame["line"], frame["source"]) == (len(lines), lines[-1])
        assert marked(frame) == under_carets(str(report)) == "x.sum().item()"
        assert not re.search("[\x1b\x9b\u202e\u2028\f\t\r]", str(report))
    place = parse_sarif(report.to_sarif(tmp_path))["results"][0]["locations"][0]["physicalLocation"]
    assert place["artifactLocation"]["uri"] == "na%C3%AFve%205.py"
    assert place["region"]["startColumn"] == lines[-1].index("x.sum") + 1


def test_code_with_no_file(monkeypatch):
    source = "\ndef f(x):\n    return 'é', x.tolist()\n"
    cell = len(source), None, source.splitlines(True), "<cell>"
    monkeypatch.setitem(linecache.cache, "<cell>", cell)
    for file, expected in [("<cell>", "x.tolist()"), ("<text>", "")]:
        namespace = {}
        exec(compile(source, file, "exec"), namespace)
        [entry] = report_of(namespace["f"])["breaks"]
        assert (entry["file"], entry["line"], marked(entry["stack"][-1])) == (file, 3, expected)
        report = vkcompile.report()
        assert f"--> {file}:3" in str(report)
        [location] = parse_sarif(report.to_sarif())["results"][0]["locations"]
        assert location == {"message": {"text": f"{file}:3"}}


def test_a_message_stays_text():
    message = "\x1b]0;title\x07\nbreak[VK0000]: [link](1) {0} \ud800"
    [entry] = report_of(lambda x: graph_break(message))["breaks"]
    report = vkcompile.report()
    assert message[:-1] in entry["reason"]
    assert "\x1b" not in str(report) and "\nbreak[VK0000]" not in str(report)
    assert re.sub("\x1b\\[[0-9;]*m", "", report.to_text(color=True)) == str(report)
    assert r"\[link\](1) {{0}}" in parse_sarif(report.to_sarif())["results"][0]["message"]["text"]


def test_explain_reports_one_call_alone():
    for _ in range(2):
        report = vkcompile.explain(twice)(vector())
        assert (report.graph_count, report.graph_break_count, report.op_count) == (2, 2, 3)
    assert str(vkcompile.report()) == "No compiled code ran.\n"
