import bz2
import gzip
import json
from pathlib import Path

import pytest

from histwatch._logs import read_calls, sources
from histwatch._logs.options import moment
from histwatch._sinks import prompts_file
from support.calls import START_NS, lines, play, record, say
from support.processes import HISTWATCH, run

KINDS = ("recording_v1_chats.jsonl", "chats.jsonl", "jaeger.jsonl", "otlp.jsonl")


def values(text):
    return [json.loads(line) for line in text.splitlines()]


SAVED_AS = {
    "windows": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "blank lines": lambda text: ("\n" + text.replace("\n", "\n \n")).encode(),
    "no last newline": lambda text: text.strip().encode(),
    "joined files": lambda text: b"".join(line.encode("utf-8-sig") for line in text.splitlines(True)),
    "gzipped": lambda text: gzip.compress(text.encode()),
    "array": lambda text: json.dumps(values(text)).encode(),
    "pretty array": lambda text: json.dumps(values(text), indent=2).encode(),
    "through jq": lambda text: "\n".join(json.dumps(value, indent=2) for value in values(text)).encode(),
}


@pytest.mark.parametrize("way", SAVED_AS)
@pytest.mark.parametrize("kind", KINDS)
def test_a_file_as_people_save_it_reads_like_a_clean_one(fixtures, tmp_path, kind, way):
    (tmp_path / "saved").write_bytes(SAVED_AS[way]((fixtures / kind).read_text("utf-8")))
    assert read_calls(tmp_path / "saved", warn=pytest.fail) == read_calls(fixtures / kind)


def test_a_recording_of_format_version_1_is_read_for_good(report, fixtures):
    trip, window = report(fixtures / "recording_v1_chats.jsonl")["conversations"]
    assert [call["input_tokens"] for call in trip["calls"]] == [150, 250, 350, 450, 550]
    assert (trip["id"], trip["shape"], trip["slope_per_turn"], trip["turns_left"]) == (
        "trip",
        "linear",
        100,
        4,
    )
    assert [finding["code"] for finding in trip["findings"]] == ["unbounded"]
    assert len(trip["side_calls"]) == 1
    assert (window["shape"], window["turns"], window["turns_left"]) == ("flat", 6, None)


@pytest.mark.parametrize("export", ["jaeger.jsonl", "otlp.jsonl"])
def test_exported_spans_tell_what_the_recording_does(report, fixtures, export):
    recorded = report(fixtures / "recording_v1_chats.jsonl")["conversations"][0]
    (exported,) = report(fixtures / export, "--service", "shop")["conversations"]
    for field in ("calls", "shape", "slope_per_call", "turns_left", "limit", "largest_messages", "rejoined"):
        assert exported[field] == recorded[field]
    assert [finding["code"] for finding in exported["findings"]] == ["unbounded"]


def test_sources_that_overlap_count_each_call_once(report, fixtures):
    result = report(*(fixtures / kind for kind in ("jaeger.jsonl", "otlp.jsonl")))
    assert result["totals"]["calls"] == 5
    assert result["warnings"] == ["5 calls appeared more than once; each is counted once"]


def test_a_chat_log_is_one_call_for_each_reply(report, fixtures):
    logs = {c["id"]: c for c in report(fixtures / "chats.jsonl")["conversations"]}
    calls = logs["zürich"]["calls"]
    assert [(call["turn"], call["message_count"]) for call in calls] == [(1, 2), (1, 4), (2, 6)]
    assert calls[0]["parts"]["tool_schemas"] > 0 == calls[0]["parts"]["history"]
    assert calls[1]["output_tokens"] == 6  # "There is one every hour."
    assert logs["zürich"]["largest_messages"][0]["tool"] == "find_train"
    assert [(call["turn"], call["parts"]["system"] > 0) for call in logs["anthropic"]["calls"]] == [
        (1, True)
    ] * 2


def test_logs_with_the_same_id_or_none_stay_apart(report, tmp_path):
    chat = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]
    logs = [{"id": 7, "messages": chat}, {"id": 7, "messages": chat}, {"messages": chat}, chat]
    (tmp_path / "log").write_text("\n".join(map(json.dumps, logs)))
    result = report(tmp_path / "log", "--model", "gpt-4o")
    assert [(c["id"], c["limit"]) for c in result["conversations"]] == [
        (name, 128_000) for name in ("7", "7 (2)", "chat-3", "chat-4")
    ]
    assert "several logs have the id 7" in result["warnings"][0]


