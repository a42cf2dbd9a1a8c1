"""Rows that are read but not yet stored, by the number of their input. Large amounts wait on disk."""

import secrets
from collections import defaultdict
from collections.abc import Iterator
from datetime import date
from pathlib import Path
from threading import Lock

import polars as pl

from hbdscope.lake.folder import WHOLE
from hbdscope.pipeline.store_counters import packed
from hbdscope.schemas import COUNTERS, TABLES
from hbdscope.schemas.frames import conform, empty, partition_start

ROWS_IN_MEMORY = 2_000_000
# A piece costs about as much to keep and to scan however small it is, so small batches wait for others.
PIECE_ROWS, PIECE_BATCHES = 10_000, 500
INPUT = pl.col("input")


class Staging:
    def __init__(self, spill: Path) -> None:
        self.spill = spill
        # The clusters that each input names; None stands for rows that name none.
        self.clusters: dict[int, set[str | None]] = {}
        self._filled: dict[int, str] = {}
        self._removed: set[int] = set()
        self._waiting: dict[str, list[pl.DataFrame]] = defaultdict(list)
        # Each piece with the inputs that it holds rows of.
        self._pieces: dict[tuple[str, date], list[tuple[set[int], pl.LazyFrame]]] = defaultdict(list)
        self._rows, self._lock = 0, Lock()

    def add(self, source: int, table: str, rows: pl.DataFrame) -> None:
        """Each input may be added from a thread of its own."""
        if rows.is_empty():
            return
        rows = conform(rows, table).hstack([pl.Series("input", [source], pl.Int32).new_from_index(0, len(rows))])
        if "cluster" in rows:
            self.clusters.setdefault(source, set()).update(rows["cluster"].unique())
        with self._lock:
            self._rows += len(rows)
            (waiting := self._waiting[table]).append(rows)
            if len(waiting) < PIECE_BATCHES and sum(each.height for each in waiting) < PIECE_ROWS:
                return
            del self._waiting[table]
        self._keep(table, waiting)

    def _keep(self, table: str, batches: list[pl.DataFrame]) -> None:
        rows = pl.concat(batches, rechunk=len(batches) > 1)
        for period, part in _by_period(table, packed(rows) if table == COUNTERS else rows):
            piece = part.lazy()
            if self._rows > ROWS_IN_MEMORY:
                path = self.spill / f"{secrets.token_hex(8)}.parquet"
                part.write_parquet(path, compression="lz4", statistics=False)
                piece = pl.scan_parquet(path, glob=False)
            with self._lock:
                self._pieces[table, period].append((set(part["input"].unique()), piece))

    def remove(self, source: int) -> None:
        self._removed.add(source)
        self.clusters.pop(source, None)

    def fill_cluster(self, source: int, name: str) -> None:
        if None in self.clusters.get(source, ()):
            self.clusters[source] = self.clusters[source] - {None} | {name}
            self._filled[source] = name

    def _kept(self) -> Iterator[tuple[str, date, set[int], pl.LazyFrame]]:
        """Once all is added."""
        while self._waiting:
            self._keep(*self._waiting.popitem())
        for (table, period), pieces in self._pieces.items():
            yield from ((table, period, sources, rows) for sources, rows in pieces if not sources <= self._removed)

    def periods(self) -> set[tuple[str, date]]:
        return {(table, period) for table, period, *_ in self._kept()}

    def sources(self, table: str) -> set[int]:
        return {source for name, _, sources, _ in self._kept() if name == table for source in sources} - self._removed

    def pieces(self, table: str, period: date | None = None) -> list[pl.LazyFrame]:
        """Each has the number of its input as `input`."""
        found = []
        for name, start, sources, rows in self._kept():
            if name == table and period in (None, start):
                if removed := sources & self._removed:
                    rows = rows.filter(~INPUT.is_in(removed))
                names = {source: self._filled.get(source) for source in sources}
                if any(names.values()) and "cluster" in TABLES[table].columns:
                    filled = INPUT.replace_strict(names) if len(names) > 1 else pl.lit(names[min(names)])
                    rows = rows.with_columns(pl.col("cluster").fill_null(filled))
                found.append(rows)
        return found

    def scan(self, table: str, period: date | None = None) -> pl.LazyFrame:
        return pl.concat(self.pieces(table, period) or [empty(table).lazy().with_columns(input=pl.lit(0, pl.Int32))])


def _by_period(table: str, rows: pl.DataFrame) -> Iterator[tuple[date, pl.DataFrame]]:
    if not TABLES[table].period:
        yield WHOLE, rows
        return
    starts = rows.select(partition_start(table)).to_series()
    if not starts.is_sorted():
        rows, starts = rows[starts.arg_sort()], starts.sort()
    for length, start in starts.rle().struct.unnest().iter_rows():
        yield start, rows.head(length)
        rows = rows.slice(length)
