"""`histwatch report`: a summary in the terminal, a page, or JSON."""

import argparse
import os
import sys

from histwatch._cli.source_options import add_price_argument, add_source_arguments, loaded, positive

HELP = "Summarise recordings, Jaeger's spans or chat logs, in the terminal, as a page or as JSON."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--html", metavar="FILE", help="also write a page that opens offline")
    parser.add_argument("--json", action="store_true", help="print JSON instead of the summary")
    parser.add_argument(
        "--watermark",
        type=positive,
        metavar="TOKENS",
        help="the input size at which the what-if shortens history; by default it finds a good one",
    )
    parser.add_argument("--by", metavar="KEY", help="also add up by day, model, site or the key of a label")
    parser.add_argument(
        "--prompts",
        action="append",
        default=[],
        metavar="FILE",
        help="put the prompt text of this file, from `histwatch run --prompts`, on the page",
    )
    add_price_argument(parser)
    add_source_arguments(parser)


def run(args: argparse.Namespace) -> int:
    from histwatch._report import prices

    with prices.given(args.price):
        _report(args)
    return 0


def _report(args: argparse.Namespace) -> None:
    from rich.console import Console

    from histwatch._report.prompts import are_of, read_prompts
    from histwatch._report.summary import Survey
    from histwatch._report.views import as_json, page, terminal

    _set_prompts_files_apart(args)
    warnings: list[str] = []
    prompts = []
    if args.html:
        page.check_can_write(args.html, [*args.sources, *args.prompts])
        prompts = [prompt for path in args.prompts for prompt in read_prompts(path, args.model)]
    elif args.prompts:
        warnings.append("prompt text is shown only on the page; add --html FILE, or use `histwatch show`")
    survey = Survey(args.by)
    with loaded(args, warnings, survey.add) as conversations:
        if prompts and not are_of(prompts, conversations):
            warnings.append(
                f"no prompt in {', '.join(args.prompts)} is of a call in this report, so the page holds no "
                "prompt text; give the prompts file of the same run"
            )
            prompts = []
        summary = survey.summary(
            conversations, with_what_if=True, watermark=args.watermark, warnings=warnings
        )
        if args.html:
            page.write(summary, args.html, prompts)
    if args.json:
        as_json.write(summary, sys.stdout)
    else:
        terminal.print_report(summary, Console())
    if args.html:
        print(f"Wrote {args.html}{', which holds prompt text' if prompts else ''}", file=sys.stderr)


def _set_prompts_files_apart(args: argparse.Namespace) -> None:
    """A prompts file may be given among the sources."""
    from histwatch._sinks.prompts_file import is_prompts_file

    # A pipe is never one, and looking into it would take away its first bytes.
    found = [name for name in args.sources if os.path.isfile(name) and is_prompts_file(name)]
    args.prompts = list(dict.fromkeys([*args.prompts, *found]))
    args.sources = [name for name in args.sources if name not in found]
    if not args.sources:
        raise ValueError(f"{found[0]} holds only prompt text; name the recording of the same run too")