def test_filters_choose_by_conversation_and_time(report, cli, tmp_path):
    path = record(tmp_path / "calls", play("a"), play("b"))
    assert moment("2026-02-25T06:13:20Z") == START_NS
    period = ("--since", "2026-02-25T06:13:23Z", "--until", "2026-02-25T07:13:25+01:00")
    (chosen,) = report(path, "--conversation", "b", *period)["conversations"]
    assert (chosen["id"], [call["turn"] for call in chosen["calls"]]) == ("b", [3, 4, 5])
    assert cli("report", path, "--conversation", "c") == (
        2,
        "",
        f"histwatch: {path}: no call matches the filters\n",
    )
    assert "'yesterday' is neither" in cli("report", path, "--since", "yesterday")[2]


def two_alike_logs(path, model):
    chat = [{"role": "user", "content": "请问答案是什么" * 5}, {"role": "assistant", "content": "好的"}]
    path.write_text("\n".join(json.dumps({"id": name, "model": model, "messages": chat}) for name in "ab"))
    return path


def test_the_first_chat_log_is_counted_with_its_models_own_vocabulary(tmp_path):
    logs = two_alike_logs(tmp_path / "logs", "gpt-4")
    done = run(*HISTWATCH, "report", logs, "--json")  # a new process has no vocabulary loaded
    first, second = (conversation["calls"] for conversation in json.loads(done.stdout)["conversations"])
    assert first == second
    assert first[0]["token_source"] == "counted"


def test_a_vocabulary_that_does_not_come_is_awaited_once_and_not_for_each_log(report, monkeypatch, tmp_path):
    waits = []
    monkeypatch.setattr("histwatch._tokens.vocabulary.wait", waits.append)
    report(two_alike_logs(tmp_path / "logs", "gpt-4o"))
    assert len(waits) == 1


def test_a_chat_log_cannot_be_filtered_by_time(cli, fixtures):
    status, _, err = cli("report", fixtures / "chats.jsonl", "--until", "1h")
    assert (status, "chat log has no times" in err) == (2, True)


@pytest.mark.parametrize("kept", [1, 5, 200])
def test_a_last_line_cut_by_a_crash_is_skipped_with_a_warning(cli, tmp_path, kept):
    calls = play(turns=4)
    (tmp_path / "calls").write_text(lines(calls[:3]) + lines(calls[3:])[:kept])
    status, out, err = cli("report", tmp_path / "calls", "--json")
    assert (status, json.loads(out)["totals"]["calls"]) == (0, 3)
    assert err == f"histwatch: warning: {tmp_path / 'calls'}: line 4 is cut off, and was skipped\n"


def test_a_recording_that_went_on_after_a_crash_keeps_both_runs(report, tmp_path):
    (tmp_path / "calls").write_text(lines(play("a", 2))[:-40] + "\n" + lines(play("b", 2)))
    result = report(tmp_path / "calls")
    assert (result["totals"]["calls"], len(result["warnings"])) == (3, 1)


def test_a_log_cut_inside_a_character_keeps_the_rest(report, tmp_path):
    line = '{"messages": [{"role": "user", "content": "谢谢"}]}\n'.encode()
    (tmp_path / "log").write_bytes(line + line[: line.index("谢".encode()) + 1])
    assert len(report(tmp_path / "log")["conversations"]) == 1


