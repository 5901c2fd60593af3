import asyncio
import contextvars
import dataclasses
import enum
import uuid

import pytest

from histwatch import _scope
from histwatch._engine import runtime as _runtime
from histwatch._model import Scope
from histwatch._scope import conversation, current, entered, mark, side_call


class Name(str, enum.Enum):
    SUPPORT = "support"


@pytest.fixture(autouse=True)
def no_probes(monkeypatch):
    monkeypatch.setattr(_scope, "probes", [])
    yield
    _runtime.current().marks.clear()
    assert dataclasses.replace(current(), owner=None) == Scope()


@pytest.mark.parametrize(
    ("given", "text"),
    [("a b", "a b"), (0, "0"), (uuid.UUID(int=1), str(uuid.UUID(int=1))), (Name.SUPPORT, "support")],
)
def test_an_id_becomes_plain_text(given, text):
    with conversation(given):
        assert current() == Scope(text, "explicit")
        assert type(current().conversation_id) is str


@pytest.mark.parametrize("given", [None, True, b"a", " ", "x" * 257])
def test_a_bad_id_is_logged_and_the_apps_request_goes_on(given, caplog):
    with conversation("outer"), conversation(given):
        assert current() == Scope("outer", "explicit")
    assert "an id must be" in caplog.text


def test_blocks_nest_and_let_exceptions_through():
    with conversation("outer"):
        with pytest.raises(KeyError), conversation("inner"), side_call():
            assert current() == Scope("inner", "explicit", side=True)
            raise KeyError
        assert current() == Scope("outer", "explicit")


def test_tasks_keep_their_own_id_even_after_the_block_ends():
    shared = side_call()

    async def later():
        await asyncio.sleep(0)
        return current()

    async def talk(name):
        async with conversation(name), shared:
            await asyncio.sleep(0)
            task = asyncio.create_task(later())
        return await task, current()

    async def main():
        return await asyncio.gather(talk("a"), talk("b"))

    assert asyncio.run(main()) == [(Scope(name, "explicit", side=True), Scope()) for name in "ab"]


def stream(name):
    with conversation(name):
        yield


@pytest.mark.parametrize("elsewhere", [contextvars.Context, contextvars.copy_context])
def test_a_generator_closed_in_another_context_leaves_nothing_behind(elsewhere):
    chunks = stream("a")
    next(chunks)
    elsewhere().run(chunks.close)
    assert current() == Scope()


def test_generators_may_end_out_of_order():
    first, second = stream("a"), stream("b")
    next(first), next(second)
    first.close()
    assert current().conversation_id == "b"
    second.close()
    assert current() == Scope()


def test_an_async_generator_closed_by_another_task_leaves_nothing_behind():
    async def chunks():
        async with conversation("a"):
            yield

    async def main():
        generator = chunks()
        await anext(generator)
        await asyncio.ensure_future(generator.aclose())
        return current()

    assert asyncio.run(main()) == Scope()


def test_a_framework_overlays_the_scope_but_not_an_explicit_id_or_a_side_call():
    with entered(Scope("one", "framework", "outer")), entered(Scope("two", "framework")):
        assert current() == Scope("two", "framework", "outer")
    with conversation("mine"), side_call(), entered(Scope("theirs", "framework", "agents", side=False)):
        assert current() == Scope("mine", "explicit", "agents", side=True)


def test_a_probe_fills_in_what_the_blocks_left_unsaid():
    _scope.probes += [lambda: None, lambda: Scope("thread", "framework", "graph")]
    assert current() == Scope("thread", "framework", "graph")
    with conversation("mine"):
        assert current() == Scope("mine", "explicit", "graph")
    _scope.probes.clear()


def test_a_probe_that_fails_is_said_once_and_dropped(swallowed):
    _scope.probes += [lambda: 1 / 0, lambda: Scope(owner="graph")]
    assert current() == current() == Scope(owner="graph")
    assert len(swallowed) == len(_scope.probes) == 1
    swallowed.clear()


def test_mark_returns_the_very_text_and_remembers_it():
    text = "  Prefers a seat by the window.\n"
    assert mark(text, "memory") is text
    assert [section.kind for section in _runtime.current().marks.claims_in(text, "user")] == ["memory"]


def test_mark_names_what_is_wrong(caplog):
    with pytest.raises(ValueError, match=r"kind must be .* not 'profile'"):
        mark("text", "profile")
    assert mark(None, "state") is None
    assert "ignored a NoneType" in caplog.text


def test_labels_and_facts_nest_and_the_inner_value_wins():
    with _scope.labels(tenant="north", release=41), _scope.facts(allergy=" 花生\n"), conversation("a"):
        with _scope.labels(tenant=Name.SUPPORT, share=0.5), _scope.facts(city="Oslo"):
            assert current().labels == {"tenant": "support", "release": "41", "share": "0.5"}
            assert current().facts == {"allergy": "花生", "city": "Oslo"}
        assert current().labels == {"tenant": "north", "release": "41"}


@pytest.mark.parametrize("block", ["labels", "facts"])
@pytest.mark.parametrize("given", [None, "", b"secret", ["secret"], "secret" * 200])
def test_a_bad_label_or_fact_is_logged_once_without_its_value(block, given, caplog):
    for _ in range(2):
        with getattr(_scope, block)(good="kept", bad=given):
            assert getattr(current(), block) == {"good": "kept"}
    assert caplog.text.count("'bad'") == 1
    assert "secret" not in caplog.text


@pytest.mark.parametrize(("block", "limit"), [("labels", 16), ("facts", 32)])
def test_nested_blocks_share_one_limit(block, limit, caplog):
    outer = {f"key{number}": "value" for number in range(limit)}
    with getattr(_scope, block)(**outer), getattr(_scope, block)(key0="inner", extra="value"):
        assert getattr(current(), block) == {**outer, "key0": "inner"}
    assert f"keeps the first {limit} {block}" in caplog.text


def test_a_turn_holds_inside_its_own_conversation_only():
    with conversation("a", turn=41):
        with side_call(), entered(Scope("thread", "framework")):
            assert current().turn == 41
        with conversation("b"):
            assert current().turn is None
        with conversation("a", turn=42):
            assert current().turn == 42


@pytest.mark.parametrize("given", [0, -1, True, "3", 2.0, 2**63])
def test_a_bad_turn_is_logged_and_the_id_still_counts(given, caplog):
    with conversation("a", turn=given):
        assert current() == Scope("a", "explicit")
    assert "ignored a turn" in caplog.text
