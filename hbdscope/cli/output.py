"""Results on stdout and notes on stderr. Users' text stays text in a terminal and in a spreadsheet."""

import csv
import re
import shutil
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from decimal import Decimal
from itertools import islice
from typing import Any

TABLE_ROWS = 1_000
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    return _CONTROL.sub(lambda control: ascii(control[0])[1:-1], text)


def note(text: str) -> None:
    print(*map(printable, text.split("\n")), sep="\n", file=sys.stderr)


def show(columns: Sequence[str], rows: Iterable[Sequence[Any]], format: str) -> None:
    {"table": _table, "csv": _csv, "json": _json}[format](columns, iter(rows))


def show_lines(*blocks: Sequence[tuple[str, str]]) -> None:
    """Labelled lines, with a label said once for the lines in a row that share it."""
    for number, lines in enumerate(blocks):
        width, previous = max(len(label) for label, _ in lines) + 2, None
        print(end="\n" * bool(number))
        for label, text in lines:
            print(f"{'' if label == previous else label:<{width}}{printable(text)}")
            previous = label


def _json(columns: Sequence[str], rows: Iterator[Sequence[Any]]) -> None:
    import msgspec

    encode = msgspec.json.Encoder(decimal_format="number", enc_hook=str).encode
    sys.stdout.write("[")
    for number, row in enumerate(rows):
        sys.stdout.write((",\n" if number else "") + encode(dict(zip(columns, row, strict=True))).decode())
    sys.stdout.write("]\n")


def _csv(columns: Sequence[str], rows: Iterator[Sequence[Any]]) -> None:
    def inert(value: object) -> object:
        if not isinstance(value, str):
            return value
        value = "\n".join(map(printable, value.split("\n")))
        # A spreadsheet would run it as a formula.
        return f"'{value}" if value.lstrip().startswith(("=", "+", "-", "@")) else value

    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(map(inert, columns))
    writer.writerows(map(inert, row) for row in rows)


def _table(columns: Sequence[str], rows: Iterator[Sequence[Any]]) -> None:
    shown = list(islice(rows, TABLE_ROWS if sys.stdout.isatty() else None))
    is_number = [any(type(row[index]) in (int, float, Decimal) for row in shown) for index in range(len(columns))]
    lines = [list(map(printable, columns)), *(list(map(_cell, row)) for row in shown)]
    widths = [max(map(len, cells)) for cells in zip(*lines, strict=True)]
    if sys.stdout.isatty() and sum(widths) + 2 * len(widths) > shutil.get_terminal_size().columns:
        _wrapped(lines, is_number)
    else:
        for line in (lines[0], ["-" * width for width in widths], *lines[1:]):
            cells = zip(line, widths, is_number, strict=True)
            print("  ".join(cell.rjust(width) if right else cell.ljust(width) for cell, width, right in cells).rstrip())
    if next(rows, None) is not None:
        note(f"These are the first {TABLE_ROWS:,} rows. --format csv gives all.")


def _wrapped(lines: list[list[str]], is_number: list[bool]) -> None:
    """Rich takes longer to import than most queries take, so it draws only what must be folded."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for name, right in zip(lines[0], is_number, strict=True):
        table.add_column(Text(name), justify="right" if right else "left", overflow="fold")
    for line in lines[1:]:
        table.add_row(*map(Text, line))
    Console().print(table)


def _cell(value: object) -> str:
    if value is None:
        return "NULL"
    if isinstance(value, float):
        return f"{value:.2f}" if abs(value) >= 100 else f"{value:.4g}"
    return f"{value:%F %R %Z}" if isinstance(value, datetime) else printable(str(value))


@contextmanager
def progress_bars() -> Iterator[None]:
    """Draw the steps' progress on stderr, if that is a terminal."""
    if not sys.stderr.isatty():
        yield
        return
    from rich.console import Console
    from rich.progress import Progress

    from hbdscope.pipeline import progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bars:
        task = bars.add_task("Starting", total=None)
        with progress.watched(lambda what, share: bars.update(task, description=what, total=1, completed=share)):
            yield
