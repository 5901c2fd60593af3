"""`histwatch demo`: one scripted chat, with its history kept in four ways."""

import argparse
import os

HELP = "Show the four shapes of history on a scripted chat. It needs no key, network or server."

_INPUT_PRICE = 3  # US dollars for a million tokens, as is usual for a large model
_OUTPUT_PRICE = 15
_INTRODUCTION = (
    "This is a scripted demo: the openai client and histwatch are real, but the model is a script with a "
    "window of {window:,} tokens. The same {turns}-turn chat is played four times, with its history kept in "
    f"four ways. It is priced at ${_INPUT_PRICE} for a million input tokens, and ${_OUTPUT_PRICE} for output."
)
_NEXT = "To see your own app: histwatch run -- python app.py"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--html", metavar="FILE", help="also write the report as a page")
    parser.add_argument("--record", metavar="FILE", help="append the calls to FILE, as JSON Lines")


def run(args: argparse.Namespace) -> int:
    from rich.console import Console

    from histwatch._cli import demo_chats
    from histwatch._printable import printable_url
    from histwatch._report import conversations, prices
    from histwatch._report.summary import summarise
    from histwatch._report.views import page, terminal
    from histwatch._sinks import endpoints

    if args.html:
        page.check_can_write(args.html)
    os.environ.setdefault("OTEL_SERVICE_NAME", "histwatch-demo")
    calls = demo_chats.play(args.record)
    console = Console(markup=False, highlight=False, emoji=False)
    console.print(_INTRODUCTION.format(window=demo_chats.WINDOW, turns=len(demo_chats.EXCHANGES)))
    with prices.given([f"{demo_chats.MODEL}={_INPUT_PRICE},{_OUTPUT_PRICE}"]):
        summary = summarise(conversations.group(calls), with_what_if=True)
        terminal.print_report(summary, console)
        console.print()
        if args.html:
            page.write(summary, args.html)
            console.print(f"The page is in {args.html}.")
    if url := endpoints.url_for("traces", os.environ.get("HISTWATCH_ENDPOINT")):
        service = os.environ["OTEL_SERVICE_NAME"]
        console.print(f"The spans were addressed to {printable_url(url)}, as the service {service}.")
    console.print(_NEXT)
    return 0
