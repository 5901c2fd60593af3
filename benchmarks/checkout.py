"""Each benchmark imports this. It gives them the code in tests/, and the vocabularies that the tests use."""

import os
import sys
from pathlib import Path

# It comes first, so that `simulator` is the package in tests/ and not the script in this folder.
sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.vocabulary import use_bundled_vocabularies

use_bundled_vocabularies()

# The benchmarks start their processes with multiprocessing, and those would share a store as workers do.
os.environ.setdefault("HISTWATCH_STORE", "memory")
