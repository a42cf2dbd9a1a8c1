"""The tables in one snapshot or draft, as partitions that Polars can scan."""

import io
from datetime import date
from functools import cache
from pathlib import Path

import polars as pl

from hbdscope.schemas.frames import empty

# The partition of a table that has no others. It sorts before every real one.
WHOLE = date.min


@cache
def blank(table: str) -> bytes:
    """Readers need a file even for an empty table."""
    empty(table).write_parquet(file := io.BytesIO())
    return file.getvalue()


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path

    def files(self, table: str) -> dict[date, Path]:
        paths = sorted((self.path / table).glob("*.parquet"), key=str)
        return {WHOLE if path.name[0] == "a" else date.fromisoformat(path.name[:10]): path for path in paths}

    def partitions(self, table: str) -> list[date]:
        return [start for start in self.files(table) if start != WHOLE]

    def within(self, table: str, period: date) -> list[date]:
        """The partitions of the month that starts on `period`; or the one of a table that has no others."""
        return [start for start in self.files(table) if start.replace(day=1) == period]

    def holding(self, table: str, day: date) -> date:
        """Where the partition starts in which a day belongs, for a table that is kept by month."""
        month = day.replace(day=1)
        return max((start for start in self.within(table, month) if start <= day), default=month)

    def scan(self, table: str, partition: date | None = None) -> pl.LazyFrame:
        paths = [path for start, path in self.files(table).items() if partition in (None, start)]
        return pl.scan_parquet(paths, glob=False) if paths else empty(table).lazy()
