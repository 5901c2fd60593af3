"""`histwatch watch`: a live panel over a recording."""

import argparse
import contextlib
import os
import time

HELP = "Follow a recording as it grows: the prompt's size, its growth and the turns left."
_POLL_SECONDS = 0.25


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="a recording, which does not have to exist yet")
    parser.add_argument(
        "--conversation",
        metavar="ID",
        help="show only this one, not the one with the latest call",
    )


def run(args: argparse.Namespace) -> int:
    from rich.console import Console
    from rich.live import Live

    from histwatch._report.views.drawing import tolerate_any_text
    from histwatch._report.views.live import Follower

    if not os.path.isdir(os.path.dirname(args.file) or "."):
        raise ValueError(f"{args.file}: its directory does not exist")
    console = Console()
    follower = Follower(args.file, args.conversation)
    size = None
    tolerate_any_text(console)
    with (
        contextlib.suppress(KeyboardInterrupt),
        Live(console=console, screen=console.is_terminal, auto_refresh=False) as live,
    ):
        while True:
            if follower.poll() or console.size != size:
                size = console.size
                if console.is_terminal:
                    live.update(follower.panel(console), refresh=True)
                else:  # into a pipe or a log, one panel after another
                    console.print(follower.panel(console))
            time.sleep(_POLL_SECONDS)
    return 0
