"""The options that `report`, `check` and `compare` share, and reading the calls that they choose."""

import argparse
import contextlib
import gc
import sys
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress

    from histwatch._logs.options import Filters
    from histwatch._report.conversations import Conversation, Conversations

# Records hold no reference cycles. At Python's default, looking for them takes a third of a report's time.
_ALLOCATIONS_PER_COLLECTION = 200_000


def add_source_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "sources",
        nargs="+",
        metavar="SOURCE",
        help="a recording, a log, exported traces, a folder of them, or the address of Jaeger's UI",
    )
    add_filter_arguments(parser)


def add_filter_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("choosing calls")
    group.add_argument("--conversation", metavar="ID", help="only this conversation")
    group.add_argument(
        "--where",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="only calls with this label; repeat it to require another key, or to allow another value",
    )
    group.add_argument("--service", metavar="NAME", help="only this service's spans")
    group.add_argument(
        "--since",
        metavar="WHEN",
        help="only calls after this time, such as 2h (ago) or 2026-03-01T09:30; for Jaeger, 7d by default",
    )
    group.add_argument("--until", metavar="WHEN", help="only calls before this time; now by default")
    group.add_argument(
        "--max-traces", type=positive, metavar="N", help="the most traces to ask Jaeger for; 5000 by default"
    )
    group.add_argument("--model", metavar="NAME", help="the model to assume for logs that name none")


def add_price_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--price",
        action="append",
        default=[],
        metavar="MODEL=INPUT,OUTPUT",
        help="a model's price in US dollars for a million tokens; "
        "two more numbers give the prices of cache reads and cache writes",
    )


def positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"must be a whole number above 0, not {text!r}")
    return int(text)


@contextlib.contextmanager
def loaded(
    args: argparse.Namespace, warnings: list[str], add: "Callable[[Conversation], None] | None" = None
) -> Iterator["Conversations"]:
    """The conversations that the options ask for. `add` gets each one as soon as it is joined.

    A progress bar shows until the block ends. Warnings are added to `warnings`, and printed at the end.
    """
    from histwatch._logs import print_warning
    from histwatch._logs.options import Options
    from histwatch._logs.reader import Reader
    from histwatch._report import wording
    from histwatch._report.gathering import gather

    options = Options(_filters(args), args.model)
    where = list(map(_label, args.where))
    with _rare_garbage_collection(), _progress_bar() as progress:
        calls = Reader(options, warnings.append, progress).calls(args.sources)
        conversations = gather(calls, warnings.append, where=where, add=add, progress=progress)
        progress.add_task("Writing", total=None)
        yield conversations
    for warning in wording.first_warnings(warnings):
        print_warning(warning)


def _filters(args: argparse.Namespace) -> "Filters":
    from histwatch._logs.options import Filters, moment

    return Filters(
        service=args.service,
        conversation=args.conversation,
        since_ns=moment(args.since) if args.since else None,
        until_ns=moment(args.until) if args.until else None,
        max_traces=args.max_traces or Filters().max_traces,
    )


def _label(text: str) -> tuple[str, str]:
    key, _, value = text.partition("=")
    if not key or not value:
        raise ValueError(f"--where must be KEY=VALUE, such as tenant=north, not {text!r}")
    return key, value


def _progress_bar() -> "Progress":
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn

    hidden = not sys.stderr.isatty()
    return Progress(
        "{task.description}",
        BarColumn(),
        TaskProgressColumn(),
        console=Console(stderr=True, quiet=hidden),  # older rich prints a blank line even when disabled
        transient=True,
        disable=hidden,
    )


@contextlib.contextmanager
def _rare_garbage_collection() -> Iterator[None]:
    thresholds = gc.get_threshold()
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
