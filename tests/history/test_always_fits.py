"""A newest tool result that is larger than the window, and old pictures."""

import base64
import io
import json
import re

import pytest
from langchain_core.messages import AIMessage, HumanMessage
from PIL import Image

from histwatch import history
from support.dialogue import assistant, system, tool_call, user, words

MODEL = "small-window"
REFERENCE = re.compile(r"ref-[0-9a-f]{16}")


@pytest.fixture(autouse=True)
def small_window(monkeypatch):
    monkeypatch.setenv("HISTWATCH_CONTEXT_LIMITS", json.dumps({MODEL: 8_000}))


def compactor_for(model=MODEL, **options):
    return history.Compactor(model=model, summarize=None, **{"store": {}, **options})


def with_results(*texts):
    calls = [tool_call(id=f"call-{number}")["tool_calls"][0] for number in range(len(texts))]
    results = [
        {"role": "tool", "tool_call_id": call["id"], "content": text}
        for call, text in zip(calls, texts, strict=True)
    ]
    return [system("You help."), user(), {"role": "assistant", "tool_calls": calls}, *results]


@pytest.mark.parametrize("watermark", [None, 1_000])
@pytest.mark.parametrize("middle", [words(9_000), "航班已经取消" * 3_000 + " a" * 9_000], ids=["en", "zh"])
def test_it_keeps_its_start_and_end_and_the_store_has_all_of_it(middle, watermark):
    whole, small = f"START {middle} AB-1234 {middle} END", words(50)
    messages, compactor = with_results(whole, small, whole[::-1]), compactor_for(watermark=watermark)
    result = compactor.compact(messages, facts=[re.compile(r"AB-\d+")])
    assert result.problem is None
    assert history.trim(result.messages, model=MODEL) == result.messages
    assert (result.messages[:3], result.messages[4]) == (messages[:3], messages[4])
    shown = result.messages[3]["content"]
    assert re.fullmatch("START .*AB-1234.* END", shown, re.DOTALL)
    assert compactor.fetch(REFERENCE.search(shown).group()) == whole


@pytest.mark.parametrize("keeps_result", [False, True])
def test_once_it_is_old_it_is_masked_under_the_same_reference_and_can_be_forgotten(keeps_result):
    messages, compactor = with_results(words(9_000)), compactor_for(watermark=2_000)
    first = compactor.compact(messages).messages
    later = compactor.compact([*(first if keeps_result else messages), assistant(900), user(300)]).messages
    assert len(later[3]["content"]) < 200
    assert REFERENCE.findall(later[3]["content"]) == REFERENCE.findall(first[3]["content"])
    assert compactor.forget("ada", later) == 1
    assert not compactor.store


def test_a_text_that_quotes_a_shortened_one_is_stored_itself():
    compactor = compactor_for(watermark=2_000)
    quote = "It said: " + compactor.compact(with_results(words(9_000))).messages[3]["content"]
    compactor.compact([*with_results(quote), assistant(900), user(300)])
    assert quote in compactor.store.values()


def test_it_stays_whole_if_it_fits_or_is_pinned_or_cannot_be_stored(tmp_path):
    fits, too_large = with_results(words(1_500)), with_results(words(9_000))
    assert compactor_for(watermark=1_000).compact(fits).messages == fits
    assert compactor_for().compact(too_large, pin=lambda item: item is too_large[3]).messages == too_large
    result = compactor_for(store=tmp_path / "absent" / "store.db").compact(too_large)
    assert result.messages == too_large
    assert "The store raised" in result.problem


def png():
    file = io.BytesIO()
    Image.new("RGB", (900, 900)).save(file, "PNG")
    return file.getvalue()


DATA = base64.b64encode(png()).decode()
URL = f"data:image/png;base64,{DATA}"
LOOK, CHAT_PART = {"type": "text", "text": "Look."}, {"type": "image_url", "image_url": {"url": URL}}
SOURCE = {"type": "base64", "media_type": "image/png", "data": DATA}
SEEN = {"role": "assistant", "content": "Seen."}


def said(*parts):
    return {"role": "user", "content": list(parts)}


TURNS = {
    "chat": ("gpt-4o", said(LOOK, CHAT_PART), SEEN),
    "responses": (
        "gpt-4o",
        said(LOOK | {"type": "input_text"}, {"type": "input_image", "image_url": URL}),
        SEEN,
    ),
    "anthropic": ("claude-sonnet-4-5", said(LOOK, {"type": "image", "source": SOURCE}), SEEN),
    "bedrock": (
        "amazon.nova-pro-v1:0",
        said({"text": "Look."}, {"image": {"format": "png", "source": {"bytes": png()}}}),
        {"role": "assistant", "content": [{"text": "Seen."}]},
    ),
    "gemini": (
        "gemini-2.5-flash",
        {
            "role": "user",
            "parts": [{"text": "Look."}, {"inlineData": {"mimeType": "image/png", "data": DATA}}],
        },
        {"role": "model", "parts": [{"text": "Seen."}]},
    ),
    "ollama": ("llava", {"role": "user", "content": "Look.", "images": [DATA]}, SEEN),
    "langchain": ("gpt-4o", HumanMessage([LOOK, CHAT_PART]), AIMessage("Seen.")),
}


@pytest.mark.parametrize("form", TURNS)
def test_old_pictures_move_to_the_store_and_the_newest_stays(form):
    model, question, reply = TURNS[form]
    messages = [question, reply] * 8 + [question]
    before = repr(messages)
    compactor = compactor_for(model, watermark=history.count_tokens(messages, model=model) * 2 // 3)
    result = compactor.compact(messages)
    assert (result.problem, result.messages[-1], repr(messages)) == (None, question, before)
    oldest = result.messages[0]
    assert type(oldest) is type(question)
    assert "Look." in repr(oldest)
    assert "image" not in repr(oldest)
    assert compactor.fetch(REFERENCE.search(repr(oldest)).group()) == (DATA if form == "ollama" else URL)
    assert compactor.forget("ada", messages) == 1
    assert not compactor.store


def test_a_screenshot_in_a_tool_result_is_masked_inside_that_result():
    call = {"role": "assistant", "content": [{"type": "tool_use", "id": "a", "name": "look", "input": {}}]}
    shot = said({"type": "tool_result", "tool_use_id": "a", "content": [{"type": "image", "source": SOURCE}]})
    compactor = compactor_for("claude-sonnet-4-5", watermark=2_000)
    sent = compactor.compact([user(), call, shot, call, shot]).messages
    (result,) = sent[2]["content"]
    assert (result["tool_use_id"], result["content"][0]["type"], sent[4]) == ("a", "text", shot)
