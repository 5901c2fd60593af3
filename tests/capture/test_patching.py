import dataclasses
import inspect
import sys
import types

import openai
import pytest
import wrapt

import histwatch
from histwatch import _capture, _scope
from histwatch._capture import patching
from histwatch._capture.patching import Integration, Patch
from support.processes import run

SOURCE = """
class Base:
    def ask(self):
        return ["base"]

class Client(Base):
    def send(self):
        return ["sent"]

    @classmethod
    def make(cls):
        return [cls.__name__]
"""


def adding(word):
    return lambda wrapped, instance, args, kwargs: [*wrapped(*args, **kwargs), word]


SEND, ASK, MAKE = (Patch("a_library", f"Client.{name}", adding("ours")) for name in ("send", "ask", "make"))


@pytest.fixture
def library(monkeypatch):
    module = types.ModuleType("a_library")
    exec(SOURCE, vars(module))
    monkeypatch.setitem(sys.modules, "a_library", module)
    yield module
    patching.remove_all()


def test_patching_twice_wraps_once_and_removal_restores_the_class(library):
    before, client = dict(vars(library.Client)), library.Client()
    for patch in (SEND, ASK, MAKE) * 2:
        patching.apply(patch)
    assert (client.send(), client.ask(), client.make()) == (
        ["sent", "ours"],
        ["base", "ours"],
        ["Client", "ours"],
    )
    assert patching.is_applied(SEND)
    patching.remove_all()
    assert vars(library.Client) == before and not patching.is_applied(SEND)


def test_under_another_tools_wrapper_ours_goes_inert_and_can_come_back(library):
    patching.apply(SEND)
    wrapt.wrap_function_wrapper(library, "Client.send", adding("theirs"))
    patching.apply(SEND)
    assert library.Client().send() == ["sent", "ours", "theirs"]
    patching.remove_all()
    assert library.Client().send() == ["sent", "theirs"]
    patching.apply(SEND)
    assert library.Client().send() == ["sent", "theirs", "ours"]


def test_a_wrapper_that_hides_ours_does_not_make_us_count_twice(library):
    patching.apply(SEND)
    ours = library.Client.send
    library.Client.send = lambda self: [*ours(self), "theirs"]
    patching.apply(SEND)
    assert library.Client().send() == ["sent", "theirs", "ours"]


def test_a_base_class_patched_after_us_is_not_bypassed(library):
    patching.apply(ASK)
    wrapt.wrap_function_wrapper(library, "Base.ask", adding("theirs"))
    assert library.Client().ask() == ["base", "theirs", "ours"]


def test_a_missing_target_is_said_once_unless_it_is_optional(library, caplog):
    for _ in range(2):
        patching.apply(Patch("a_library", "Client.gone", adding("ours")))
        patching.apply(Patch("a_library", "Gone.send", adding("ours"), optional=True))
    (message,) = caplog.messages
    assert "a_library.Client.gone" in message


@pytest.mark.parametrize("still_installed", [True, False])
def test_an_integration_waits_for_its_librarys_import(still_installed, tmp_path, monkeypatch):
    name = f"late_library_{still_installed}"
    (tmp_path / f"{name}.py").write_text(SOURCE)
    monkeypatch.syspath_prepend(tmp_path)
    late = Integration(
        "late", name, (dataclasses.replace(SEND, module=name),), probe=lambda: None, module=name
    )
    monkeypatch.setattr(_capture, "integrations", lambda: (late,))
    _capture.install()
    assert name not in sys.modules and late.probe not in _scope.probes
    if not still_installed:
        _capture.uninstall()
    assert __import__(name).Client().send() == ["sent"] + ["ours"] * still_installed
    assert _scope.probes.count(late.probe) == still_installed
    _capture.uninstall()
    assert late.probe not in _scope.probes


def test_the_client_looks_the_same_while_patched_and_is_the_same_after(watch):
    before = inspect.signature(openai.OpenAI.request), dict(vars(openai.OpenAI))
    watch(tokenizer="estimate")
    assert inspect.signature(openai.OpenAI.request) == before[0]
    assert inspect.iscoroutinefunction(openai.AsyncOpenAI.request)
    histwatch.uninstrument()
    assert vars(openai.OpenAI) == before[1]


def test_instrumenting_imports_no_client_and_patches_one_imported_later():
    script = """
import sys, histwatch
histwatch.instrument(tokenizer="estimate")
print([name for name in ("openai", "anthropic", "langchain_core") if name in sys.modules])
import openai
from histwatch._capture import patching
from histwatch._capture.clients.openai import INTEGRATION
print(all(map(patching.is_applied, INTEGRATION.patches)))
"""
    assert run(sys.executable, "-c", script).stdout.split() == ["[]", "True"]
