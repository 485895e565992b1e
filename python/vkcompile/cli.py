"""The `vkcompile` command."""

import argparse
import contextlib
import os
import re
import sys
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import NoReturn, TextIO

import vkcompile
from vkcompile import _backends, _builtin, _engine, _entries, _program

_DOC_PREFACE = """# Kinds of graph break

`vkcompile doc ID` prints one section of this page, and `vkcompile doc --all` writes all of it.
In the examples, `torch` and `vkcompile` are imported, and `f` is compiled and given a vector of
four floats.
"""


def _fail(message: object) -> NoReturn:
    print(f"vkcompile: error: {message}", file=sys.stderr)
    raise SystemExit(2)


def _count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of 0 or more")
    return int(text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="vkcompile", description=vkcompile.__doc__)
    parser.add_argument("--version", action="version", version=f"vkcompile {_engine.VERSION}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, action: object, summary: str) -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=summary, description=summary)
        added.set_defaults(action=action)
        return added

    run = command("run", _run, "Run a program, with torch.compile meaning vkcompile.")
    explain = command("explain", _explain, "Run a program and report its graph breaks.")
    emit = command("emit", _emit, "Run a program and write out its graphs and kernels.")
    command("devices", _devices, "List the Vulkan devices, best first.")
    doc = command("doc", _doc, "Describe a kind of graph break, or list them all.")

    for each in (run, explain, emit):
        each.add_argument(
            "--backend", choices=_backends.NAMES, help="override the program's choice"
        )
        each.add_argument(
            "--torch", choices=_builtin.CHOICES, help="by default, the real one if it is installed"
        )
    explain.add_argument("--format", choices=("text", "json", "sarif"), default="text")
    explain.add_argument("-o", "--output", metavar="FILE", help="write the report here")
    explain.add_argument("--verbose", action="store_true", help="show the recent bytecode too")
    explain.add_argument(
        "--max-breaks", type=_count, metavar="N", help="exit with 1 if there are more than N"
    )
    emit.add_argument("-o", "--output", metavar="DIR", required=True, help="the folder to fill")
    for each in (explain, emit):
        each.add_argument("--entry", metavar="NAME", help="compile this function or module class")
    for each in (run, explain, emit):
        # As one argument, so that a `--` among the program's own is kept.
        each.add_argument(
            "argv",
            nargs=argparse.PARSER,
            metavar="PROGRAM.py",
            help="the program and its arguments",
        )
    which = doc.add_mutually_exclusive_group()
    which.add_argument("id", nargs="?", metavar="ID", help="such as VK0001")
    which.add_argument("--all", action="store_true", help="describe every kind")
    return parser


def _prepare(options: argparse.Namespace) -> str:
    """Checks what can be checked before the program starts, and returns its path."""
    if options.argv[0] == "--":
        del options.argv[0]
    path = _program.locate(options.argv[0])
    _backends.override = options.backend
    try:
        _builtin.choose(options.torch)
        if options.backend is not None:
            _backends.choose(options.backend)
    except (ModuleNotFoundError, RuntimeError) as error:
        _fail(error)
    return path


def _run(options: argparse.Namespace) -> int:
    path = _prepare(options)
    _program.after_import("torch", lambda: vkcompile.install())
    _program.run(path, options.argv)
    return 0


def _run_to_end(path: str, options: argparse.Namespace) -> None:
    """Returns if the program succeeds, once its threads have finished too."""

    def watch() -> None:
        vkcompile.install()
        vkcompile._load()
        _engine.shared_engine().keep_history()
        _entries.compile_modules(options.entry)

    _program.after_import("torch", watch)
    process = os.getpid()
    try:
        _program.run(path, options.argv, options.entry and _entries.FunctionFinder(options.entry))
    except SystemExit as request:
        if request.code not in (None, 0):
            raise
    threading._shutdown()  # type: ignore[attr-defined]
    if os.getpid() != process:
        raise SystemExit
    if options.entry is not None and options.entry not in _entries.found:
        _fail(f"--entry: found no function and no call of a module class named {options.entry!r}")


def _has_loaded() -> bool:
    """False if the program never imported PyTorch, which cannot be done once it has ended."""
    return "vkcompile._compiled" in sys.modules


@contextlib.contextmanager
def _report_stream(options: argparse.Namespace, program: str) -> Iterator[TextIO]:
    if options.output is None:
        stream = open(os.dup(1), "w", encoding="utf-8")
        if options.format != "text":
            os.dup2(2, 1)  # the program's own output would spoil the document
    elif os.path.exists(options.output) and os.path.samefile(options.output, program):
        _fail(f"the report would overwrite the program {options.output!r}")
    else:
        try:
            stream = open(options.output, "w", encoding="utf-8")
        except OSError as error:
            _fail(f"cannot write {options.output!r}: {error.strerror}")
    with stream:
        yield stream


def _render(report: vkcompile.Report, form: str, stream: TextIO, folder: str) -> str:
    if form != "text":
        return (report.to_json() if form == "json" else report.to_sarif(folder)) + "\n"
    is_plain = os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
    return report.to_text(color=stream.isatty() and not is_plain)


def _explain(options: argparse.Namespace) -> int:
    path, process, printed = _prepare(options), os.getpid(), sys.stdout
    folder = os.getcwd()
    vkcompile.config.verbose = options.verbose
    with _report_stream(options, path) as stream:
        try:
            _run_to_end(path, options)
        finally:
            if os.getpid() == process:
                report = vkcompile.report() if _has_loaded() else vkcompile.Report(_engine.Report())
                if not printed.closed:
                    printed.flush()
                stream.write(_render(report, options.format, stream, folder))
    found = report.graph_break_count
    if options.max_breaks is not None and found > options.max_breaks:
        limit = f"--max-breaks is {options.max_breaks}"
        print(f"vkcompile: {found} graph break{'s' * (found > 1)}, and {limit}", file=sys.stderr)
        return 1
    return 0


def _write_artifacts(folder: Path) -> None:
    graphs = _engine.shared_engine().artifacts() if _has_loaded() else []
    for number, (listing, kernels) in enumerate(graphs):
        (folder / f"graph{number}.txt").write_text(listing, encoding="utf-8")
        for index, (name, spirv, assembly, wgsl) in enumerate(kernels):
            stem = f"graph{number}_kernel{index}_" + re.sub(r"\W+", "_", name)[:60]
            (folder / f"{stem}.spv").write_bytes(spirv)
            for suffix, text in ("spvasm", assembly), ("wgsl", wgsl):
                if text:
                    (folder / f"{stem}.{suffix}").write_text(text, encoding="utf-8")
    total = sum(len(kernels) for _, kernels in graphs)
    print(
        f"vkcompile: wrote {len(graphs)} graph(s) and {total} kernel(s) to {folder}",
        file=sys.stderr,
    )


def _emit(options: argparse.Namespace) -> int:
    # "auto" may mean eager PyTorch, which has no kernels to write.
    if options.backend in (None, "auto"):
        options.backend = "vulkan" if _engine.vulkan_devices() else "cpu"
    path, process, folder = _prepare(options), os.getpid(), Path(options.output).absolute()
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        _fail(f"cannot make the folder {options.output!r}: {error.strerror}")
    try:
        _run_to_end(path, options)
    finally:
        if os.getpid() == process:
            _write_artifacts(folder)
    return 0


def _devices(options: argparse.Namespace) -> int:
    devices = _engine.vulkan_devices()
    for number, (name, kind, driver, version, _) in enumerate(devices):
        print(f"{number}: {name} ({kind}; Vulkan {version}; {driver})")
    if not devices:
        print("No Vulkan device. Install your GPU's Vulkan driver, or Mesa's lavapipe.")
    print('The "cpu" and "eager" backends need no device.')
    return 0


def _doc(options: argparse.Namespace) -> int:
    pages = _engine.break_pages()
    if options.all:
        print(_DOC_PREFACE, *pages.values(), sep="\n", end="")
    elif options.id is None:
        print("\n".join(page.partition("\n")[0].lstrip("# ") for page in pages.values()))
    elif options.id.upper() in pages:
        print(pages[options.id.upper()], end="")
    else:
        _fail(f"no kind of break has the id {options.id!r}; `vkcompile doc` lists them")
    return 0


def main() -> int:
    options = _parser().parse_args()
    status: int = options.action(options)
    return status
