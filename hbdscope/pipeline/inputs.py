"""Which files a run reads: those named, those in folders, and the configured ones that have changed."""

import hashlib
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import msgspec

from hbdscope.lake.folder import Folder
from hbdscope.lake.snapshot import MANIFEST, Snapshot
from hbdscope.pipeline.models import code_digest
from hbdscope.schemas import CLUSTER_TABLES
from hbdscope.schemas.settings import Settings
from hbdscope.sources.file import Options


@dataclass(frozen=True)
class Input:
    path: Path
    name: str
    options: Options = field(default_factory=Options)
    is_in_folder: bool = False
    # Of a configured file, as it was before it was read.
    digest: str | None = None


def find(paths: Iterable[str | Path], options: Options, settings: Settings) -> list[Input]:
    """Each file once, folders included, without hidden files or the lake itself."""
    lake = Path(settings.lake).resolve()

    def files(path: Path) -> Iterator[Path]:
        # A folder that cannot be listed stays an input, so that its outcome says so.
        if not is_folder(path) or not os.access(path, os.R_OK | os.X_OK):
            yield path
        elif path.resolve() == lake:
            return
        elif (path / "current" / MANIFEST).exists() and (other := Snapshot.find(path)):
            yield from (file for table in CLUSTER_TABLES for file in sorted(other.path.glob(f"{table}/*.parquet")))
        else:
            for child in sorted(path.iterdir()):
                if (
                    not child.name.startswith(".")
                    and child.name != "hbdscope.toml"
                    and not (is_folder(child) and child.is_symlink())
                ):
                    yield from files(child)

    named = [Path(path).absolute() for path in paths]
    found, is_named = dict.fromkeys(file for path in named for file in files(path)), set(named).__contains__
    return [Input(path, str(path), options, not is_named(path)) for path in found]


def is_folder(path: Path) -> bool:
    return os.path.isdir(path)  # noqa: PTH112 (Path.is_dir raises where permission is lacking)


def configured(settings: Settings, only_changed: bool = True) -> list[Input]:
    """The settings' files. One that was read before, with its present size, time and settings, is left out."""
    found = find(settings.paths, Options(), settings)
    for name, cluster in settings.clusters.items():
        found += find(cluster.paths, Options(cluster=name), settings)
    snapshot = Snapshot.find(Path(settings.lake))
    read = set(Folder(snapshot.path).scan("raw_inputs").collect()["digest"]) if snapshot and only_changed else set()
    context = msgspec.json.encode(
        [code_digest(), msgspec.structs.replace(settings, notify=[], threads=None, memory_gb=None)]
    )

    def digested(source: Input) -> Input:
        with suppress(OSError):
            status = source.path.stat()
            state = f"{source.name} {source.options} {status.st_size} {status.st_mtime_ns}".encode(errors="replace")
            return replace(source, digest=hashlib.sha256(context + state).hexdigest()[:24])
        return source

    return [source for source in map(digested, found) if source.digest not in read]
