"""Computing one partition of one model. It only reads, so it may run in a thread or on a Dask worker."""

import hashlib
from dataclasses import dataclass, field
from datetime import date
from functools import cache, cached_property
from pathlib import Path

import duckdb

from hbdscope import schemas, transforms
from hbdscope.errors import Problem
from hbdscope.lake.folder import Folder
from hbdscope.lake.snapshot import CATALOG, database, quoted
from hbdscope.schemas import Table
from hbdscope.schemas.settings import Settings
from hbdscope.transforms import PART, Tables


@cache
def code_digest() -> str:
    folders = (transforms.FOLDER, Path(schemas.__file__).parent)
    files = sorted(path for folder in folders for path in folder.rglob("*.*") if path.suffix != ".pyc")
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()


@dataclass
class Models:
    folder: Folder
    settings: Settings
    # Tables that are not in the lake.
    given: Tables
    code: str = field(default_factory=code_digest)

    @cached_property
    def db(self) -> duckdb.DuckDBPyConnection:
        db = database(file_search_path=str(self.folder.path))
        db.execute(f"attach {quoted(self.folder.path / CATALOG)} as lake (read_only)")
        return db

    def compute(self, table: Table, partition: date) -> Tables:
        if self.code != code_digest():
            raise Problem("A Dask worker has another version of hbdscope. Install the same one there.")
        names = transforms.mentions(table.name)
        if table.function:
            return transforms.function(table.function)(*(self._argument(name, partition) for name in names))
        with self.db.cursor() as cursor:
            cursor.execute(f"set TimeZone = 'UTC'; use lake; set variable part_start = timestamptz '{partition}'")
            for name in self.given.keys() & names:
                cursor.register(name, self.given[name].to_arrow())
            parts = [self._part(name.removesuffix(PART), partition) for name in names if name.endswith(PART)]
            parts.append(f"model as (\n{transforms.sql(table.name)}\n)")
            return {
                table.name: cursor.sql(f"with {', '.join(parts)} select {', '.join(table.columns)} from model").pl()
            }

    def _part(self, table: str, partition: date) -> str:
        file = self.folder.files(table).get(partition)
        rows = f"read_parquet({quoted(file)})" if file else f"{table} limit 0"
        return f"{table}{PART} as not materialized (from {rows})"

    def _argument(self, name: str, partition: date) -> object:
        if name == "settings":
            return self.settings
        if name in self.given:
            return self.given[name].lazy()
        return self.folder.scan(name.removesuffix(PART), partition if name.endswith(PART) else None)
