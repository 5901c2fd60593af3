"""A report whose calls do not fit in memory says the same as one whose calls do."""

import gc
import gzip
import random

import pytest

from histwatch._record import CallRecord
from histwatch._report import gathering
from support import pages
from support.calls import lines, play
from support.changed import replace


@pytest.fixture
def little_memory(monkeypatch):
    return lambda: monkeypatch.setattr(gathering, "CALLS_IN_MEMORY", 50)


@pytest.mark.parametrize("options", [("--by", "tenant"), ("--where", "tenant=北方")])
def test_every_view_is_the_same_from_disk(cli, tmp_path, little_memory, options):
    calls = [call for call in pages.every_kind_of_chat() if call.conversation_id != "long"]
    calls += [replace(calls[3], kind="side", started_ns=calls[3].started_ns + 10**6), calls[0]]
    random.Random(1).shuffle(calls)
    path = tmp_path / "calls.gz"
    path.write_bytes(gzip.compress(lines(calls).encode()))

    def views():
        terminal = cli("report", path, "--html", tmp_path / "page.html", *options)
        assert terminal[0] == 0
        return terminal, cli("report", path, "--json", *options), (tmp_path / "page.html").read_text("utf-8")

    in_memory = views()
    little_memory()
    assert views() == in_memory


def test_only_a_few_calls_of_each_conversation_stay_in_memory(little_memory):
    def calls_in_memory(conversations):
        values = [value for each in conversations for value in vars(each).values()]
        return sum(isinstance(each, CallRecord) for each in [*values, *gc.get_referents(*values)])

    chat = play(turns=40)
    calls = [replace(call, conversation_id=str(number)) for number in range(10) for call in chat]
    assert calls_in_memory(gathering.gather(calls, print)) >= 400
    little_memory()
    shelved = gathering.gather(calls, print)
    assert calls_in_memory(shelved) <= 30
    assert [call.turn for call in shelved[3].calls] == list(range(1, 41))
