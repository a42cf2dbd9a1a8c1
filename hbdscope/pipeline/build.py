"""The model runner. A partition may read its own and earlier partitions, so a change rebuilds from there on."""

import hashlib
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from dataclasses import replace
from datetime import date, timedelta
from graphlib import TopologicalSorter
from threading import Lock

import msgspec
import polars as pl

from hbdscope import transforms
from hbdscope.lake.catalog import catalog
from hbdscope.lake.draft import Draft
from hbdscope.lake.folder import WHOLE, Folder
from hbdscope.lake.snapshot import CATALOG
from hbdscope.limits import limits
from hbdscope.pipeline import progress
from hbdscope.pipeline.models import Models, code_digest
from hbdscope.schemas import COUNTERS, TABLES
from hbdscope.schemas.settings import MODEL_SETTINGS, Cluster
from hbdscope.transforms import merging

# Fewer partitions than this are built sooner here than sent to Dask.
SCALE_OUT_PARTITIONS = 4
SENT_AT_ONCE, MODELS_AT_ONCE = 32, 8


def build(draft: Draft, only: Sequence[str] = ()) -> None:
    """Bring the models and the catalog up to date with the stored tables; on a scratch draft, `only` some."""
    manifest, clusters = draft.manifest, _cluster_settings(draft)
    settings = msgspec.json.encode([clusters.rows(), *(getattr(draft.settings, name) for name in MODEL_SETTINGS)])
    digests = code_digest(), hashlib.sha256(settings).hexdigest()
    if (manifest.code, manifest.model_settings) != digests:
        draft.changed = dict.fromkeys(TABLES, WHOLE)
    if not draft.changed:
        return
    order = transforms.in_order(only)
    if manifest.code != digests[0]:
        for name in TABLES.keys() & order:
            draft.reset(TABLES[name])
        (draft.path / CATALOG).unlink(missing_ok=True)
        (draft.path / CATALOG).write_bytes(catalog(*only))
    manifest.code, manifest.model_settings = digests
    given = {path.stem: pl.read_csv(path.read_bytes()) for path in transforms.FOLDER.glob("*.csv")}
    models = Models(Folder(draft.path), draft.settings, given | {"cluster_settings": clusters})
    with models.db:
        Runner(draft, models).run(order)
    draft.changed = {}


class Runner:
    def __init__(self, draft: Draft, models: Models) -> None:
        self.draft, self.models = draft, models
        self.called: set[str] = set()
        # Jobs are kept by submit time, but matter to a day of counters only if they changed on or before that day.
        self.jobs_differ_from = date.max
        self.local, self.remote = ThreadPoolExecutor(limits().threads), ThreadPoolExecutor(SENT_AT_ONCE)
        self.starting = Lock()

    def run(self, order: list[str]) -> None:
        """Each model starts once those that it reads are done, so that small ones fill the gaps between large ones."""
        functions = {name: TABLES[name].function for name in order if name in TABLES and TABLES[name].function}
        first = {function: name for name, function in reversed(functions.items())}
        # A function's other tables wait for the one that calls it.
        sorter = TopologicalSorter(
            {name: transforms.inputs(name) | ({first.get(functions.get(name), name)} - {name}) for name in order}
        )
        sorter.prepare()
        running: dict[Future[None], str] = {}
        with ThreadPoolExecutor(MODELS_AT_ONCE) as steps, self.local, self.remote:
            try:
                for number in range(len(order)):
                    progress.report("Building models", number / len(order))
                    running |= {steps.submit(self.refresh, name): name for name in sorter.get_ready()}
                    (done := next(as_completed(running))).result()
                    sorter.done(running.pop(done))
            finally:
                for pool in (self.local, self.remote, steps):
                    pool.shutdown(wait=False, cancel_futures=True)

    def refresh(self, name: str) -> None:
        draft, table = self.draft, TABLES.get(name)
        is_daily = table and table.follows == COUNTERS
        changed = draft.changed | ({"jobs": self.jobs_differ_from} if is_daily else {})
        since = min(changed.get(source, date.max) for source in (name, *transforms.inputs(name)))
        if since == date.max or (table and table.function in self.called):
            return
        if not table or table.kind != "model":
            draft.changed[name] = since
            return
        self.called.add(table.function or name)
        if not table.follows:
            for output, rows in self.local.submit(self.models.compute, table, WHOLE).result().items():
                draft.update(output, rows)
            return
        if TABLES[table.follows].period == "month":
            since = draft.holding(table.follows, since)

        partitions = draft.partitions(table.follows)
        stale = [partition for partition in partitions if partition >= since]
        with self.starting:
            remote = draft.workers() if len(stale) >= SCALE_OUT_PARTITIONS else None

        def rebuild(partition: date) -> list[str]:
            if remote:  # a copy, which has no open database and no passwords
                portable = replace(self.models, settings=msgspec.structs.replace(draft.settings, notify=[]))
                outputs = remote.submit(Models.compute, portable, table, partition).result()
            else:
                outputs = self.models.compute(table, partition)
            for output, rows in outputs.items():
                draft.write(output, rows, partition)
            return list(outputs)

        before = self._occupancy(since) if name == "jobs" and draft.partitions(COUNTERS) else None
        built = {
            output for outputs in (self.remote if remote else self.local).map(rebuild, stale) for output in outputs
        }
        for output in built:
            for vanished in set(draft.partitions(output)) - set(partitions):
                if not draft.has_expired(table, vanished):
                    draft.drop(output, vanished)
            draft.pad(output)
            draft.changed[output] = since
        if before is not None:
            self.jobs_differ_from = merging.first_difference(before, self._occupancy(since))

    def _occupancy(self, since: date) -> pl.DataFrame:
        starts = [start for start in self.draft.partitions("jobs") if start >= since] or [WHOLE]
        has_counters = pl.col("held_to").dt.date() >= self.draft.partitions(COUNTERS)[0] - timedelta(days=1)
        jobs = pl.concat(self.draft.scan("jobs", start) for start in starts)
        return jobs.filter(has_counters).select(merging.OCCUPANCY).collect()


def _cluster_settings(draft: Draft) -> pl.DataFrame:
    settings = draft.settings
    own = {name: settings.clusters.get(name, Cluster()) for name in draft.manifest.clusters}
    return pl.DataFrame(
        [(name, settings.zone(name), c.domain or settings.domain, c.simulated) for name, c in own.items()],
        {"cluster": pl.String, "timezone": pl.String, "domain_rule": pl.String, "is_simulated": pl.Boolean},
        orient="row",
    )
