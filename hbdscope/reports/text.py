"""Figures in words, and templates in which users' text stays text."""

import re
from typing import Any

import jinja2


def number(value: float | None) -> str:
    if value is None:
        return "unknown"
    return f"{value:,.0f}" if abs(value) >= 10 or value == int(value) else f"{value:.2g}"


def share(value: float | None) -> str:
    if value is None:
        return "unknown"
    return f"{value:.1%}" if 0 < value < 0.1 or 0.99 < value < 1 else f"{value:.0%}"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return "unknown"
    size, unit = (3600, "h") if seconds >= 3600 else (60, "min") if seconds >= 60 else (1, "s")
    return f"{number(seconds / size)} {unit}"


def markdown_text(value: object) -> str:
    """Users' text must not become markup, a link or a mention."""
    text = re.sub(r"[\\`*_\[\]#!]", r"\\\g<0>", re.sub(r"[\s\x00-\x1f\x7f-\x9f]+", " ", str(value)))
    return re.sub(r"[&<>|~@]|:(?=/)|(?<=www)\.", lambda mark: f"&#{ord(mark[0])};", text)


def render(template: str, *filters: Any, **values: Any) -> str:
    is_page = template.endswith(".html")
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader("hbdscope.reports"),
        autoescape=is_page,
        finalize=None if is_page else markdown_text,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    pages.filters |= {function.__name__: function for function in (number, share, duration, *filters)}
    return pages.get_template(template).render(**values)
