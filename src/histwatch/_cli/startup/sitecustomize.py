"""What `histwatch run` puts on PYTHONPATH, so that each Python process of the program instruments itself.

Any Python that the program starts imports this, so it keeps to syntax that all of them can read.
"""

import os
import sys

_CLIENTS = ("openai", "anthropic", "langchain_core")


def _run_own_sitecustomize():  # type: () -> None
    """Step aside, and import the sitecustomize that this one hides."""
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != here]
    this = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ImportError as error:
        if getattr(error, "name", "sitecustomize") != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", this)  # the import in progress expects an entry


def _instrument():  # type: () -> None
    folder = os.environ.get("_HISTWATCH_RUN")
    if not folder or not os.path.isdir(folder) or sys.version_info < (3, 6):
        return
    from importlib.util import find_spec

    if find_spec("histwatch"):
        from wrapt import register_post_import_hook

        def start(_):  # type: (object) -> None
            from histwatch._cli.launched import instrument_process

            instrument_process(folder)

        for client in _CLIENTS:  # a process that calls no model need not load the vocabulary
            register_post_import_hook(start, client)
        return
    advice = (
        "histwatch: " + sys.executable + " does not have histwatch installed, so its calls are not seen. "
        "Install histwatch in that environment.\n"
    )
    # A Python with no model client is likely a launcher or a tool, so its note waits for the summary.
    if any(map(find_spec, _CLIENTS)):
        sys.stderr.write(advice)
    with open(os.path.join(folder, "advice"), "a", encoding="utf-8") as notes:
        notes.write(advice)


try:
    _run_own_sitecustomize()
finally:
    _instrument()
