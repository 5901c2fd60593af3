"""MkDocs hooks. The site has the layout of the repository, so that one link works there and on GitHub.

A source file or a folder that a page links to gets a page of its own. The build fails if a page would load
something that the site does not hold.
"""

import logging
import posixpath
import re
from html.parser import HTMLParser
from pathlib import Path
from urllib.parse import urlsplit

from mkdocs.structure.files import File, Files, InclusionLevel

ROOT = Path(__file__).parents[1]
LINK_TARGET = re.compile(r"(?<=]\()[\w./-]+(?=\))")
SHOWN_AS_THEY_ARE = (".md", ".css", ".png", ".svg", ".gif", ".jpg")

log = logging.getLogger("mkdocs.hooks")


def on_files(files, config):
    site = Files([file for file in files if file.src_dir != config.docs_dir])  # the theme's
    for path in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.*")]):
        add(site, config, path, InclusionLevel.INCLUDED)
    return site


def add(site, config, path, inclusion):
    """Put a file or folder on the site, with all that it links to."""
    uri = uri_of(path)
    if site.get_file_from_path(uri):
        return
    file = File(uri, str(ROOT), config.site_dir, config.use_directory_urls, inclusion=inclusion)
    site.append(file)
    if not file.is_documentation_page():
        return

    def follow(link):
        target = (ROOT / uri).parent.joinpath(link[0]).resolve()
        if not target.exists():
            return link[0]  # MkDocs reports it
        is_manual = target.suffix == ".md" and (target.parent == ROOT or ROOT / "docs" in target.parents)
        if not is_manual:
            add(site, config, target, InclusionLevel.NOT_IN_NAV)
        return posixpath.relpath(uri_of(target), posixpath.dirname(uri) or ".")

    if path.is_dir():
        file.content_string = LINK_TARGET.sub(follow, listing(path))
    elif path.suffix == ".md":
        file.content_string = LINK_TARGET.sub(follow, path.read_text(encoding="utf-8"))
    else:
        file.content_string = source(path)


def name_of(path):
    return path.relative_to(ROOT).as_posix()


def uri_of(path):
    return name_of(path) if path.suffix in SHOWN_AS_THEY_ARE else f"{name_of(path)}.md"


def listing(folder):
    names = sorted(path.name for path in folder.iterdir() if not path.name.startswith((".", "__pycache__")))
    links = [f"- [`{name}`]({folder.name}/{name})" for name in names]
    return "\n".join([f"# {name_of(folder)}", "", *links])


def source(path):
    language = {".yml": "yaml"}.get(path.suffix, path.suffix[1:])
    return f"# {name_of(path)}\n\n`````{language}\n{path.read_text(encoding='utf-8')}\n`````\n"


class Loads(HTMLParser):
    """The addresses that a browser fetches when it opens a page."""

    def __init__(self, html):
        super().__init__()
        self.addresses = []
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        attributes = dict(attrs)
        if address := attributes.get("href" if tag == "link" else "src"):
            self.addresses.append(address)
        if "mermaid" in (attributes.get("class") or ""):
            self.addresses.append("https://unpkg.com/mermaid")  # the theme fetches it to draw a diagram


def on_post_build(config):
    site = Path(config.site_dir)
    for page in sorted(site.rglob("*.html")):
        for address in Loads(page.read_text(encoding="utf-8")).addresses:
            parts = urlsplit(address)
            folder = site if parts.path.startswith("/") else page.parent
            if parts.netloc or not (folder / parts.path.lstrip("/")).is_file():
                log.warning("%s loads %s, which is not part of the site.", page.relative_to(site), address)
