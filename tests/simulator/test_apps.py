"""The made-up apps themselves."""

import ast
import functools
import json
import re
from pathlib import Path

import pytest

import histwatch
from simulator.app import App
from simulator.choices import OPTIONS, PLAIN, draw
from simulator.faults import FAULTS
from simulator.texts import LANGUAGES


def plain(**fixed):
    return App(1, **PLAIN | fixed)


def bodies(app):
    return json.dumps([(call.request, call.response, call.worker) for call in app.calls])


def test_a_seed_gives_the_same_app_each_time():
    assert bodies(App(5)) == bodies(App(5))
    assert bodies(App(5)) != bodies(App(6))


def test_every_option_occurs_in_a_thousand_apps():
    drawn = {pair for seed in range(1000) for pair in vars(draw(seed)).items()}
    assert drawn >= {(name, option) for name, options in OPTIONS.items() for option in options}


def test_fixing_a_choice_leaves_the_others():
    assert vars(draw(3, language="chinese")) == vars(draw(3, language="english")) | {"language": "chinese"}


def test_an_unknown_option_is_refused_with_the_known_ones():
    with pytest.raises(ValueError, match="english, chinese"):
        draw(1, language="latin")


@pytest.mark.parametrize("choice", [name for name in OPTIONS if name != "fault"])
def test_every_option_changes_the_calls(choice):
    busy = {"tools": "native", "policy": "summarise", "documents": "before_input", "ids": "none"}
    apps = [plain(**busy | {choice: option}) for option in set(OPTIONS[choice])]
    assert len({(bodies(app), app.calls[0].conversation_id) for app in apps}) == len(apps)


@pytest.mark.parametrize("fault", FAULTS)
def test_every_fault_changes_the_calls_or_the_settings(fault):
    app = plain(fault=fault)
    healthy = App(1, **vars(app.choices) | {"fault": "none"})
    assert bodies(app) != bodies(healthy) or fault == "chain_and_history"  # its wire format is the fault


@pytest.mark.parametrize("seed", range(15))
def test_healthy_apps_send_valid_requests(seed):
    for call in App(seed, fault="none", wire="chat").calls:
        messages = call.request["messages"]
        assert messages[0]["role"] == "system"
        assert messages[-1]["role"] != "assistant"
        waiting = []
        for message in messages:
            assert message["content"] or message["tool_calls"]
            if message["role"] == "tool":
                assert message["tool_call_id"] == waiting.pop(0)
            else:
                assert not waiting
                waiting = [use["id"] for use in message.get("tool_calls", ())]
        assert not waiting


def test_the_clients_own_types_accept_the_replies():
    anthropic = pytest.importorskip("anthropic")
    from openai.types.chat import ChatCompletion

    for call in plain(wire="messages", tools="parallel").calls:
        assert anthropic.types.Message.model_validate(call.response).content
    for call in plain(wire="chat", tools="parallel").calls:
        assert ChatCompletion.model_validate(call.response).choices


def test_a_chain_is_billed_as_the_same_history_resent():
    def usage(wire):
        return [call.response["usage"] for call in plain(wire=wire, tools="native").calls]

    assert usage("chained") == usage("responses")


def test_a_compaction_is_true_exactly_when_history_leaves():
    for policy in set(OPTIONS["policy"]):
        before = set()
        for call in plain(policy=policy, tools="native").calls:
            if call.truth.kind == "main":
                history = {item for item in call.prompt.items if item.turn}
                assert call.truth.compaction == bool(before - history), policy
                before = history


def test_no_finding_is_true_of_a_plain_app():
    assert plain().fair_findings() == set()


@functools.cache
def product_phrases():
    """The runs of words in the analysis's string constants, be they lists or patterns."""
    phrases = set()
    package = Path(histwatch.__file__).parent
    for path in [
        *package.glob("_prompt/*.py"),
        *package.glob("_follow/*.py"),
        *package.glob("**/frameworks/*.py"),
    ]:
        if "findings" in path.parts:  # these are messages for people
            continue
        nodes = list(ast.walk(ast.parse(path.read_text(encoding="utf-8"))))
        docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
        for node in nodes:
            if isinstance(node, ast.Constant) and isinstance(node.value, str) and node not in docstrings:
                text = re.sub(r"\\[a-z]", "|", node.value.lower())
                phrases.update(re.findall(r"[a-z][a-z ]{4,}[a-z]|[\u4e00-\u9fff]{2,}", text))
    return phrases


@pytest.mark.parametrize("language", LANGUAGES)
def test_the_cues_use_none_of_the_products_phrases(language):
    phrases = product_phrases()
    cues = "\n".join(LANGUAGES[language].cues.values()).lower()
    assert any("summar" in phrase for phrase in phrases)
    assert {phrase for phrase in phrases if phrase in cues} == set()
