"""Exports unlike the usual one, each at two sizes: ten times the input may take twelve times as long."""

from collections.abc import Callable, Iterator
from pathlib import Path

import inputs
import polars as pl
from timing import HBDSCOPE, Row, Timing, growth, timed

import hbdscope

ROW = pl.int_range(pl.len())
VENUS = Path(__file__).parents[2] / "shared/data/traces/helios/venus_gpu_jobs.csv.gz"
VENUS_JOBS = """select job_id, timestamp '2020-03-18 04:01:39' + to_seconds(arrival_s) as start_at,
    service_sec as elapsed_seconds, gpu_count as gpus from source"""


def with_steps(jobs: pl.DataFrame) -> list[pl.DataFrame]:
    ids = pl.col("JobID", "JobIDRaw")
    steps = [jobs.with_columns(ids + f".{step}", User=None, Comment=None) for step in ("batch", "extern", "0")]
    return [pl.concat([jobs, *steps]).sort("JobID")]


def in_small_files(jobs: pl.DataFrame) -> list[pl.DataFrame]:
    return list(jobs.iter_slices(100))


def on_2000_nodes(jobs: pl.DataFrame) -> list[pl.DataFrame]:
    nodes = pl.format("gpu[{}-{}]", 1000 + ROW % 997, 2999 + ROW % 997)
    tres = pl.lit("gres/gpu:h100=16000,gres/gpu=16000,node=2000")
    return [jobs.with_columns(NodeList=nodes, NNodes=2000, AllocTRES=tres, Comment=pl.lit("tp=8 pp=2 ep=8"))]


def on_distinct_nodes(jobs: pl.DataFrame) -> list[pl.DataFrame]:
    nodes = pl.format("gpu[{},{},{}-{}]", 1000 + ROW % 997, 2000 + ROW // 997, 4000 + ROW % 13, 4001 + ROW % 13)
    return [jobs.with_columns(NodeList=nodes, NNodes=4, AllocTRES=pl.lit("gres/gpu:h100=32,gres/gpu=32,node=4"))]


def with_delimiters_in_names(jobs: pl.DataFrame) -> list[pl.DataFrame]:
    return [jobs.with_columns(JobName=pl.when(ROW % 20 == 0).then(pl.lit("train|tee")).otherwise("JobName"))]


def with_layouts_on_cabled_racks(jobs: pl.DataFrame) -> list[pl.DataFrame]:
    """Every multi-node job has a layout, and every crossing a path through two tiers of switches."""
    hosts = pl.select(number=pl.int_range(inputs.NODES + 1)).with_columns(
        node=pl.format("gpu{}", pl.col("number").cast(pl.String).str.zfill(4))
    )
    racks = hosts.select("node", gpus=8, domain=pl.format("rack{}", pl.col("number") // 9))
    cables = hosts.select(
        from_device="node", from_port=pl.lit("mlx5_0"), to_device=pl.format("leaf{}", pl.col("number") // 32)
    )
    uplinks = cables.select(from_device=pl.col("to_device").unique(), from_port=pl.lit("99"), to_device=pl.lit("spine"))
    layout = pl.when(pl.col("NNodes") != "1").then(pl.lit("tp=4 pp=2 ep=8 etp=1 framework=megatron"))
    return [jobs.with_columns(Comment=layout), racks, pl.concat([cables, uplinks])]


Shape = Callable[[pl.DataFrame], list[pl.DataFrame]]
SHAPES: dict[Shape, int] = {
    with_steps: 500_000,
    in_small_files: 100_000,
    on_2000_nodes: 10_000,
    on_distinct_nodes: 1_000_000,
    with_delimiters_in_names: 1_000_000,
    with_layouts_on_cabled_racks: 1_000_000,
}


def ingested(folder: Path, shape: Shape, jobs: int) -> Timing:
    plain, exports = folder / "plain.txt", folder / f"{shape.__name__}-{jobs}"
    inputs.write_sacct(plain, jobs)
    exports.mkdir()
    for number, part in enumerate(shape(pl.read_csv(plain, separator="|", infer_schema=False))):
        part.write_csv(exports / f"part-{number}.txt", separator="|", quote_style="never")
    timing = timed(*HBDSCOPE, "ingest", exports, "--lake", lake := exports.with_suffix(".lake"))
    with hbdscope.connect(lake) as db:
        assert db.sql("select count(*) from jobs").fetchall() == [(jobs,)]
    return timing


def rows(folder: Path, scale: float) -> Iterator[Row]:
    for shape, full in SHAPES.items():
        jobs = int(full * scale)
        small, large = ingested(folder, shape, jobs // 10), ingested(folder, shape, jobs)
        yield growth(f"ingest {jobs // 10:,} and {jobs:,} jobs {shape.__name__.replace('_', ' ')}", small, large)
    if VENUS.exists():
        ours = min(
            timed(*HBDSCOPE, "ingest", VENUS, "--select", VENUS_JOBS, "--lake", folder / f"venus-{run}")
            for run in range(2)
        )
        with hbdscope.connect(folder / "venus-0") as db:
            ((jobs,),) = db.sql("select count(*) from jobs").fetchall()
        yield Row(
            f"ingest Helios Venus, {jobs:,} real jobs",
            f"{ours.seconds:.2f} s; {ours.megabytes:,.0f} MB",
            "for scale",
            None,
        )
