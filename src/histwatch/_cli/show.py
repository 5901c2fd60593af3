"""`histwatch show`: print a turn's prompt, or what changed in it."""

import argparse
import sys
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

from histwatch._cli.source_options import positive
from histwatch._printable import printable, some_of

if TYPE_CHECKING:
    from histwatch._report.prompts import KeptPrompt

HELP = "Print the prompt of one turn, or what changed since the turn before."

_NAMED = 5  # conversations, in one message


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="a file from `histwatch run --prompts`, or a chat log")
    parser.add_argument("--conversation", metavar="ID", help="an id or its start; the latest by default")
    parser.add_argument("--agent", metavar="NAME", help="an agent or a chat that has its own history")
    which = parser.add_mutually_exclusive_group()
    which.add_argument("--turn", type=positive, metavar="N", help="the last turn by default")
    which.add_argument("--call", type=positive, metavar="N", help="one call, for a turn that has several")
    parser.add_argument("--diff", action="store_true", help="only what was added, moved, edited and removed")
    parser.add_argument("--model", metavar="NAME", help="the model to assume for chat logs that name none")


def run(args: argparse.Namespace) -> int:
    from rich.console import Console

    from histwatch._report import prompts
    from histwatch._report.views import prompt as view

    kept = prompts.read_prompts(args.file, args.model)
    conversations = prompts.by_conversation(kept)
    if args.conversation is None:
        name = kept[-1].heading.conversation
        _tell_of_others("conversation", name, conversations)
    else:
        name = _full_id(args.conversation, conversations)
        runs = dict.fromkeys(
            each.heading.conversation for each in kept if each.record.conversation_id == name
        )
        _tell_of_others("conversation", name, runs)
    curve = _curve_of(args.agent, conversations[name])

    candidates = curve if args.call else prompts.last_of_each_turn(curve)
    index = (
        _index_of("call", args.call, candidates) if args.call else _index_of("turn", args.turn, candidates)
    )
    prompt = prompts.shown(candidates[index], candidates[index - 1] if index else None)

    console = Console(soft_wrap=True)
    for line in view.only_changes(prompt) if args.diff else view.whole(prompt):
        console.print(line)
    return 0


def _full_id(given: str, ids: Collection[str]) -> str:
    matches = [given] if given in ids else [id for id in ids if id.startswith(given)]
    if not matches:
        raise ValueError(f"no conversation has the id {given!r}; the file has {some_of(list(ids), _NAMED)}")
    if len(matches) > 1:
        raise ValueError(f"{len(matches):,} ids start with {given!r}: {some_of(matches, _NAMED)}")
    return matches[0]


def _curve_of(agent: str | None, kept: Sequence["KeptPrompt"]) -> list["KeptPrompt"]:
    curves = list(dict.fromkeys(prompt.heading.curve for prompt in kept))
    agents = [curve for curve in curves if curve]
    if agent is None:
        agent = None if None in curves else curves[0]
        _tell_of_others("agent", agent, agents)
    elif agent not in agents:
        raise ValueError(
            f"no agent {agent!r} has its own history here; there is {some_of(agents, _NAMED) or 'none'}"
        )
    return [prompt for prompt in kept if prompt.heading.curve == agent]


def _index_of(unit: str, wanted: int | None, kept: Sequence["KeptPrompt"]) -> int:
    """The latest one counts, because a user can edit a turn and send it again."""
    numbers = [getattr(prompt.heading, unit) for prompt in kept]
    for index in reversed(range(len(kept))):
        if wanted is None or numbers[index] == wanted:
            return index
    known = [number for number in numbers if number is not None]
    kept_range = f"the first is {min(known)} and the last is {max(known)}" if known else "none has a number"
    raise ValueError(f"the file holds no {unit} {wanted} of this conversation; {kept_range}")


def _tell_of_others(option: str, chosen: str | None, names: Collection[str]) -> None:
    if others := [name for name in names if name != chosen]:
        print(
            printable(f"histwatch: to see another {option}, add --{option}: {some_of(others, _NAMED)}"),
            file=sys.stderr,
        )
