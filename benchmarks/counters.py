"""Storing, attributing and collecting counters, on simulated samples."""

import json
import math
import sys
import time
from collections.abc import Iterator
from contextlib import chdir
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import polars as pl
from timing import HBDSCOPE, Row, Timing, growth, memory, model_growth, ratio, timed

import hbdscope

sys.path.append(str(Path(__file__).parent.parent / "tests"))
import prometheus_server

FIRST, PERIOD, SAMPLES, PORTS = 1_740_960_000, 30, 3 * 2880, 8
TOP_RATE = 2e10
BUSY = [f"node_infiniband_port_data_{way}_bytes_total" for way in ("transmitted", "received")]
QUIET = [f"node_infiniband_{name}_total" for name in ("port_transmit_wait", "np_cnp_packets_sent")]
QUIET += [f"node_infiniband_{name}_total" for name in ("port_discards_transmitted", "symbol_error")]
PLAIN_DUCKDB = """
import duckdb, json, sys
duckdb.execute("set enable_progress_bar = false")
totals = duckdb.sql(f'''
    with steps as (
        select node, metric, epoch_ms(lag(sampled_at) over w) as a, epoch_ms(sampled_at) as b,
            if(value < lag(value) over w, value, value - lag(value) over w) as amount
        from '{sys.argv[1]}/raw_counters/*.parquet'
        window w as (partition by node, port, metric order by sampled_at)
    )
    select job_id, metric, sum(amount * ((least(b, end_at * 1000) - greatest(a, start_at * 1000)) / (b - a)))
    from steps join '{sys.argv[2]}' on node = node_list and b > start_at * 1000 and a < end_at * 1000
    group by all''').fetchall()
print(json.dumps({job: total for job, metric, total in totals if "transmitted_bytes" in metric}))
"""
BARE_DOWNLOAD = """
import json, sys, urllib.parse, urllib.request
samples = 0
for end in range(int(sys.argv[2]) + 21600, int(sys.argv[3]) + 21600, 21600):
    query = urllib.parse.urlencode({"query": '{__name__=~"node_.*"}[21599999ms]', "time": end})
    answer = json.load(urllib.request.urlopen(f"{sys.argv[1]}/api/v1/query?{query}"))
    samples += sum(len(series["values"]) for series in answer["data"]["result"])
print(samples)
"""


def rows(folder: Path, scale: float) -> Iterator[Row]:
    per_node = PORTS * SAMPLES * len(BUSY + QUIET)
    nodes = [max(round(millions * 1e6 * scale / per_node), 1) for millions in (10, 100, 300)]
    sites, sizes = (
        [folder / str(number) for number in range(3)],
        "{:.0f}M, {:.0f}M and {:.0f}M samples".format(*(n * per_node / 1e6 for n in nodes)),
    )
    stored = [_stored(site, count) for site, count in zip(sites, nodes, strict=True)]
    snapshot, work = (sites[1] / "lake/current").resolve(), f"{nodes[1] * per_node / 1e6:.0f}M counter samples"
    size = sum(path.stat().st_size for name in ("raw_counters", "counter_ends") for path in (snapshot / name).iterdir())
    each = size / nodes[1] / per_node
    yield Row(f"store {work}", f"{each:.2f} bytes a sample", "at most 2", each <= 2)

    plain = timed(sys.executable, "-c", PLAIN_DUCKDB, snapshot, sites[1] / "jobs.csv")
    attributed = [timed(*HBDSCOPE, "ingest", site / "jobs.csv", "--lake", site / "lake") for site in sites]
    yield ratio(f"attribute {work} to jobs", attributed[1], plain, "plain DuckDB", 2)
    yield memory(f"attribute {work} to jobs", attributed[1], 2000)
    yield _agreement(sites[1] / "lake", json.loads(plain.output))
    yield growth(f"read, store and roll up: {sizes}", *stored, factor=3)
    yield growth(f"attribute: {sizes}", *attributed, factor=3)
    yield from (
        row
        for row in model_growth(sizes, *(site / "lake" for site in sites), factor=3)
        if "port" in row.work or "counter" in row.work
    )
    if prometheus_server.IS_HERE:
        yield _collected(folder, max(round(20 * scale), 1))


