"""What findings keep between calls is a plain value."""

import msgspec
import pytest

from histwatch import _findings as findings
from simulator import product
from simulator.app import App
from simulator.choices import PLAIN
from simulator.faults import FAULTS
from simulator.verdicts import wires_of
from support.dialogue import Chat, Worker


@pytest.fixture
def kept(monkeypatch):
    """What the findings have remembered after each call."""
    values = []
    check_all = findings.check_all

    def noting(call, remembered):
        found, remembered = check_all(call, remembered)
        values.append(remembered)
        return found, remembered

    monkeypatch.setattr(findings, "check_all", noting)
    return values


@pytest.mark.parametrize("fault", FAULTS)
def test_it_is_small_and_reads_back_equal_from_msgpack(kept, fault):
    product.records_of(App(1, **PLAIN | {"fault": fault, "wire": wires_of(fault)[0]}))
    assert kept
    for remembered in kept:
        packed = msgspec.msgpack.encode(remembered)
        assert len(packed) < 1_000
        assert findings.restored(msgspec.msgpack.decode(packed)) == remembered


def test_a_healthy_chat_keeps_nothing(kept):
    Chat(Worker()).talk(6)
    assert kept[1:] == [findings.NOTHING_REMEMBERED] * 5


def test_the_memory_of_a_later_releases_finding_is_dropped():
    restored = findings.restored([["from_the_future"], {"from_the_future": [1, 2], "cache_busting": 2}, {}])
    assert restored == findings.Remembered(("from_the_future",), {"cache_busting": 2})


def test_codes_stay_raised_when_a_call_is_taken_back_but_memories_and_waste_go_back():
    earlier = findings.Remembered(memories={"cache_busting": 2})
    later = findings.Remembered(("cache_busting",), {"cache_busting": 3}, {"cache_busting": 2_000})
    assert later.back_to(earlier) == findings.Remembered(("cache_busting",), {"cache_busting": 2})
