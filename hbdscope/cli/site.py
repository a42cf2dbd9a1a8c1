"""Commands for looking after a site's lake: init, status and export."""

from datetime import datetime, timedelta
from pathlib import Path
from typing import Annotated
from zoneinfo import ZoneInfo

import typer

import hbdscope
from hbdscope.cli.options import Format, Lake
from hbdscope.cli.output import note, show
from hbdscope.errors import Problem

TIME = ["%Y-%m-%d", "%Y-%m-%dT%H:%M", "%Y-%m-%dT%H:%M:%S", "%Y-%m-%dT%H:%M:%S%z"]


def init(
    prefix: Annotated[
        str | None, typer.Option(metavar="COMMAND", help="How to reach Slurm, such as 'ssh login'.")
    ] = None,
    lake: Lake = None,
    format: Format = "table",
) -> None:
    """Look at the cluster and write hbdscope.toml.

    Example: hbdscope init --prefix "ssh login"
    """
    from hbdscope import settings
    from hbdscope.pipeline.init import first_settings

    if settings.FILE.exists():
        raise Problem(f"{settings.FILE} exists already. Edit it, or remove it and try again.")
    loaded = settings.load(lake)
    loaded.lake, loaded.slurm_prefix = str(lake or "lake"), prefix or loaded.slurm_prefix
    text, notes = first_settings(loaded)
    settings.FILE.write_text(text, encoding="utf-8")
    show(["settings"], [[str(settings.FILE)]], format)
    note("\n".join([*notes, "Next: hbdscope run"]))


def status(
    reconcile: Annotated[
        bool, typer.Option("--reconcile", help="Compare GPU-seconds with sreport; exit 1 if they differ.")
    ] = False,
    verify: Annotated[bool, typer.Option("--verify", help="Check every file, not only the newest 2 GB.")] = False,
    first: Annotated[
        datetime | None, typer.Option("--from", formats=TIME, metavar="TIME", help="Start of that period.")
    ] = None,
    end: Annotated[
        datetime | None, typer.Option("--to", formats=TIME, metavar="TIME", help="Its end, not included.")
    ] = None,
    lake: Lake = None,
    format: Format = "table",
) -> None:
    """Show freshness, gaps and what to change to see more.

    Example: hbdscope status --reconcile --from 2025-03-01 --to 2025-04-01
    """
    from hbdscope import settings
    from hbdscope.lake.snapshot import Snapshot
    from hbdscope.pipeline import status as checks

    loaded = settings.load(lake)
    snapshot = Snapshot.current(Path(loaded.lake))
    if not reconcile:
        if first or end:
            raise typer.BadParameter("--from and --to go with --reconcile")
        rows = list(checks.status(snapshot, verify))
        show(checks.COLUMNS, rows, format)
        raise typer.Exit(any(state == "damaged" for _, _, state, _ in rows))
    zone = ZoneInfo(loaded.zone(loaded.cluster))
    first, end = (moment and moment.replace(tzinfo=moment.tzinfo or zone) for moment in (first, end))
    result = checks.reconcile(snapshot.connect(), loaded, first, end)
    show(list(result), [list(result.values())], format)
    if result["unexplained_gpu_seconds"]:
        raise typer.Exit(1)


def export(
    output: Annotated[Path, typer.Option(metavar="DIR", help="A new folder for the trace.")],
    key_file: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The secret key; made if it is not there.  [default: LAKE/export.key]"),
    ] = None,
    shift_days: Annotated[
        int, typer.Option(min=-15_000, max=15_000, metavar="N", help="Move all times. A multiple of 7 keeps weekdays.")
    ] = 0,
    lake: Lake = None,
    format: Format = "table",
) -> None:
    """Write an anonymised trace that a site can publish.

    Example: hbdscope export --output trace --shift-days -364
    """
    from hbdscope.pipeline import export as exporting
    from hbdscope.settings_file import lake_path

    key_file = key_file or lake_path(lake) / "export.key"
    if key_file.resolve().is_relative_to(output.resolve()):
        raise typer.BadParameter("the key must not be published with the trace", param_hint="--key-file")
    with hbdscope.connect(lake) as db:
        counts = exporting.export(db, output, exporting.secret_key(key_file), timedelta(shift_days))
    show(["file", "rows"], counts.items(), format)
    note(f"Read {output / 'README.md'} before you publish. Keep {key_file} secret.")
