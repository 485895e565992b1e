"""Runs the benchmarks. Exits with status 1 if a row misses its target."""

import argparse

import capture
import kernel_rates
import models
import training

GROUPS = {
    "kernels": kernel_rates.rows,
    "capture": capture.rows,
    "models": models.rows,
    "training": training.rows,
}


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("--group", choices=GROUPS, action="append", help="default: all of them")
    missed = False
    for group in parser.parse_args().group or GROUPS:
        print(f"{group}:")
        for row in GROUPS[group]():
            verdict = f"  MISSED: {row.missed_target}" if row.missed_target else ""
            print(f"  {row.name:32}{row.seconds * 1e3:9.3f} ms  {row.detail}{verdict}", flush=True)
            missed |= bool(row.missed_target)
    return int(missed)


if __name__ == "__main__":
    raise SystemExit(main())
