"""The look that every page shares. A page is one file, with its styles and scripts inside it."""

import os
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import quote

from jinja2 import Environment, PackageLoader, StrictUndefined

from separator import __version__


def clock(seconds: float) -> str:
    """A length or a position as m:ss, or h:mm:ss from an hour on."""
    minutes, rest = divmod(int(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{rest:02}" if minutes >= 60 else f"{minutes}:{rest:02}"


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def link(path: str) -> str:
    """A relative path as a URL, whatever characters or bytes its names hold."""
    return quote(os.fsencode(path))


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("separator.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals["version"] = __version__
    environment.filters |= {"clock": clock, "counted": counted, "link": link}
    return environment


def write_page(path: Path, template: str, **context: Any) -> None:
    """Fill a template from ``templates/``, which extends ``base.html``. Every value is escaped."""
    page = _environment().get_template(template).render(context)
    path.write_bytes(page.encode(errors="replace"))
