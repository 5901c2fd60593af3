"""The report as one page that opens offline."""

import importlib.metadata
import importlib.resources
import importlib.util
import os
from collections.abc import Sequence
from datetime import datetime, timezone
from pathlib import Path

from histwatch._printable import printable
from histwatch._report import page_data, what_if, wording
from histwatch._report.conversations import Conversations
from histwatch._report.totals import add_up


def check_can_write(path: str | os.PathLike[str], sources: Sequence[str] = ()) -> None:
    """Raise a ValueError now rather than after a long read."""
    if not all(map(importlib.util.find_spec, ("jinja2", "plotly"))):
        raise ValueError("--html needs the extra histwatch[report]: pip install genai-prices jinja2 plotly")
    target = Path(path)
    if target.is_dir() or not target.parent.is_dir():
        raise ValueError(f"{target}: the page must be a file in a directory that exists")
    if target.suffix in (".json", ".jsonl") or os.path.realpath(target) in map(os.path.realpath, sources):
        raise ValueError(
            f"{target} looks like data, which the page would overwrite; give it a name ending in .html"
        )


def write(
    conversations: Conversations,
    path: str | os.PathLike[str],
    comparison: what_if.WhatIf | None = None,
    warnings: Sequence[str] = (),
) -> None:
    check_can_write(path)
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("histwatch._report", "assets"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "ensure_ascii": False}
    environment.filters.update(
        number="{:,}".format,
        money=wording.money,
        share=wording.share,
        name=wording.name,
        counted=wording.count,
    )
    totals = add_up(conversations)
    details = page_data.details(conversations)
    html = environment.get_template("page.html").render(
        conversations=conversations,
        details=details,
        totals=totals,
        verdict=page_data.verdict(conversations, totals),
        what_if=comparison or what_if.compare([c.calls for c in conversations], None),
        warnings=[printable(warning) for warning in wording.first_warnings(warnings)],
        period=_period(conversations),
        wording=wording,
        version=importlib.metadata.version("histwatch"),
        plotly=(importlib.resources.files("plotly") / "package_data" / "plotly.min.js").read_text("utf-8"),
    )
    Path(path).write_text(html, "utf-8", "backslashreplace")


def _period(conversations: Conversations) -> str:
    times = [call.started_ns for c in conversations for call in (c.calls[0], c.last) if call.started_ns]
    if not times:
        return ""
    first, last = (
        f"{datetime.fromtimestamp(ns // 10**9, timezone.utc):%Y-%m-%d %H:%M}"
        for ns in (min(times), max(times))
    )
    return f"{first} UTC" if first == last else f"{first} to {last} UTC"
