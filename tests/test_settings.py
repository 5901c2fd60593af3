import pytest

import histwatch
from histwatch._engine import runtime as _runtime
from histwatch._settings import Settings

WRONG = {
    "endpoint": ["localhost:4318", 4318, "http://"],
    "record": ["no/such/directory/calls.jsonl", ".", 3],
    "context_limits": [8192, {"m": "8k"}, {"m": 0}, {"m": True}],
    "watermark": [0, -5, 1.0, 80.0, "0.8", True],
    "markers": [["## Notes"], {"notes": ["## Notes"]}, {"memory": "## Notes"}, {"memory": [" "]}],
    "tokenizer": ["tiktoken"],
    "genai_spans": ["false"],
    "auto_trim": [1],
    "max_conversations": [0, 1.5],
    "store": ["postgres://localhost/chats", "no/such/directory/chats.db", 6379],
    "tracer_provider": ["jaeger"],
    "meter_provider": [object()],
}


@pytest.mark.parametrize(("name", "value"), [(name, value) for name in WRONG for value in WRONG[name]])
def test_a_wrong_setting_is_named_and_nothing_is_patched(name, value):
    with pytest.raises(ValueError, match=f"^{name} must be"):
        histwatch.instrument(**{name: value})
    assert _runtime.active() is None


@pytest.mark.parametrize(
    "address", ["red://:s3cret@host", "red://host?password=a@s3cret", "red://:a?s3cret@host"]
)
def test_a_wrong_address_is_shown_without_its_password(address):
    with pytest.raises(ValueError, match="red://") as raised:
        histwatch.instrument(store=address)
    assert "s3cret" not in str(raised.value)


def test_every_setting_has_a_variable(monkeypatch, tmp_path):
    for name, text in {
        "ENDPOINT": "http://localhost:4318",
        "RECORD": str(tmp_path / "calls.jsonl"),
        "CONTEXT_LIMITS": '{"mine": 8192}',
        "WATERMARK": "0.75",
        "MARKERS": '{"memory": ["## Notes"]}',
        "TOKENIZER": "estimate",
        "GENAI_SPANS": "True",
        "AUTO_TRIM": "1",
        "MAX_CONVERSATIONS": " 50 ",
    }.items():
        monkeypatch.setenv(f"HISTWATCH_{name}", text)
    assert Settings.from_environment() == Settings(
        "http://localhost:4318",
        str(tmp_path / "calls.jsonl"),
        {"mine": 8192},
        0.75,
        {"memory": ("## Notes",)},
        "estimate",
        True,
        True,
        50,
    )


@pytest.mark.parametrize(
    ("name", "text"), [("WATERMARK", "80%"), ("CONTEXT_LIMITS", "m=1"), ("AUTO_TRIM", "2")]
)
def test_a_wrong_variable_is_named(monkeypatch, name, text):
    monkeypatch.setenv(f"HISTWATCH_{name}", text)
    with pytest.raises(ValueError, match=f"^HISTWATCH_{name} must be"):
        histwatch.instrument()


def test_a_second_call_replaces_only_what_it_names(monkeypatch, watch):
    monkeypatch.setenv("HISTWATCH_MAX_CONVERSATIONS", "7")
    watch(watermark=500, genai_spans=True)
    histwatch.instrument(genai_spans=False)
    assert _runtime.active().settings == Settings(watermark=500, max_conversations=7)
