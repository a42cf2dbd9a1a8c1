"""What one would write without hbdscope. `python baselines.py NAME INPUT OUTPUT` prints its GPU-seconds."""

import json
import sys
from pathlib import Path


def plain_pandas(source: Path, output: Path) -> int:
    import pandas as pd

    jobs = pd.read_csv(source, sep="|", dtype=str, quoting=3)
    for name in ("Submit", "Eligible", "Start", "End"):
        jobs[name] = pd.to_datetime(jobs[name], errors="coerce", utc=True)
    parts = jobs["Elapsed"].str.extract(r"(?:(\d+)-)?(\d+):(\d+):(\d+)").astype(float).fillna(0)
    jobs["seconds"] = parts @ [86_400, 3600, 60, 1]
    jobs["gpus"] = jobs["AllocTRES"].str.extract(r"gres/gpu=(\d+)")[0].astype(float).fillna(0)
    jobs["gpu_type"] = jobs["AllocTRES"].str.extract(r"gres/gpu:([^=]+)=")[0]
    jobs["nodes"] = jobs["AllocTRES"].str.extract(r"node=(\d+)")[0].astype(float)
    jobs["State"] = jobs["State"].str.extract(r"^(\w+)")[0]
    jobs = jobs.drop_duplicates(["JobIDRaw", "Submit"], keep="last")
    jobs["gpu_seconds"] = jobs["gpus"] * jobs["seconds"]
    jobs.to_parquet(output)
    return int(jobs.groupby("nodes")["gpu_seconds"].sum().sum())


def tuned_pandas(source: Path, output: Path) -> int:
    import pandas as pd

    repetitive = dict.fromkeys(["AllocTRES", "ReqTRES", "State", "Elapsed"], "category")
    jobs = pd.read_csv(source, sep="|", engine="pyarrow", dtype=repetitive)

    def extract(name: str, pattern: str) -> pd.DataFrame:
        found = jobs[name].cat.categories.to_series().str.extract(pattern).astype(float).fillna(0)
        return found.iloc[jobs[name].cat.codes].reset_index(drop=True)

    jobs["seconds"] = extract("Elapsed", r"(?:(\d+)-)?(\d+):(\d+):(\d+)") @ [86_400, 3600, 60, 1]
    jobs["gpus"] = extract("AllocTRES", r"gres/gpu=(\d+)")[0]
    jobs = jobs.drop_duplicates(["JobIDRaw", "Submit"], keep="last")
    jobs.to_parquet(output)
    return int((jobs["gpus"] * jobs["seconds"]).sum())


def untyped_copy(source: Path, output: Path) -> None:
    import polars as pl

    pl.scan_csv(source, separator="|", quote_char=None, infer_schema=False).sink_parquet(output)


def bare_minimum(source: Path, output: Path) -> None:
    """Split the text, parse its times, and write a finished lake's tables again. It works out no model."""
    from concurrent.futures import ThreadPoolExecutor

    import polars as pl

    cells = pl.read_csv(source, separator="|", quote_char=None, infer_schema=False)
    cells.select(pl.col("Submit", "Eligible", "Start", "End").str.to_datetime("%Y-%m-%dT%H:%M:%S", cache=False))
    output.mkdir()

    def copy(path: Path) -> None:
        pl.read_parquet(path).write_parquet(output / path.name, compression="lz4")

    with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
        list(pool.map(copy, source.with_name("lake-0").glob("current/*/*.parquet")))


def slurm2sql(source: Path, output: Path) -> int:
    """Its own path for saved exports, given a reader for this delimiter."""
    import csv
    import sqlite3

    import slurm2sql

    db = sqlite3.connect(output)
    with source.open() as file:
        slurm2sql.slurm2sql(db, csv_input=csv.DictReader(file, delimiter="|", quoting=csv.QUOTE_NONE))
    return int(db.execute("select sum(NGpus * Elapsed) from slurm").fetchone()[0])


def slurm_usage(source: Path, output: Path) -> int:
    """It reads only from a live sacct, so this calls the steps that its `collect` runs on each line."""
    from itertools import islice

    import slurm_usage as tool

    fields, total = tool.RawJobRecord.get_field_names(), 0
    output.mkdir()
    with source.open() as file:
        header = next(file).rstrip("\n").split("|")
        while lines := list(islice(file, 10_000)):
            rows = (dict(zip(header, line.rstrip("\n").split("|"), strict=True)) for line in lines)
            raw = [tool.RawJobRecord(**dict.fromkeys(fields, "") | row) for row in rows]
            jobs, _ = tool._process_raw_records_into_jobs(raw)
            tool._save_processed_jobs_to_parquet(jobs, output / f"{raw[0].JobID}.parquet")
            total += sum(job.alloc_gpus * int((job.end_time - job.start_time).total_seconds()) for job in jobs)
    return total


def json_load(source: Path, output: Path) -> int:
    with source.open() as file:
        jobs = json.load(file)["jobs"]
    return sum(
        t["count"] * job["time"]["elapsed"] for job in jobs for t in job["tres"]["allocated"] if t["name"] == "gpu"
    )


if __name__ == "__main__":
    print(globals()[sys.argv[1]](Path(sys.argv[2]), Path(sys.argv[3])))
