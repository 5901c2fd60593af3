"""A report or a comparison as one page that opens offline. Every page extends assets/layout.html."""

import importlib.metadata
import importlib.resources
import importlib.util
import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from histwatch._printable import counted, shortened
from histwatch._report import wording
from histwatch._report.compare import METHOD, Comparison
from histwatch._report.prompts import KeptPrompt
from histwatch._report.summary import Summary
from histwatch._report.views import details
from histwatch._report.views.prompt import PromptText

if TYPE_CHECKING:
    import jinja2


def write(summary: Summary, path: str | os.PathLike[str], prompts: Sequence[KeptPrompt] = ()) -> None:
    """With `prompts`, the page holds prompt text."""
    text = PromptText(prompts) if prompts else None
    listed = details.details(summary, text)
    _write_page(
        path,
        "report.html",
        data={"conversations": listed, **(text.data() if text else {})},
        summary=summary,
        details=listed,
        indexes={each.id: index for index, each in enumerate(summary.conversations[: len(listed)])},
        has_prompts=text is not None,
        most_rows=details.MOST_ROWS,
    )


def write_comparison(comparison: Comparison, path: str | os.PathLike[str]) -> None:
    _write_page(
        path, "compare.html", data={"chart": _chart(comparison)}, comparison=comparison, method=METHOD
    )


def _chart(comparison: Comparison) -> dict[str, object] | None:
    if comparison.matched is None:
        return None
    turns = comparison.matched.turns
    return {
        "unit": comparison.unit,
        **{side: [asdict(point) for point in curve] for side, curve in comparison.curves.items()},
        "compared": [min(turns), max(turns)] if comparison.unit == "turn" else None,
        "limit": comparison.limit,
        "watermark": comparison.watermark,
    }


def check_can_write(path: str | os.PathLike[str], sources: Sequence[str] = ()) -> None:
    """Call this before reading the sources, so that the user does not wait for a ValueError."""
    if not all(map(importlib.util.find_spec, ("jinja2", "plotly"))):
        raise ValueError("--html needs the extra histwatch[report]: pip install genai-prices jinja2 plotly")
    target = Path(path)
    if target.is_dir() or not target.parent.is_dir():
        raise ValueError(f"{target}: the page must be a file in a directory that exists")
    is_a_source = os.path.realpath(target) in map(os.path.realpath, sources)
    if is_a_source or target.suffix in (".json", ".jsonl"):
        raise ValueError(
            f"{target} looks like data, which the page would overwrite; give the page a name ending in .html"
        )


def _write_page(
    path: str | os.PathLike[str], template: str, data: Mapping[str, object], **values: object
) -> None:
    """The template reads `values`, and its scripts read `data`."""
    check_can_write(path)
    plotly = importlib.resources.files("plotly") / "package_data" / "plotly.min.js"
    html = (
        _environment()
        .get_template(template)
        .render(
            data={"parts": wording.PARTS, "colours": wording.COLOURS, **data},
            wording=wording,
            colours=wording.COLOURS,
            version=importlib.metadata.version("histwatch"),
            plotly=plotly.read_text("utf-8"),
            **values,
        )
    )
    if values.get("has_prompts"):  # as with the prompts file, only its owner may read it
        Path(path).touch(0o600)
        Path(path).chmod(0o600)
    Path(path).write_text(html, "utf-8", "backslashreplace")


def _environment() -> "jinja2.Environment":
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("histwatch._report.views", "assets"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "ensure_ascii": False}
    environment.filters.update(
        number="{:,}".format,
        amount=wording.amount,
        money=wording.money,
        share=wording.share,
        name=shortened,
        counted=counted,
    )
    return environment
