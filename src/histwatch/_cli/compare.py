"""`histwatch compare`: two runs side by side, and a gate on the difference."""

import argparse
import math
import sys
from typing import TYPE_CHECKING

from histwatch._cli.source_options import add_filter_arguments, add_price_argument, loaded
from histwatch._printable import printable, printable_url

if TYPE_CHECKING:
    from histwatch._report.compare import Comparison
    from histwatch._report.runs import Run

HELP = "Set two runs side by side, to see whether a change helped: in the terminal, as a page or as JSON."
_FAILED = 1


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "before", metavar="BEFORE", help="a recording, or any other source that `report` reads"
    )
    parser.add_argument("after", metavar="AFTER", help="the same, from after the change")
    parser.add_argument("--html", metavar="FILE", help="also write a page that opens offline")
    parser.add_argument("--json", action="store_true", help="print JSON instead of the summary")
    parser.add_argument(
        "--max-increase",
        type=_percent,
        metavar="PERCENT",
        help="exit with 1 if input tokens per turn rose by more, and with 2 if the runs cannot be compared",
    )
    for side in ("before", "after"):
        parser.add_argument(
            f"--where-{side}",
            action="append",
            default=[],
            metavar="KEY=VALUE",
            help=f"as --where, for {side.upper()} alone; then both runs can come from one source",
        )
    add_price_argument(parser)
    add_filter_arguments(parser)


def _percent(text: str) -> float:
    try:
        percent = float(text.removesuffix("%"))
    except ValueError:
        percent = math.nan
    if not -100 < percent < math.inf:
        raise argparse.ArgumentTypeError(f"must be a number above -100, such as 10, not {text!r}")
    return percent


def run(args: argparse.Namespace) -> int:
    from rich.console import Console

    from histwatch._report import prices
    from histwatch._report.compare import compare
    from histwatch._report.views import as_json, page, terminal

    if args.html:
        page.check_can_write(args.html, [args.before, args.after])
    warnings: list[str] = []
    with prices.given(args.price):
        before = _read(args.before, args.where_before, args, warnings)
        after = _read(args.after, args.where_after, args, warnings)
        comparison = compare(before, after, warnings)
        if args.html:
            page.write_comparison(comparison, args.html)
        if args.json:
            as_json.write_comparison(comparison, sys.stdout)
        else:
            terminal.print_comparison(comparison, Console())
    sys.stdout.flush()  # so that in a log the lines below come last
    if args.html:
        print(f"Wrote {printable(args.html)}", file=sys.stderr)
    return 0 if args.max_increase is None else _gate(comparison, args.max_increase)


def _read(source: str, own_labels: list[str], args: argparse.Namespace, warnings: list[str]) -> "Run":
    from histwatch._report.runs import Run

    labels = [*args.where, *own_labels]
    own_warnings: list[str] = []
    with loaded(
        argparse.Namespace(**vars(args) | {"sources": [source], "where": labels}), own_warnings
    ) as found:
        name = printable_url(source) + (f" where {', '.join(labels)}" if labels else "")
    warnings += own_warnings
    return Run(printable(name), found)


def _gate(comparison: "Comparison", allowed: float) -> int:
    """It writes to stderr, so that JSON stays JSON."""
    matched = comparison.matched
    if matched is None:
        raise ValueError(f"--max-increase cannot judge these runs. {comparison.obstacle}")
    has_failed = matched.increase_percent > allowed
    print(
        f"{'FAILED' if has_failed else 'PASSED'} Input tokens per turn went from "
        f"{matched.before.input_tokens:,.0f} to {matched.after.input_tokens:,.0f} "
        f"({matched.increase_percent:+,.2f}%). The most allowed is {allowed:+g}%.",
        file=sys.stderr,
    )
    return _FAILED if has_failed else 0
