"""Made-up logs in the forms that other tools write."""

import json

from histwatch._logs import read_calls
from histwatch._report.conversations import group

START_S = 1_772_000_000
SYSTEM = {"role": "system", "content": "You are a careful travel agent."}


def question(turn, chat="a"):
    return {
        "role": "user",
        "content": f"Question {turn} of chat {chat}: when does the boat leave on day {turn}?",
    }


def answer(turn, chat="a"):
    return {
        "role": "assistant",
        "content": f"Answer {turn} of chat {chat}: it leaves from pier {turn} at noon.",
    }


def transcript(turns, chat="a"):
    return [say(turn, chat) for turn in range(1, turns + 1) for say in (question, answer)]


def request(turn, chat="a"):
    return [SYSTEM, *transcript(turn - 1, chat), question(turn, chat)]


def write(path, values):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(value) + "\n" for value in values))
    return path


def conversations(path, warnings=None, **options):
    """By id. A warning fails the test, unless there is a list for it."""

    def warn(message):
        assert warnings is not None, message
        warnings.append(message)

    found = group(read_calls(path, warn=warn, **options))
    return {conversation.id: conversation for conversation in found}


def sizes(conversation):
    return [call.input_tokens for call in conversation.calls]


def turns(conversation):
    return [call.turn for call in conversation.calls]
