"""What `histwatch run` says when it saw no call. The likely cause comes from what the program imported."""

from collections.abc import Collection

from histwatch import _capture
from histwatch._capture import reach

_STANDARD_HTTP = "urllib.request"


def watched_packages() -> list[str]:
    """Importing any of these makes a process instrument itself."""
    clients = _capture.integrations_in("clients") + _capture.integrations_in("transports")
    return sorted({patch.module.partition(".")[0] for client in clients for patch in client.patches})


def telling_modules() -> list[str]:
    """Other modules whose import may explain why no call was seen."""
    return [*(client.module for client in reach.UNSEEN), _STANDARD_HTTP]


def explanation(imported: Collection[str] | None, disabled: Collection[str]) -> list[str]:
    """`imported` is None if no Python process ran our startup code."""
    causes = _causes(imported, disabled)
    return [
        "histwatch: no model calls were seen.",
        *(f"  {cause}" for cause in causes),
        "  `histwatch doctor` lists the clients that are watched.",
    ]


def _causes(imported: Collection[str] | None, disabled: Collection[str]) -> list[str]:
    if imported is None:
        return [
            "No Python process was instrumented. This happens when Python is started with -E, -I or -S, "
            "when PYTHONPATH is replaced, or when the program runs in a container."
        ]
    causes = [
        f"The program imported {client.module}, which is not watched: it {client.reason}."
        for client in reach.UNSEEN
        if client.module in imported
    ]
    watched = [package for package in watched_packages() if package in imported]
    if switched_off := [package for package in watched if package in disabled]:
        causes.append(f"The program imported {', '.join(switched_off)}, which HISTWATCH_DISABLE leaves out.")
    if causes:
        return causes
    if watched:
        return [
            f"The program imported {', '.join(watched)}, but sent no request that histwatch knows as a chat "
            "call. Embeddings, batches and replies from a cache are not counted."
        ]
    if _STANDARD_HTTP in imported:
        return [f"The program imported no client that is watched. Calls with {_STANDARD_HTTP} are not seen."]
    return ["The program imported no client that is watched."]
