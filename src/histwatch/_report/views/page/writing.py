"""Write a template as one file that opens offline. Every page extends assets/layout.html."""

import importlib.metadata
import importlib.resources
import importlib.util
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from histwatch._printable import counted, shortened
from histwatch._report import wording
from histwatch._report.views.colours import COLOURS

if TYPE_CHECKING:
    import jinja2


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


def write_page(
    path: str | os.PathLike[str], template: str, data: Mapping[str, object], **values: object
) -> None:
    """The template reads `values`, and its scripts read `data`."""
    check_can_write(path)
    plotly = importlib.resources.files("plotly") / "package_data" / "plotly.min.js"
    html = (
        _environment()
        .get_template(template)
        .render(
            data={"parts": wording.PARTS, "colours": COLOURS, **data},
            wording=wording,
            colours=COLOURS,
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
        loader=jinja2.PackageLoader("histwatch._report.views.page", "assets"),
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
        name=shortened,
        counted=counted,
    )
    return environment
