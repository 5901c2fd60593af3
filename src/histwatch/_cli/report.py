"""`histwatch report`: a summary in the terminal, a page, or JSON."""

import argparse
import contextlib
import gc
import json
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from histwatch._report.conversations import Conversations

HELP = "Summarise recordings, Jaeger's spans or chat logs, in the terminal, as a page or as JSON."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--html", metavar="FILE", help="also write a page that opens offline")
    parser.add_argument("--json", action="store_true", help="print JSON instead of the summary")
    parser.add_argument(
        "--watermark",
        type=_positive,
        metavar="TOKENS",
        help="the input size at which the what-if's policies act",
    )
    add_source_arguments(parser)


def add_source_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "sources",
        nargs="+",
        metavar="SOURCE",
        help="a recording, the address of Jaeger's UI, Jaeger's or OTLP's JSON, or a chat log",
    )
    group = parser.add_argument_group("choosing calls")
    group.add_argument("--conversation", metavar="ID", help="only this conversation")
    group.add_argument("--service", metavar="NAME", help="only this service's spans")
    group.add_argument(
        "--since", metavar="WHEN", help="such as 2h or 2026-03-01T09:30; for Jaeger, 7d by default"
    )
    group.add_argument("--until", metavar="WHEN", help="likewise; now by default")
    group.add_argument(
        "--max-traces", type=_positive, metavar="N", help="Jaeger's result limit; 5000 by default"
    )
    group.add_argument("--model", metavar="NAME", help="the model of chat logs that name none")


def run(args: argparse.Namespace) -> int:
    from rich.console import Console

    from histwatch._report import as_json, page, terminal, what_if

    if args.html:
        page.check_can_write(args.html, args.sources)
    warnings: list[str] = []
    with loaded(args, warnings) as conversations:
        comparison = what_if.compare([c.calls for c in conversations], args.watermark)
        if args.html:
            page.write(conversations, args.html, comparison, warnings)
        overview = as_json.overview(conversations, comparison, warnings) if args.json else None
    if overview:
        sys.stdout.write(json.dumps(overview)[:-1] + ', "conversations": [')
        for index, conversation in enumerate(conversations):  # one at a time, to hold no second copy
            sys.stdout.write(("," if index else "") + "\n" + json.dumps(as_json.conversation(conversation)))
        sys.stdout.write("\n]}\n")
    else:
        terminal.print_report(conversations, Console(), comparison)
    if args.html:
        print(f"Wrote {args.html}", file=sys.stderr)
    return 0


@contextlib.contextmanager
def loaded(args: argparse.Namespace, warnings: list[str]) -> Iterator["Conversations"]:
    """The conversations that the source arguments ask for. A progress bar shows until the block ends."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn

    from histwatch._report import sources, wording
    from histwatch._report.conversations import group
    from histwatch._report.filters import Filters, moment

    since, until = (moment(text) if text else None for text in (args.since, args.until))
    filters = Filters(args.service, args.conversation, since, until, args.max_traces or Filters().max_traces)
    progress = Progress(
        "{task.description}",
        BarColumn(),
        TaskProgressColumn(),
        console=Console(stderr=True, quiet=not sys.stderr.isatty()),  # older rich ends with a blank line
        transient=True,
        disable=not sys.stderr.isatty(),
    )
    thresholds = gc.get_threshold()
    # Records hold no cycles, and scanning them again and again takes a third of the time.
    gc.set_threshold(200_000)
    try:
        with progress:
            calls = sources.read(
                args.sources, filters, model=args.model, warn=warnings.append, progress=progress
            )
            progress.add_task("Summing up", total=None)
            conversations = group(calls)
            if not conversations:
                raise ValueError(f"no conversation was found: all {len(calls):,} calls are side calls")
            yield conversations
    finally:
        gc.set_threshold(*thresholds)
    for warning in wording.first_warnings(warnings):
        sources.print_warning(warning)


def _positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"must be a whole number above 0, not {text!r}")
    return int(text)
