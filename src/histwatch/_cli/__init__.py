"""The `histwatch` command. Each subcommand is a module here with HELP, add_arguments and run."""

import argparse
import importlib
import importlib.metadata
import os
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

from histwatch._printable import printable

_COMMANDS = ("demo", "run", "watch", "report", "check", "compare", "show", "doctor")
_BAD_INPUT = 2


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        """One line, as for all other bad input. argparse would print the whole usage first."""
        self.exit(_BAD_INPUT, f"{self.prog}: {printable(message)}; see `{self.prog} --help`\n")


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="histwatch", description="See the history that an LLM app resends on every call.")
    parser.add_argument(
        "--version", action="version", version=f"histwatch {importlib.metadata.version('histwatch')}"
    )
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name in _COMMANDS:
        module = importlib.import_module(f"{__name__}.{name}")
        # Flags cannot be abbreviated: a new flag could make an abbreviation that users rely on ambiguous.
        command = commands.add_parser(name, help=module.HELP, description=module.HELP, allow_abbrev=False)
        module.add_arguments(command)
        command.set_defaults(handler=module.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    args = build_parser().parse_args(argv)
    try:
        status: int = args.handler(args)
    except BrokenPipeError:  # as in `histwatch report calls.jsonl | head`
        # Otherwise the flush at exit fails too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (ValueError, OSError) as error:
        print(f"histwatch: {_one_line(error)}", file=sys.stderr)
        return _BAD_INPUT
    except MemoryError:
        print("histwatch: there is not enough memory for this input; give fewer files", file=sys.stderr)
        return _BAD_INPUT
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    return status


def _one_line(error: Exception) -> str:
    """The message may quote the user's data, which must not reach the terminal as control codes."""
    if isinstance(error, OSError) and error.filename:
        return printable(f"{error.filename}: {error.strerror}")
    return printable(str(error))
