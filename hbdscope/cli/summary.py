"""What became of each input, for the commands that fill the lake."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from hbdscope.cli.output import note, show

if TYPE_CHECKING:
    from hbdscope.pipeline.ingest import Outcome

SUMMARY = ["source", "form", "cluster", "stored", "rejected", "timezone"]


def summarise(outcomes: list["Outcome"], format: str, report: Path | None = None) -> None:
    here = f"{Path.cwd()}/"
    alike: dict[tuple[object, ...], list[Outcome]] = {}
    for outcome in outcomes:
        outcome.source = outcome.source.removeprefix(here)
        same = (
            Path(outcome.source).parent,
            outcome.form,
            outcome.cluster,
            outcome.timezone,
            outcome.error,
            *outcome.notes,
        )
        alike.setdefault(same, []).append(outcome)
    # For a reader, a folder of like files is one row.
    merged: list[Outcome] = []
    for (folder, *_), group in alike.items():
        stored, rejected = sum(o.stored for o in group), sum(o.rejected for o in group)
        whole = replace(group[0], source=f"{folder}/ ({len(group):,} files)", stored=stored, rejected=rejected)
        merged += [whole] if len(group) > 5 else group
    read = [outcome for outcome in (merged if format == "table" else outcomes) if outcome.form]
    if format != "table":
        show(SUMMARY, ([getattr(outcome, name) for name in SUMMARY] for outcome in read), format)
    elif read:
        show(SUMMARY, (["" if (cell := getattr(o, name)) is None else cell for name in SUMMARY] for o in read), format)
    for outcome in merged:
        for text in [f"failed: {outcome.error}"] if outcome.error else outcome.notes:
            note(f"{outcome.source}: {text}".replace("\n", " "))
    if report:
        note(f"Report: {str(report).removeprefix(here)}")
    if any(outcome.error for outcome in outcomes):
        raise typer.Exit(1)
