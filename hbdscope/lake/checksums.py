"""Each snapshot lists its files' sizes and checksums, so that damage can be named."""

import json
import zlib
from collections.abc import Iterator
from glob import glob
from pathlib import Path

from hbdscope.schemas import TABLES

LIST = "files.json"
# A routine check reads this much, newest first, and only the sizes of the rest.
ROUTINE_BYTES = 2 << 30


def names(snapshot: Path) -> set[str]:
    return {name for pattern in ("*/*.parquet", "*.duckdb") for name in glob(pattern, root_dir=snapshot)}  # noqa: PTH207 (thrice as fast)


def record(snapshot: Path, base: Path | None) -> None:
    """A file shared with `base` keeps its entry, so later damage to it is not taken for its content."""
    known = _listed(base) if base else {}

    def entry(name: str) -> list[int]:
        is_shared = base and name in known and (base / name).exists() and (base / name).samefile(snapshot / name)
        return known[name] if is_shared else [(snapshot / name).stat().st_size, _checksum(snapshot / name)]

    (snapshot / LIST).write_text(json.dumps({name: entry(name) for name in sorted(names(snapshot))}))


def damaged(snapshot: Path, budget: float = ROUTINE_BYTES) -> Iterator[tuple[Path, str]]:
    known = _listed(snapshot)
    for name in sorted(known, key=lambda name: Path(name).name, reverse=True):
        path, (size, checksum) = snapshot / name, known[name]
        if not path.exists():
            yield path, "is missing"
        elif path.stat().st_size != size:
            yield path, f"has {path.stat().st_size:,} bytes, not {size:,}"
        elif (budget := budget - size) >= 0 and _checksum(path) != checksum:
            yield path, "has changed since it was written"


def is_stored(path: Path) -> bool:
    """Any other file can be built again."""
    return path.parent.name in TABLES and TABLES[path.parent.name].kind == "stored"


def _listed(snapshot: Path) -> dict[str, list[int]]:
    """Deleting the list is how an operator accepts a loss."""
    return json.loads((snapshot / LIST).read_bytes()) if (snapshot / LIST).exists() else {}


def _checksum(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            checksum = zlib.crc32(block, checksum)
    return checksum