CALL = (Path(__file__).parents[1] / "fixtures" / "recording_v1_chats.jsonl").read_bytes().splitlines(True)[0]
LOG = b'{"messages": [{"role": "user", "content": "Hi"}]}\n'
BAD = {
    "no calls in it": b"\n",
    "holds no model call": b'{"data": []}',
    "line 1 is not valid JSON": b"id,role,content\n1,user,hi\n",
    "line 2 is not valid JSON": LOG + b"{'messages': []}\n" + LOG,
    "line 3 is not valid JSON": b'{\n "messages": [\n  oops\n ]\n}',
    "line 1: not a histwatch recording": b'{"name": "package"}',
    "line 1, item 1: not a histwatch recording": b"[1, 2]",
    "unpack it": bz2.compress(CALL),
    "gzipped, but cut off": gzip.compress(CALL, mtime=0)[:-20],
    "save the file as UTF-8": LOG.decode().encode("utf-16"),
    "not UTF-8": LOG.replace(b"Hi", b"caf\xe9"),
    "version 2": CALL.replace(b'"histwatch":1', b'"histwatch":2'),
    "line 2: input_tokens must be": CALL + CALL.replace(b'"input_tokens":150', b'"input_tokens":"x"'),
    "line 1 is nested more than 200": b'{"messages":' + b"[" * 201 + b"]" * 201 + b"}",
    "line 2 is nested more than 200": LOG + b"[" * 100_000,
    '"messages" must be a list': b'{"messages": "hello"}',
    'message 1 must be an object whose "role"': b'{"messages": [{"who": "human", "said": "Hi"}]}',
    'message 1 has no "content"': b'{"messages": [{"role": "user", "text": "Hi"}]}',
    '"model" must be text': LOG.replace(b"{", b'{"model": 4,', 1),
    '"tools" must be a list': LOG.replace(b"{", b'{"tools": "[]",', 1),
    "lacks 'startTime'": b'{"data": [{"spans": [{}]}]}',
    "not laid out as": b'{"resourceSpans": [3]}',
    "all 1 calls are side calls": CALL.replace(b'"kind":"main"', b'"kind":"side"'),
}


@pytest.mark.parametrize("cause", BAD)
def test_bad_input_gets_one_line_that_names_the_cause(cli, tmp_path, cause):
    (tmp_path / "bad").write_bytes(BAD[cause])
    status, out, err = cli("report", tmp_path / "bad")
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert cause in err


@pytest.mark.parametrize("extra", [{}, {"id": "shared"}])
def test_a_log_of_each_request_gives_the_calls_of_one_conversation(tmp_path, extra):
    messages = [say(role, turn) for turn in range(6) for role in ("user", "assistant")]

    def sizes(*ends):
        logs = (json.dumps({"model": "gpt-4o", "messages": messages[:end], **extra}) for end in ends)
        (tmp_path / "log").write_text("\n".join(logs))
        return [(c.conversation_id, c.turn, c.input_tokens) for c in read_calls(tmp_path / "log")]

    assert sizes(*range(1, 12, 2)) == sizes(*range(2, 13, 2)) == sizes(12)


def test_a_call_of_a_later_kind_is_said_to_be_left_out(report, tmp_path):
    (tmp_path / "calls").write_bytes(CALL + CALL.replace(b'"kind":"main"', b'"kind":"later"'))
    result = report(tmp_path / "calls")
    assert len(result["conversations"][0]["calls"]) == 1
    assert "leave out 1 call of a kind that this release does not know" in result["warnings"][0]


def test_a_later_key_does_not_make_a_recording_look_like_another_source(tmp_path):
    (tmp_path / "calls").write_text(json.dumps(json.loads(CALL) | {"messages": [], "spans": []}))
    assert [call.input_tokens for call in read_calls(tmp_path / "calls")] == [150]


MADE_UP_SOURCE = """
from msgspec.structs import replace

from histwatch._logs.source import Source
from support.sink_inputs import BARE


class Tickets(Source):
    description = "a ticket log"

    def recognises(self, value):
        return isinstance(value, dict) and "ticket" in value

    def read(self, values, warn):
        yield replace(BARE, conversation_id="".join(value["ticket"] for value in values))


SOURCE = Tickets
"""


def test_a_new_source_is_one_file_and_may_join_several_lines(tmp_path, monkeypatch):
    (tmp_path / "tickets.py").write_text(MADE_UP_SOURCE)
    monkeypatch.setattr(sources, "__path__", [*sources.__path__, str(tmp_path)])
    (tmp_path / "log").write_bytes(b'{"ticket": "a"}\n{"ticket": "b"}\n' + CALL)
    assert [call.conversation_id for call in read_calls(tmp_path / "log")] == ["ab", "trip"]


def test_a_prompts_file_is_told_from_a_recording(cli, tmp_path):
    prompts_file.check_can_append(str(tmp_path / "prompts"))
    assert "it is a prompts file" in cli("check", tmp_path / "prompts", "--max-slope", 9)[2]
