import asyncio
import gc
import inspect
import warnings

import pytest
import wrapt

from histwatch import _scope
from histwatch._capture.scoping import history_id, object_id, run_scope, scoped
from histwatch._model import Scope


def named(function):
    """Run a function in the conversation that its first argument names."""
    return wrapt.FunctionWrapper(function, scoped(lambda _, args, __: run_scope("sample", args[0])))


def here(*_):
    return _scope.current().conversation_id


async def later(*_):
    await asyncio.sleep(0)
    return here()


def test_a_function_runs_in_the_scope():
    assert (named(here)("a"), here()) == ("a", None)


@pytest.mark.parametrize("function", [later, lambda name: later()])
def test_coroutines_stay_coroutines_and_each_keeps_its_scope(function):
    async def both():
        return await asyncio.gather(*(asyncio.create_task(named(function)(name)) for name in "ab")), here()

    assert asyncio.run(both()) == (["a", "b"], None)
    assert inspect.iscoroutinefunction(named(function)) == inspect.iscoroutinefunction(function)


def test_a_task_cancelled_before_it_starts_raises_no_warning():
    async def cancel():
        asyncio.create_task(named(later)("a")).cancel()
        await asyncio.sleep(0)

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        asyncio.run(cancel())
        gc.collect()
    assert not [warning for warning in caught if "never awaited" in str(warning.message)]


def test_an_async_generator_keeps_its_protocol_and_its_consumer_stays_outside():
    closed = []

    @named
    async def generate(_):
        try:
            sent = yield here()
            yield sent, here()
        except KeyError:
            yield "caught", here()
        finally:
            closed.append(True)

    async def consume():
        generator = generate("a")
        assert inspect.isasyncgen(generator)
        assert (await anext(generator), here()) == ("a", None)
        assert await generator.asend(1) == (1, "a")
        assert await generator.athrow(KeyError()) == ("caught", "a")
        await generator.aclose()
        assert closed
        assert [item async for item in generate("b")] == ["b", (None, "b")]

    asyncio.run(consume())


def test_a_generator_keeps_its_protocol_and_its_consumer_stays_outside():
    @named
    def generate(_):
        try:
            sent = yield here()
            yield sent, here()
        except KeyError:
            return here()

    def delegate():
        yield (yield from generate("a"))

    generator = delegate()
    assert inspect.isgenerator(generate("a"))
    assert (next(generator), here()) == ("a", None)
    assert generator.send(1) == (1, "a")
    assert generator.throw(KeyError()) == "a"


def test_a_history_keeps_its_id_until_another_is_put_in_its_place():
    class Agent:
        pass

    agent, first, loaded = Agent(), [], ["Hi", "Hello"]
    assert history_id(agent, first, is_new=True, first_id="given") == "given"
    assert history_id(agent, first, is_new=False) == "given"
    assert history_id(agent, loaded, is_new=False) is None
    assert history_id(agent, [], is_new=True, first_id="given") not in ("given", None)


def test_moved_internals_leave_the_call_to_the_wire(swallowed):
    wrapper = scoped(lambda instance, *_: instance.renamed)
    assert wrapt.FunctionWrapper(_scope.current, wrapper)() == Scope()
    assert len(swallowed) == 1
    swallowed.clear()


def test_a_run_inside_a_side_call_stays_with_its_caller():
    with _scope.entered(Scope("outer", "framework", side=True)):
        assert named(here)("inner") == "outer"


def test_an_object_id_is_stable_and_never_reused():
    class Session:
        pass

    session = Session()
    assert object_id(session) == object_id(session)
    assert len({object_id(Session()) for _ in range(50)}) == 50  # each takes the last one's address


def test_an_own_history_belongs_to_one_agent_and_not_to_those_that_it_runs():
    with _scope.entered(Scope(agent="guide", own_history=True)):
        with _scope.entered(Scope(side=False)):
            assert _scope.current().own_history
        with _scope.entered(Scope(agent="clerk")):
            assert not _scope.current().own_history
