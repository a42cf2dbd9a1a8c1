"""Options that several commands take."""

from datetime import date, datetime
from pathlib import Path
from typing import Annotated, Literal

import typer

Lake = Annotated[Path | None, typer.Option("--lake", metavar="DIR", help="Folder of the lake.  [default: ./lake]")]
Format = Annotated[Literal["table", "csv", "json"], typer.Option("--format", help="How to print the result.")]
First = Annotated[datetime | None, typer.Option("--from", formats=["%Y-%m-%d"], metavar="DAY", help="First day.")]
Last = Annotated[datetime | None, typer.Option("--to", formats=["%Y-%m-%d"], metavar="DAY", help="Last day, included.")]
Account = Annotated[str | None, typer.Option(metavar="NAME", help="Only this account's jobs.")]


def days(first: datetime | None, last: datetime | None) -> tuple[date, date]:
    if first and last and last < first:
        raise typer.BadParameter("--to is before --from")
    return first.date() if first else date.min, last.date() if last else date.max
