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
from vkcompile import _backends, _engine, _errors, _program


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
    explain.add_argument("--format", choices=("text", "json"), default="text")
    explain.add_argument("-o", "--output", metavar="FILE", help="write the report here")
    explain.add_argument("--verbose", action="store_true", help="show the recent bytecode too")
    explain.add_argument(
        "--max-breaks", type=_count, metavar="N", help="exit with 1 if there are more than N"
    )
    emit.add_argument("-o", "--output", metavar="DIR", required=True, help="the folder to fill")
    for each in (run, explain, emit):
        # As one argument, so that a `--` among the program's own is kept.
        each.add_argument(
            "argv",
            nargs=argparse.PARSER,
            metavar="PROGRAM.py",
            help="the program and its arguments",
        )
    doc.add_argument("id", nargs="?", metavar="ID", help="such as VK0001")
    return parser


def _prepare(options: argparse.Namespace) -> str:
    """Checks what can be checked before the program starts, and returns its path."""
    if options.argv[0] == "--":
        del options.argv[0]
    path = _program.locate(options.argv[0])
    _backends.override = options.backend
    try:
        _errors.require_torch()
        if options.backend is not None:
            _backends.choose(options.backend)
    except (ModuleNotFoundError, RuntimeError) as error:
        _fail(error)
    _program.after_import("torch", lambda: vkcompile.install())
    return path


def _run(options: argparse.Namespace) -> int:
    _program.run(_prepare(options), options.argv)
    return 0


def _run_to_end(path: str, options: argparse.Namespace) -> None:
    """Returns if the program succeeds, once its threads have finished too."""
    process = os.getpid()
    try:
        _program.run(path, options.argv)
    except SystemExit as request:
        if request.code not in (None, 0):
            raise
    threading._shutdown()  # type: ignore[attr-defined]
    if os.getpid() != process:
        raise SystemExit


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


def _wants_color(stream: TextIO) -> bool:
    return stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def _explain(options: argparse.Namespace) -> int:
    path, process, printed = _prepare(options), os.getpid(), sys.stdout
    with _report_stream(options, path) as stream:
        try:
            _run_to_end(path, options)
        finally:
            if os.getpid() == process:
                report = vkcompile.report()
                if not printed.closed:
                    printed.flush()
                if options.format == "json":
                    print(report.to_json(), file=stream)
                else:
                    stream.write(
                        report.to_text(color=_wants_color(stream), verbose=options.verbose)
                    )
    found = report.graph_break_count
    if options.max_breaks is not None and found > options.max_breaks:
        limit = f"--max-breaks is {options.max_breaks}"
        print(f"vkcompile: {found} graph break{'s' * (found > 1)}, and {limit}", file=sys.stderr)
        return 1
    return 0


def _write_artifacts(folder: Path) -> None:
    vkcompile.report()
    graphs = _engine.shared_engine().artifacts()
    for number, (listing, kernels) in enumerate(graphs):
        (folder / f"graph{number}.txt").write_text(listing, encoding="utf-8")
        for index, (name, spirv, assembly) in enumerate(kernels):
            stem = f"graph{number}_kernel{index}_" + re.sub(r"\W+", "_", name)[:60]
            (folder / f"{stem}.spv").write_bytes(spirv)
            (folder / f"{stem}.spvasm").write_text(assembly, encoding="utf-8")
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
    if options.id is None:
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
