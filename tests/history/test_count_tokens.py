import os
import subprocess
import sys

import openai
import pytest
import tiktoken

from histwatch.history import count_tokens
from support.histories import CHAT, FORMATS, MODEL, conversation
from support.server import StandIn

FIND = {"name": "find", "description": "Find a trip.", "parameters": {"type": "object", "properties": {}}}
REQUESTS = {
    "chat": {
        "messages": conversation(CHAT, 2, loop=[[5, 5]]),
        "tools": [{"type": "function", "function": FIND}],
    },
    "responses": {"input": "Hi", "instructions": "You plan trips.", "tools": [{"type": "function", **FIND}]},
}
FIRST_COUNT = (
    "from histwatch import history; print(history.count_tokens(input='用户画像' * 99, model='gpt-4'))"
)


@pytest.mark.parametrize("api", REQUESTS)
def test_a_whole_request_is_counted_as_its_span_counts_it(watch, api):
    telemetry, request = watch(), {"model": MODEL, "temperature": 0, **REQUESTS[api]}
    with StandIn(context=1) as server:  # a refusal reports no usage, so the span has our own count
        client = openai.OpenAI(base_url=server.url, api_key="x")
        with pytest.raises(openai.BadRequestError):
            (client.responses if api == "responses" else client.chat.completions).create(**request)
    assert telemetry.calls[0]["tokens.input"] == count_tokens(**request)


def test_langchain_messages_count_as_the_chat_messages_that_they_become():
    counts = [
        count_tokens(conversation(FORMATS[name], 3, loop=[[9]]), model=MODEL)
        for name in ("chat", "langchain")
    ]
    assert counts[0] == counts[1]


def first_count(code=FIRST_COUNT, **environment):
    command = [sys.executable, "-c", code]
    return int(subprocess.check_output(command, env={**os.environ, **environment}, timeout=60))


def test_the_first_count_of_a_process_uses_the_cached_vocabulary():
    framing = 7
    assert first_count() == len(tiktoken.get_encoding("cl100k_base").encode("用户画像" * 99)) + framing


def test_a_download_that_hangs_gives_an_estimate(tmp_path):
    hang = "import threading, tiktoken.load; tiktoken.load.read_file = lambda _: threading.Event().wait(); "
    assert first_count(hang + FIRST_COUNT, TIKTOKEN_CACHE_DIR=str(tmp_path)) > 99
