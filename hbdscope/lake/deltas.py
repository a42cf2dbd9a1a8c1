"""The encoding of a day's counter file."""

from collections.abc import Iterable
from pathlib import Path

import polars as pl

from hbdscope.schemas import COUNTERS
from hbdscope.schemas.frames import empty, schema

ROW_GROUP = 1 << 18


def write_deltas(chunks: Iterable[pl.DataFrame], path: Path) -> None:
    """Sorted counters differ little from row to row, and only PyArrow can store the differences."""
    import pyarrow
    import pyarrow.parquet

    text = [name for name, type in schema(COUNTERS).items() if type == pl.String]
    # Names come as dictionaries, which spares hashing them for each sample, and are read back as plain text.
    types = dict.fromkeys(text, pyarrow.dictionary(pyarrow.int32(), pyarrow.large_string()))
    types["sampled_at"] = pyarrow.timestamp("ms", "UTC")
    fields = pyarrow.schema((f.name, types.get(f.name, f.type)) for f in empty(COUNTERS).to_arrow().schema)
    with pyarrow.parquet.ParquetWriter(
        path,
        fields,
        compression="zstd",
        use_dictionary=[*text, "decimals"],
        column_encoding=dict.fromkeys(["sampled_at", "value"], "DELTA_BINARY_PACKED"),
        write_statistics=["sampled_at"],
        store_schema=False,
    ) as writer:
        for chunk in chunks:
            writer.write_table(chunk.select(fields.names).to_arrow().cast(fields), ROW_GROUP)
