"""Ingest of sacct text and JSON, models included, beside other tools on the same file."""

import sys
from collections.abc import Iterator
from pathlib import Path

import inputs
from timing import HBDSCOPE, Row, Timing, best, memory, ratio, repeats, scaled, timed

import hbdscope

BASELINES = [sys.executable, Path(__file__).with_name("baselines.py")]
TEXT_GOALS = {
    "slurm2sql": 25,
    "slurm_usage": 20,
    "plain_pandas": 4,
}
TEXT_GOALS |= dict.fromkeys(["tuned_pandas", "bare_minimum", "untyped_copy"], 0)


def checked(source: Path, lake: Path, gpu_seconds: int) -> Timing:
    timing = timed(*HBDSCOPE, "ingest", source, "--lake", lake)
    with hbdscope.connect(lake) as db:
        assert db.sql("select round(fsum(gpu_hours) * 3600) from jobs").fetchall() == [(gpu_seconds,)]
    return timing


def rows(folder: Path, scale: float) -> Iterator[Row]:
    jobs, source = *scaled([1_000_000], scale), folder / "sacct.txt"
    gpu_seconds, runs = inputs.write_sacct(source, jobs), repeats(3, scale)
    ours = min(checked(source, folder / f"lake-{run}", gpu_seconds) for run in range(runs))
    work = f"ingest {jobs:,} jobs of sacct text"
    for name, goal in TEXT_GOALS.items():
        own_runs = range(1 if name.startswith("slurm") else runs)
        other = min(timed(*BASELINES, name, source, folder / f"{name}-{run}") for run in own_runs)
        assert other.output.split()[-1] in (str(gpu_seconds), "None"), (name, other.output, gpu_seconds)
        yield ratio(work, ours, other, name.replace("_", " "), goal)
    yield memory(work, ours, 1500)

    source, work = folder / "sacct.json", f"ingest {500 * scale:,.0f} MB of sacct JSON"
    gpu_seconds = inputs.write_sacct_json(source, 500 * scale)
    ours = min(checked(source, folder / f"json-lake-{run}", gpu_seconds) for run in range(runs))
    other = best(*BASELINES, "json_load", source, folder, runs=runs)
    assert int(other.output) == gpu_seconds
    yield ratio(work, ours, other, "json.load", 3)
    yield memory(work, ours, 500)
