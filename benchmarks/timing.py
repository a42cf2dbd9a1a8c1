"""Whole-process timings. Every benchmark module has `rows(folder, scale)`, which yields `Row`s."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

HBDSCOPE = [sys.executable, "-m", "hbdscope"]


class Row(NamedTuple):
    work: str
    measured: str
    goal: str
    is_met: bool | None


class Timing(NamedTuple):
    seconds: float
    megabytes: float
    output: str


def timed(*command: object, **environment: str) -> Timing:
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        # A child's peak memory starts from its parent's, so a small process stands in between.
        launcher = "import os, sys; r = os.wait4(os.spawnvp(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0)"
        launcher += "; print('\\n', r[2].ru_maxrss, file=sys.stderr); sys.exit(bool(r[1]))"
        start = time.perf_counter()
        done = subprocess.run(
            [sys.executable, "-S", "-c", launcher, *map(str, command)],
            stdout=output,
            stderr=errors,
            env=os.environ | {"TZ": "UTC"} | environment,
        )
        seconds = time.perf_counter() - start
        output.seek(0), errors.seek(0)
        complaints = errors.read()
        assert done.returncode == 0, complaints[-2000:]
        return Timing(seconds, int(complaints.split()[-1]) / 1024, output.read())


def best(*command: object, runs: int = 5) -> Timing:
    return min(timed(*command) for _ in range(runs))


@contextmanager
def new_exports(folder: Path) -> Iterator[Path]:
    """An empty folder for input. It goes afterwards, with the lake beside it."""
    with tempfile.TemporaryDirectory(dir=folder) as site:
        (exports := Path(site, "exports")).mkdir()
        yield exports


def ingested(exports: Path, *options: object, command: str = "ingest") -> Timing:
    """Ingest a file or folder into the lake beside it. Every file must give records, and none may be rejected."""
    timing = timed(*HBDSCOPE, command, exports, "--lake", exports.with_name("lake"), "--format", "json", *options)
    for outcome in json.loads(timing.output):
        assert outcome["stored"] and not outcome["rejected"], outcome
    return timing


def scaled(sizes: Iterable[int], scale: float) -> list[int]:
    """A small scale makes several sizes equal, so what measures one size is cached."""
    return [max(int(size * scale), min(size, 1000)) for size in sizes]


def repeats(count: int, scale: float) -> int:
    """A run at a tenth of the size or less is only a quick look."""
    return count if scale > 0.1 else 1


def ratio(work: str, ours: Timing, other: Timing, name: str, goal: float) -> Row:
    measured = f"{other.seconds / ours.seconds:.1f}x {name} ({ours.seconds:.1f} s against {other.seconds:.1f} s)"
    measured += f"; {ours.megabytes:,.0f} MB against {other.megabytes:,.0f} MB"
    return (
        Row(work, measured, f"{goal:g}x", other.seconds / ours.seconds >= goal)
        if goal
        else Row(work, measured, "for scale", None)
    )


def at_most(work: str, ours: Timing, other: Timing, name: str, goal: float) -> Row:
    measured = f"{ours.seconds / other.seconds:.1f}x {name} ({ours.seconds:.2f} s against {other.seconds:.2f} s)"
    return Row(
        work, f"{measured}; {ours.megabytes:,.0f} MB", f"at most {goal:g}x", ours.seconds <= goal * other.seconds
    )


def growth(work: str, *timings: Timing, factor: float = 10) -> Row:
    """Timings of ever larger inputs, the last `factor` times the one before."""
    times, goal = timings[-1].seconds / timings[-2].seconds, 1.2 * factor
    seconds = ", ".join(f"{timing.seconds:.2f}" for timing in timings)
    peak = f"; {timings[-1].megabytes:,.0f} MB" * bool(timings[-1].megabytes)
    return Row(work, f"{seconds} s: {times:.1f}x{peak}", f"at most {goal:g}x", times <= goal)


def model_growth(sizes: str, *lakes: Path, factor: float = 10) -> Iterator[Row]:
    found = [json.loads(timed(sys.executable, Path(__file__).with_name("models.py"), lake).output) for lake in lakes]
    for name in sorted(found[-1]):
        yield growth(f"model {name}: {sizes}", *(Timing(each[name], 0, "") for each in found), factor=factor)


def memory(work: str, ours: Timing, goal: float) -> Row:
    return Row(work, f"{ours.megabytes:,.0f} MB at peak", f"under {goal:,.0f} MB", ours.megabytes < goal)
