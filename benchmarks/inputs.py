"""Simulated exports of any size. They have realistic variety, but ignore the cluster's capacity."""

from pathlib import Path

import msgspec
import numpy as np
import polars as pl

FIRST_SUBMIT = 1_735_689_600  # 2025-01-01
NODES = 2_000


def write_sacct(path: Path, jobs: int, days: int = 365, first_day: int = 0, seed: int = 1) -> int:
    """Write `sacct -P -X` text; return GPU-seconds."""
    cells, gpu_seconds = sacct(jobs, days, first_day, seed)
    write_cells(cells, path)
    return gpu_seconds


def write_cells(cells: pl.LazyFrame, path: Path, **options: object) -> None:
    cells.sink_csv(path, separator="|", quote_style="never", **options)


def write_lines(cells: pl.LazyFrame, line: pl.Expr, path: Path, before: str = "", after: str = "") -> None:
    with path.open("wb", buffering=0) as file:
        file.write(before.encode())
        cells.select(line).sink_csv(file, include_header=False, quote_style="never")
        file.write(after.encode())


def sacct(jobs: int, days: int = 365, first_day: int = 0, seed: int = 1) -> tuple[pl.LazyFrame, int]:
    """The columns of sacct that every compared tool needs, and their GPU-seconds."""
    rng = np.random.default_rng(seed)
    nodes = rng.choice([1, 2, 4, 8, 16, 32, 64], jobs, p=[0.77, 0.06, 0.04, 0.06, 0.04, 0.025, 0.005])
    gpus = np.where(nodes == 1, rng.choice([0, 1, 2, 4, 8], jobs), nodes * 8)
    submit = FIRST_SUBMIT + first_day * 86_400 + np.sort(rng.integers(0, days * 86_400, jobs))
    start = submit + rng.exponential(600, jobs).astype(int)
    elapsed = np.minimum(rng.lognormal(7, 2, jobs), 7 * 86_400).astype(int)
    frame = pl.DataFrame(
        {
            "id": np.arange(jobs) + 1 + seed * 20_000_000,
            "nodes": nodes,
            "gpus": gpus,
            "submit": submit,
            "start": start,
            "elapsed": elapsed,
            "first": rng.integers(1, NODES - 100, jobs),
            "skip": rng.integers(0, 3, jobs) * 4,
            "user": rng.zipf(1.5, jobs) % 400,
            "name": rng.zipf(1.2, jobs) % 50_000,
            "state": rng.choice(["COMPLETED", "FAILED", "CANCELLED by 1001", "TIMEOUT"], jobs),
            "layout": rng.choice(["", "tp=8 pp=2", "tp=16", "ep=16"], jobs, p=[0.9, 0.06, 0.01, 0.03]),
        }
    )
    n, first, skip, seconds = pl.col("nodes"), pl.col("first"), pl.col("skip"), pl.col("elapsed")

    def pad(number: pl.Expr, width: int = 4) -> pl.Expr:
        return number.cast(pl.String).str.zfill(width)

    def when(epoch: pl.Expr) -> pl.Expr:
        return pl.from_epoch(epoch).dt.strftime("%Y-%m-%dT%H:%M:%S")

    half, last = first + n // 2, first + skip + n - 1
    typed = pl.when(pl.col("gpus") > 0).then(pl.format("gres/gpu:h100={},gres/gpu={},", "gpus", "gpus"))
    tres = pl.format("billing={},cpu={},{}mem={}G,node={}", n * 8, n * 8, typed.fill_null(""), n * 64, n)
    whole_days = pl.when(seconds >= 86_400).then(pl.format("{}-", seconds // 86_400)).fill_null("")
    clock = [pad(part, 2) for part in (seconds // 3600 % 24, seconds // 60 % 60, seconds % 60)]
    cells = frame.lazy().select(
        JobID="id",
        JobIDRaw="id",
        JobName=pl.format("train-{}", "name"),
        User=pl.format("user{}", "user"),
        Account=pl.format("project{}", pl.col("user") % 40),
        Partition=pl.lit("gpu"),
        QOS=pl.lit("normal"),
        State="state",
        ExitCode=pl.lit("0:0"),
        Submit=when(pl.col("submit")),
        Eligible=when(pl.col("submit")),
        Start=when(pl.col("start")),
        End=when(pl.col("start") + seconds),
        Elapsed=pl.format("{}{}:{}:{}", whole_days, *clock),
        Timelimit=pl.lit("7-00:00:00"),
        NNodes=n,
        AllocCPUS=n * 8,
        NodeList=pl.when(n == 1)
        .then(pl.format("gpu{}", pad(first)))
        .when((n == 2) | (skip == 0))
        .then(pl.format("gpu[{}-{}]", pad(first), pad(first + n - 1)))
        .otherwise(pl.format("gpu[{}-{},{}-{}]", pad(first), pad(half - 1), pad(half + skip), pad(last))),
        AllocTRES=tres,
        ReqTRES=tres,
        Comment=pl.when(n > 1).then("layout").fill_null(""),
    )
    return cells, int((gpus * elapsed).sum())


def write_sacct_json(path: Path, megabytes: float) -> int:
    """Write `sacct --json` as Slurm 24.11 shapes it, mostly steps' statistics; return GPU-seconds."""

    def tres(gpus: int) -> list[dict[str, object]]:
        names = [("cpu", ""), ("mem", ""), ("energy", ""), ("node", ""), ("fs", "disk"), ("gres", "gpu")]
        return [
            {"type": kind, "name": name, "id": n, "count": gpus if name == "gpu" else 1}
            for n, (kind, name) in enumerate(names)
        ]

    def wrapped(number: int) -> dict[str, object]:
        return {"set": True, "infinite": False, "number": number}

    rng, total, number = np.random.default_rng(1), 0, 0
    usage = dict.fromkeys(["max", "min", "average", "total"], tres(0))
    with path.open("w") as file:
        file.write('{\n  "jobs": [\n')
        while file.tell() < megabytes * 1e6:
            number, gpus, elapsed = number + 1, int(rng.choice([1, 2, 4, 8])), int(rng.integers(1, 90_000))
            start, node = FIRST_SUBMIT + number * 600, f"gpu{rng.integers(1, NODES):04}"
            step = {
                "time": {"elapsed": elapsed, "start": wrapped(start), "end": wrapped(start + elapsed)},
                "nodes": {"count": 1, "range": node, "list": [node]},
                "tasks": {"count": 1},
                "state": ["COMPLETED"],
                "task": {"distribution": "Block"},
                "tres": {"requested": usage, "consumed": usage, "allocated": tres(gpus)},
            }
            job = {
                "account": f"project{number % 40}",
                "time": {
                    "elapsed": elapsed,
                    "start": start,
                    "end": start + elapsed,
                    "submission": start,
                    "limit": wrapped(2000),
                },
                "job_id": number,
                "name": f"train-{number % 999}",
                "nodes": node,
                "state": {"current": ["COMPLETED"], "reason": "None"},
                "steps": [step | {"step": {"id": f"{number}.{name}"}} for name in ("batch", 0)],
                "tres": {"allocated": tres(gpus), "requested": tres(gpus)},
                "user": f"user{number % 400}",
            }
            file.write(",\n" * (number > 1) + msgspec.json.format(msgspec.json.encode(job)).decode())
            total += gpus * elapsed
        file.write('\n  ],\n  "errors": []\n}\n')
    return total
