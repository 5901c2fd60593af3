"""The kinds of source. A file in this folder is found without being listed: it sets `SOURCE` to its class."""

import importlib

from histwatch._discovery import modules_in
from histwatch._logs.source import Source


def find_all() -> list[type[Source]]:
    """In the order in which they are asked to recognise a value."""
    modules = map(importlib.import_module, modules_in(__name__))
    return sorted((module.SOURCE for module in modules), key=lambda source: source.order)
