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


class Staging:
    def __init__(self, spill: Path) -> None:
        self.spill = spill
        # The clusters that each input names; None stands for rows that name none.
        self.clusters: dict[int, set[str | None]] = {}
        self._pieces: dict[int, dict[tuple[str, date], list[pl.LazyFrame]]] = {}
        self._rows, self._counting = 0, Lock()

    def add(self, source: int, table: str, rows: pl.DataFrame) -> None:
        """Each input may be added from a thread of its own."""
        if rows.is_empty():
            return
        rows = conform(rows, table)
        with self._counting:
            self._rows += len(rows)
        if table == COUNTERS:
            rows = packed(rows)
        if "cluster" in rows:
            self.clusters.setdefault(source, set()).update(rows["cluster"].unique())
        for period, part in _by_period(table, rows.with_columns(input=pl.lit(source, pl.Int32))):
            piece = part.lazy()
            if self._rows > ROWS_IN_MEMORY:
                path = self.spill / f"{secrets.token_hex(8)}.parquet"
                part.write_parquet(path, compression="lz4", statistics=False)
                piece = pl.scan_parquet(path, glob=False)
            self._pieces.setdefault(source, defaultdict(list))[table, period].append(piece)

    def remove(self, source: int) -> None:
        self._pieces.pop(source, None)
        self.clusters.pop(source, None)

    def fill_cluster(self, source: int, name: str) -> None:
        if None in self.clusters.get(source, ()):
            self.clusters[source] = self.clusters[source] - {None} | {name}
            for (table, _), pieces in self._pieces[source].items():
                if "cluster" in TABLES[table].columns:
                    pieces[:] = (piece.with_columns(pl.col("cluster").fill_null(name)) for piece in pieces)

    def periods(self) -> set[tuple[str, date]]:
        return {key for own in self._pieces.values() for key in own}

    def sources(self, table: str) -> set[int]:
        return {source for source, own in self._pieces.items() if any(name == table for name, _ in own)}

    def pieces(self, table: str, period: date | None = None) -> list[pl.LazyFrame]:
        """Each has the number of its input as `input`."""
        keys = [(table, period)] if period else [key for key in self.periods() if key[0] == table]
        return [piece for own in self._pieces.values() for key in keys for piece in own.get(key, [])]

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
