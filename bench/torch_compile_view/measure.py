"""Compares the report's torch.compile view with the installed TorchDynamo, by source line."""

import argparse
import importlib
import linecache
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from observe import Program, with_torchdynamo, with_vkcompile

HERE = Path(__file__).parent


@dataclass
class Score:
    matched: int = 0
    listed: int = 0
    real: int = 0

    def add[T](self, listed: set[T], real: set[T]) -> None:
        self.matched += len(listed & real)
        self.listed += len(listed)
        self.real += len(real)

    def __str__(self) -> str:
        precision, recall = (share(self.matched, total) for total in (self.listed, self.real))
        return f"precision {precision}, recall {recall}"


def share(part: int, whole: int) -> str:
    return f"{part / whole:.1%} ({part}/{whole})" if whole else "none"


def programs(folder: str) -> Iterator[Program]:
    for path in sorted((HERE / folder).glob("*.py")):
        module = importlib.import_module(f"{folder}.{path.stem}")
        yield from [value for name, value in vars(module).items() if name.startswith("program_")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", default="programs", help="a folder beside this script")
    lines, causes = Score(), Score()
    effects: list[bool] = []
    ids: list[bool] = []
    exact: list[bool] = []
    clean = 0
    for program in programs(parser.parse_args().folder):
        real, listed = with_torchdynamo(program), with_vkcompile(program)
        lines.add(listed.lines, real.lines)
        causes.add(set(listed.causes), set(real.causes))
        effects += [listed.effects[n] == real.effects[n] for n in listed.lines & set(real.effects)]
        ids += [listed.causes[n] <= real.causes[n] for n in listed.causes.keys() & real.causes]
        exact.append(listed.lines == real.lines)
        clean += not real.lines
        for line in sorted(listed.lines ^ real.lines):
            verdict = "missed" if line in real.lines else "wrongly listed"
            source = linecache.getline(program.__code__.co_filename, line).strip()
            print(f"{program.__name__}:{line} {verdict}: {source}", flush=True)
    print(f"\n{len(exact)} programs, of which TorchDynamo compiles {clean} whole")
    print(f"all lines:      {lines}")
    print(f"causes only:    {causes}")
    print(f"same effect:    {share(sum(effects), len(effects))}")
    print(f"same gb_id:     {share(sum(ids), len(ids))}")
    print(f"exact programs: {share(sum(exact), len(exact))}")


if __name__ == "__main__":
    main()