def _node(number: int, first: int, samples: int) -> tuple[pl.DataFrame, pl.DataFrame]:
    """One node's jobs, and its samples: bytes at a noisy rate under jobs, and four counters that seldom move."""
    random = np.random.default_rng(number)
    edges = first + random.lognormal(8.5, 1, 200).astype(int).cumsum()
    starts, ends = edges[:-1] + 60 + random.integers(0, np.diff(edges) // 3 + 1), edges[1:]
    is_kept = (starts < ends) & (starts < first + (samples - 2) * PERIOD)
    starts, ends = starts[is_kept], ends[is_kept]
    jobs = pl.DataFrame({"start_at": starts, "end_at": ends, "gpus": 8, "node_list": f"n{number:04}"})
    # Each target has its own offset, and one scrape in twenty is some milliseconds late.
    late = random.integers(1, 20, samples) * (random.random(samples) < 0.05)
    times = (first + np.arange(samples) * PERIOD) * 1000 + random.integers(1, 29_000) + late
    own = np.searchsorted(starts * 1000, times) - 1
    rate = np.where((own >= 0) & (times < ends[own] * 1000), random.uniform(1e9, TOP_RATE, len(starts))[own], 0)
    steps = {name: rate * PERIOD * random.normal(1, 0.05, (PORTS, samples)) for name in BUSY}
    steps |= {name: random.random((PORTS, samples)) < 0.002 for name in QUIET}
    return jobs, pl.DataFrame(
        {
            "sampled_at": pl.Series(np.tile(times, PORTS)).cast(pl.Datetime("ms", "UTC")),
            "node": f"n{number:04}",
            "port": pl.Series([f"mlx5_{port}" for port in range(PORTS)]).gather(np.repeat(range(PORTS), samples)),
            **{name: step.astype(np.int64).cumsum(axis=1).ravel() for name, step in steps.items()},
        }
    )


def _stored(folder: Path, nodes: int) -> Timing:
    (folder / "samples").mkdir(parents=True)
    jobs = []
    for number in range(nodes):
        own, samples = _node(number, FIRST, SAMPLES)
        jobs.append(own)
        samples.write_parquet(folder / "samples" / f"{number}.parquet")
    pl.concat(jobs).with_row_index("job_id", 1).write_csv(folder / "jobs.csv")
    return timed(*HBDSCOPE, "ingest", folder / "samples", "--lake", folder / "lake")


def _agreement(lake: Path, expected: dict[str, float]) -> Row:
    with hbdscope.connect(lake) as db:
        found = dict(db.sql("select job_id, tx_bytes from job_fabric where tx_bytes is not null").fetchall())
    assert found.keys() == expected.keys()
    # The query always splits an interval by time. hbdscope follows a clean step, which here moves a little of one.
    equal = sum(math.isclose(found[job], sent, rel_tol=1e-9, abs_tol=100) for job, sent in expected.items())
    assert equal > 0.6 * len(found)
    assert all(abs(found[job] - sent) < 0.3 * PORTS * PERIOD * TOP_RATE for job, sent in expected.items())
    measured = f"{equal / len(found):.0%} equal plain DuckDB's, the rest within a third of one interval"
    return Row(f"the bytes of {len(found):,} jobs", measured, "for scale", None)


def _collected(folder: Path, nodes: int) -> Row:
    first = (int(time.time()) // 86_400 - 1) * 86_400
    samples = pl.concat(_node(number, first, 2880)[1] for number in range(nodes))
    samples = samples.unpivot(index=["sampled_at", "node", "port"])
    seconds = pl.col("sampled_at").dt.epoch("ms") / 1000
    line = pl.format(
        '{}{{instance="{}:9100",device="{}",port="1"}} {} {}', "variable", "node", "port", "value", seconds
    )
    (site := folder / "site").mkdir()
    with prometheus_server.Server(site, samples.select(line).to_series()) as server:
        since = datetime.fromtimestamp(first, UTC).date()
        (site / "hbdscope.toml").write_text(
            f'timezone = "UTC"\nprometheus_url = "{server.url}"\nprometheus_since = {since}'
        )
        bare = timed(sys.executable, "-c", BARE_DOWNLOAD, server.url, first, int(time.time()))
        with chdir(site):
            ours = timed(*HBDSCOPE, "ingest")
    with hbdscope.connect(site / "lake") as db:
        stored = db.sql("select count(*), sum(value) from raw_counters").fetchall()
    assert stored == [(int(bare.output), samples["value"].cast(pl.Int128).sum())]
    return ratio(f"collect {len(samples) / 1e6:.1f}M samples from Prometheus", ours, bare, "a bare download", 0)
