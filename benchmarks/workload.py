"""Made-up but varied text, and a real openai client whose HTTP endpoint answers from memory."""

import functools
import importlib
import json
import random
import re
from pydoc_data.topics import topics

import openai
import tiktoken
from tiktoken_ext.openai_public import o200k_base

MODEL = "gpt-4.1-mini"
httpx = importlib.import_module("httpx2" if int(openai.__version__.split(".")[0]) >= 3 else "httpx")

# Python's own manual has the long tail of words that real text has; a short word list would flatter caches.
_WORDS = re.findall(r"[A-Za-z][a-z]*[.,]?", " ".join(topics.values()))


def text(rng: random.Random, words: int = 85) -> str:
    """About 100 tokens."""
    return " ".join(rng.choices(_WORDS, k=words))


def markdown(rng: random.Random) -> str:
    """About 100 tokens, laid out as a model writes: a heading, lists, bold labels and colons."""

    def title() -> str:
        return text(rng, 2).replace(".", "").replace(",", "").capitalize()

    lines = [f"## {title()}", "", f"{text(rng, 12)}:", ""]
    lines += [f"- **{title()}**: {text(rng, 7)}" for _ in range(3)]
    lines += ["", f"**{title()}**"]
    lines += [f"{number}. {text(rng, 6)}" for number in (1, 2)]
    lines += ["", f"Note: {text(rng, 9)}?"]
    return "\n".join(lines)


def history(rng: random.Random, messages: int) -> list[dict[str, str]]:
    roles = ["system", *(["user", "assistant"] * messages)[: (messages - 1) | 1]]
    return [{"role": role, "content": text(rng)} for role in roles]


@functools.cache
def _own_encoding() -> tiktoken.Encoding:
    """If histwatch shared it, our counting would leave its words in the processor's caches."""
    return tiktoken.Encoding(**o200k_base())


@functools.lru_cache(maxsize=20_000)
def tokens(text: str) -> int:
    return len(_own_encoding().encode_ordinary(text))


class Model:
    def __init__(self) -> None:
        transport = httpx.MockTransport(lambda request: self.response)
        self.client = openai.OpenAI(
            api_key="unused",
            base_url="http://model.invalid/v1",
            http_client=httpx.Client(transport=transport),
        )

    def will_answer(self, messages: list[dict[str, str]], answer: str, tools: object = None) -> None:
        """With the usage that OpenAI would report."""
        input_tokens = 3 + sum(4 + tokens(message["content"]) for message in messages)
        self.will_say(answer, input_tokens + (tokens(json.dumps(tools)) if tools else 0), tokens(answer))

    def will_say(self, answer: str, input_tokens: int, output_tokens: int = 1) -> None:
        choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": answer}}
        usage = {"prompt_tokens": input_tokens, "completion_tokens": output_tokens}
        usage["total_tokens"] = input_tokens + output_tokens
        body = {"id": "c", "object": "chat.completion", "created": 1, "model": MODEL}
        self.response = httpx.Response(200, json=body | {"choices": [choice], "usage": usage})

    def will_stream(self) -> None:
        self.response = httpx.Response(
            200, headers={"content-type": "text/event-stream"}, content=iter([b""])
        )
