import asyncio
import sys
import types
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import PurePath

import pytest

from histwatch import _scope
from histwatch._capture import site
from histwatch._capture.scoping import as_entry
from histwatch._model import Scope

INSTALLED = "/venv/lib/python3.12/site-packages"


@pytest.fixture(autouse=True)
def nothing_remembered(monkeypatch):
    monkeypatch.setattr(site, "_instrumenting_packages", set())
    site._file.cache_clear()
    yield
    site._file.cache_clear()


def function_in(file, source="def call(inner): return inner()"):
    names = {"_scope": _scope, "site": site}
    exec(compile(source, file, "exec"), names)
    return names["call"]


def through(*files):
    """A call that goes through these files, outermost first, and then through a client."""
    call = function_in(f"{INSTALLED}/openai/_client.py", "def call(): return site.located(_scope.current())")
    for file in reversed(files):
        call = partial(function_in(file if file.startswith("/") else f"{INSTALLED}/{file}"), call)
    return call


def in_a_thread(call):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(call).result()


def test_the_site_is_the_nearest_line_of_the_app():
    scope = through("litellm/main.py")()
    assert scope.site.line == sys._getframe().f_lineno - 1
    assert scope.site.file == __file__
    assert scope.site.function == f"{__name__}.test_the_site_is_the_nearest_line_of_the_app"


@pytest.mark.parametrize(
    ("files", "owner", "unknown"),
    [
        ((), None, False),
        (("instructor/core/retry.py", "tenacity/__init__.py", "litellm/main.py"), None, False),
        (("langchain_core/language_models/chat_models.py", "langchain_qwq/base.py"), None, False),
        (("crewai/llm.py",), None, False),
        (("crewai/crew.py", "crewai/llm.py"), "crewai", False),
        (("camel/agents/chat_agent.py", "camel/models/base.py"), "camel", False),
        (("novel/agent.py", "litellm/main.py"), None, True),
        (("novel.py",), None, True),
        (("novel/agent.py", "/srv/app/tool.py"), None, False),
        (("/srv/app/crewai/crew.py",), None, False),
    ],
)
def test_the_packages_between_the_app_and_the_client_say_who_built_the_history(files, owner, unknown):
    scope = through(*files)()
    assert (scope.owner, scope.through_unknown_package) == (owner, unknown)


def test_a_launcher_is_not_the_app_by_whichever_path_it_was_started():
    launcher = f"{site._SCRIPTS}/../{site._SCRIPTS.name}/shop"
    assert through(launcher)().site.file == __file__


def test_an_integrations_owner_wins_over_the_stack():
    with _scope.entered(Scope(owner="strands")):
        scope = through("novel/agent.py", "crewai/crew.py")()
    assert (scope.owner, scope.through_unknown_package) == ("strands", False)


def test_a_frameworks_own_task_has_the_line_where_the_app_entered_it():
    source = "async def call(inner): return inner()"
    step = function_in(f"{INSTALLED}/novel/step.py", source)

    async def run():
        return await asyncio.create_task(step(through()))

    assert asyncio.run(run()).site is None  # the line that started the loop did not make the call
    entered = function_in(
        f"{INSTALLED}/novel/run.py", "def call(wrapper, run): return wrapper(run, 0, (), {})"
    )
    running = entered(as_entry, run)
    line = sys._getframe().f_lineno - 1
    assert asyncio.run(running).site.line == line


def served_shop():
    return in_a_thread(through("uvicorn/server.py", "fastapi/routing.py", "shop/chat.py"))


def test_an_installed_package_is_not_taken_for_the_app_without_evidence():
    assert served_shop() == Scope(through_unknown_package=True)


@pytest.mark.parametrize("evidence", ["instrument", "module", "command", "server"])
def test_an_installed_app_is_known_by_how_it_started(evidence, monkeypatch):
    main = types.ModuleType("__main__")
    monkeypatch.setitem(sys.modules, "__main__", main)
    if evidence == "instrument":
        function_in(f"{INSTALLED}/shop/telemetry.py")(site.note_the_app)
    elif evidence == "module":
        main.__file__ = f"{INSTALLED}/shop/__main__.py"
    elif evidence == "command":
        main.__file__ = str(PurePath(sys.executable).with_name("serve-shop"))
        main.main = lambda: None
        main.main.__module__ = "shop.cli"
    else:
        monkeypatch.setattr(sys, "argv", ["uvicorn", "shop.main:app"])
    scope = served_shop()
    assert scope.site.file == f"{INSTALLED}/shop/chat.py"
    assert not scope.through_unknown_package


def test_packages_bundled_beside_the_app_are_not_the_app(monkeypatch):
    monkeypatch.setattr(site, "_BUNDLE", PurePath("/var/task"))
    scope = through("/var/task/handler.py", "/var/task/litellm/main.py")()
    assert scope.site.file == "/var/task/handler.py"
    assert not scope.through_unknown_package
