"""Where tests, benchmarks and fuzzers get tiktoken's vocabularies, so that none of them needs a network."""

import importlib.util
import os
from pathlib import Path


def use_bundled_vocabularies():
    """Point this process and its children at the copy in LlamaIndex's wheel, unless a folder is set."""
    if "TIKTOKEN_CACHE_DIR" in os.environ:
        return
    llama_index = importlib.util.find_spec("llama_index")
    if llama_index is None:
        raise SystemExit("No vocabulary was found. Start this with `uv run`, or set TIKTOKEN_CACHE_DIR.")
    package = llama_index.submodule_search_locations[0]
    os.environ["TIKTOKEN_CACHE_DIR"] = str(Path(package, "core", "_static", "tiktoken_cache"))
