"""Which cluster a file's rows belong to, where the file does not say."""

import polars as pl

from hbdscope.lake.draft import Draft
from hbdscope.pipeline.staging import Staging

# The lake's one cluster, until something names it.
UNNAMED = "default"
# The macro periods relies on this.
MAX_CLUSTERS = 1000


def assign(draft: Draft, staging: Staging, stated: list[str | None]) -> dict[int, str]:
    """Fill in clusters from --cluster, the settings or the lake. Returns why each file that cannot be is refused."""
    for number, name in enumerate(stated):
        if name := name or draft.settings.cluster:
            staging.fill_cluster(number, name)
    named: set[str] = set()
    refusals = {}
    for number, names in sorted(staging.clusters.items()):
        if len({*draft.manifest.clusters, *named, *names}) > MAX_CLUSTERS:
            refusals[number] = f"the lake would have over {MAX_CLUSTERS:,} clusters. Check its Cluster column."
        else:
            named.update(filter(None, names))
    if draft.manifest.clusters == [UNNAMED] and UNNAMED not in named:
        # Had the files come in the other order, the unnamed ones would have joined the named cluster.
        name = draft.settings.cluster or (min(named) if len(named) == 1 else None)
        if name and (name not in stated or _is_same_cluster(draft, staging)):
            draft.rename_cluster(name)
        elif len(named) > 1 and not name and _shares_jobs(draft, staging):
            reason = (
                "the lake holds some of its jobs under no cluster name. Set `cluster` in the settings to name them."
            )
            refusals |= dict.fromkeys(staging.clusters, reason)
    known = sorted({*draft.manifest.clusters, *named}) or [UNNAMED]
    for number, names in staging.clusters.items():
        if None in names and len(known) > 1:
            refusals[number] = f"it names no cluster, and the lake has several ({', '.join(known)}). Give --cluster."
        elif None in names:
            staging.fill_cluster(number, known[0])
    for number in refusals:
        staging.remove(number)
    return refusals


def _is_same_cluster(draft: Draft, staging: Staging) -> bool:
    """--cluster may bring in a second cluster. It names the first only if that has no jobs, or the same ones."""
    return not draft.partitions("raw_jobs") or _shares_jobs(draft, staging)


def _shares_jobs(draft: Draft, staging: Staging) -> bool:
    same = [pl.coalesce("job_id", "job_id_raw"), "start_at"]
    shared = (
        draft.scan("raw_jobs")
        .select(same)
        .join(staging.scan("raw_jobs").select(same), on=["job_id", "start_at"], how="semi")
    )
    return not shared.head(1).collect().is_empty()
