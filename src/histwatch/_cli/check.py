"""`histwatch check`: a gate for CI."""

import argparse

from histwatch._cli.source_options import add_source_arguments, loaded

HELP = (
    "Check conversations in CI. Exit with 0 if every assertion holds, 1 if one fails, and 2 if the input "
    "is bad or is not enough to judge."
)
_FAILED = 1
_CANNOT_JUDGE = 2
_LINES_SHOWN = 50


def add_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("assertions")
    group.add_argument("--max-slope", type=float, metavar="TOKENS", help="the most growth allowed per call")
    group.add_argument("--min-turns-left", type=int, metavar="N", help="the fewest turns that must still fit")
    group.add_argument(
        "--require-compaction", action="store_true", help="history must be compacted or trimmed"
    )
    group.add_argument(
        "--fail-on",
        action="append",
        default=[],
        metavar="CODE",
        help="a finding that must not occur; repeat the option for more than one",
    )
    add_source_arguments(parser)


def run(args: argparse.Namespace) -> int:
    from rich.console import Console
    from rich.text import Text

    from histwatch._report.gate import Gate
    from histwatch._report.views.drawing import tolerate_any_text

    gate = Gate(
        max_slope=args.max_slope,
        min_turns_left=args.min_turns_left,
        require_compaction=args.require_compaction,
        fail_on=[code for codes in args.fail_on for code in codes.split(",")],
    )
    with loaded(args, []) as conversations:
        verdict = gate.judge(conversations)
    console = Console(soft_wrap=True)
    tolerate_any_text(console)
    for label, style, lines in (
        ("PASSED", "green", verdict.held),
        ("CANNOT JUDGE", "bold yellow", verdict.unjudged),
        ("FAILED", "bold red", verdict.failed),
    ):
        for line in lines[:_LINES_SHOWN]:
            console.print(Text.assemble((label, style), f" {line}"))
        if len(lines) > _LINES_SHOWN:
            console.print(Text.assemble((label, style), f" and {len(lines) - _LINES_SHOWN:,} more"))
    if verdict.failed:
        return _FAILED
    return _CANNOT_JUDGE if verdict.unjudged else 0
