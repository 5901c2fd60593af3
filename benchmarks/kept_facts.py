"""Which facts survive a long chat, and at what cost: a sliding window, LangChain's middleware, the compactor.

    uv run python benchmarks/kept_facts.py                  # a stand-in summariser that forgets on purpose
    uv run python benchmarks/kept_facts.py --url http://127.0.0.1:8080/v1 --model NAME --chats 1 --turns 30

It prints a Markdown table. docs/reference/remedies.md has the method and the results.
"""

import argparse
import os
import random
from dataclasses import dataclass

import checkout  # noqa: F401
import openai
import tiktoken
from langchain.agents.middleware import SummarizationMiddleware
from langchain_core.language_models import FakeListChatModel
from langchain_core.messages import convert_to_messages, get_buffer_string, trim_messages
from planted_chats import CODE, LANGUAGES, Chat

import histwatch
from histwatch import history
from histwatch.history._summarizer import summary_messages, word_limit

MODEL = "gpt-4o-mini"  # gives the vocabulary; no call is made to it
CACHED_PRICE = 0.1  # as multiples of the price of an input token
OUTPUT_PRICE = 4
CHANCE_TO_REMEMBER = 0.8
TOKENS_PER_WORD = 4 / 3
SHARE_THAT_LANGCHAIN_KEEPS = 0.35  # of the budget; the compactor keeps as much after a summary


def tokens_in(text):
    return len(tiktoken.encoding_for_model(MODEL).encode_ordinary(text))


def size_of(messages):
    return history.count_tokens(list(messages), model=MODEL)


def forgetful_summariser(chat, seed):
    """Forgets each fact that it reads with a fixed chance, and writes as much as it is asked for."""
    chance = random.Random(seed)
    wording = Chat(chat.language, turns=20, has_tools=False, seed=seed)

    def summarize(transcript):
        read = [fact.sentence for fact in chat.protected + chat.others if fact.words in transcript]
        chance.shuffle(read)
        candidates = [sentence for sentence in read if chance.random() < CHANCE_TO_REMEMBER]
        candidates += wording.filler(chat.language.answers, 50)
        room = TOKENS_PER_WORD * word_limit(transcript)
        written = []
        for sentence in candidates:
            room -= tokens_in(sentence)
            if room < 0:
                break
            written.append(sentence)
        return chat.language.space.join(written)

    return summarize


def real_summariser(url, model):
    """A small model seldom stops when asked to, so a summary that was cut off is used as it is."""
    client = openai.OpenAI(base_url=url, api_key=os.environ.get("OPENAI_API_KEY", "none"), timeout=3_600)

    def summarize(transcript):
        reply = client.chat.completions.create(
            model=model,
            messages=summary_messages(transcript),
            max_tokens=int(TOKENS_PER_WORD * word_limit(transcript)),
            temperature=0,
        )
        return reply.choices[0].message.content

    return summarize


# Each policy makes a function from the history to the messages that are sent, and kept for the next call.


def sliding_window(chat, budget, summarize):
    def shorten(messages):
        if size_of(messages) <= budget:
            return messages
        return trim_messages(
            messages, max_tokens=budget, token_counter=size_of, include_system=True, start_on="human"
        )

    return shorten


def langchain_middleware(chat, budget, summarize):
    def shorten(messages):
        system, *rest = messages  # an agent keeps its system prompt outside the state
        update = middleware.before_model({"messages": rest}, None)
        return [system, *update["messages"][1:]] if update else messages

    middleware = SummarizationMiddleware(
        FakeListChatModel(responses=[]),
        summarizer=lambda messages: summarize(get_buffer_string(messages)),
        trigger=("tokens", budget - tokens_in(chat.language.system)),
        keep=("tokens", int(SHARE_THAT_LANGCHAIN_KEEPS * budget)),
        token_counter=size_of,
    )
    return shorten


def compactor(chat, budget, summarize):
    ours = history.Compactor(model=MODEL, watermark=budget, summarize=summarize, store={})

    def shorten(messages):
        # An app can declare a fact only once the user has said it.
        said.update({name: words for name, words in chat.declared.items() if words in messages[-1].text})
        with histwatch.facts(**said):
            return ours.compact(messages, facts=[CODE]).messages

    said = {}
    return shorten


POLICIES = {"sliding window": sliding_window, "LangChain": langchain_middleware, "compactor": compactor}


@dataclass
class Tally:
    """Sums over several chats."""

    chats: int = 0
    protected: int = 0
    protected_kept: int = 0
    others: int = 0
    others_kept: int = 0
    summaries: int = 0
    input_tokens: int = 0
    cached_tokens: int = 0
    summary_tokens: int = 0

    @property
    def cost(self):
        fresh = self.input_tokens - self.cached_tokens
        return fresh + CACHED_PRICE * self.cached_tokens + OUTPUT_PRICE * self.summary_tokens

    def play(self, chat, policy, budget, summarize):
        shorten = policy(chat, budget, self._billed(summarize))
        messages = []
        prompt = ""
        for message in convert_to_messages(chat.messages):
            messages = [*messages, message]
            if message.type in ("human", "tool"):
                messages = shorten(messages)
                previous = prompt
                prompt = get_buffer_string(messages)
                self.input_tokens += tokens_in(prompt)
                repeated = os.path.commonprefix([previous, prompt])  # noqa: RUF071 (texts, not paths)
                self.cached_tokens += tokens_in(repeated)
        self.chats += 1
        self.protected += len(chat.protected)
        self.protected_kept += sum(fact.words in prompt for fact in chat.protected)
        self.others += len(chat.others)
        self.others_kept += sum(fact.words in prompt for fact in chat.others)

    def _billed(self, summarize):
        def billed(transcript):
            summary = summarize(transcript)
            self.summaries += 1
            self.input_tokens += sum(tokens_in(one["content"]) for one in summary_messages(transcript))
            self.summary_tokens += tokens_in(summary)
            return summary

        return billed

    def cells(self):
        return [
            f"{self.protected_kept} of {self.protected}",
            f"{self.others_kept} of {self.others}",
            f"{self.summaries / self.chats:.1f}",
            f"{(self.input_tokens + self.summary_tokens) / self.chats:,.0f}",
            f"{self.cached_tokens / self.input_tokens:.0%}",
            f"{self.cost / self.chats:,.0f}",
        ]


def measure(policy, language, has_tools, *, chats, turns, budget, summarize=None):
    tally = Tally()
    for seed in range(chats):
        chat = Chat(language, turns, has_tools, seed)
        tally.play(chat, policy, budget, summarize or forgetful_summariser(chat, seed))
    return tally


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--url", help="an OpenAI-compatible server whose model writes the summaries")
    parser.add_argument("--model", default="local", help="the name of that model")
    parser.add_argument("--chats", type=int, default=10, help="for each row")
    parser.add_argument("--turns", type=int, default=120)
    parser.add_argument("--budget", type=int, default=2_000, help="in tokens")
    parser.add_argument("--no-tools", action="store_true", help="leave out the chats with tool calls")
    options = parser.parse_args()
    summarize = real_summariser(options.url, options.model) if options.url else None
    sizes = {"chats": options.chats, "turns": options.turns, "budget": options.budget}

    print("| Chat | Policy | Protected facts | Other facts | Summaries | Tokens | Cacheable | Cost |")
    print("|---|---|--:|--:|--:|--:|--:|--:|")
    for language_name, language in LANGUAGES.items():
        for has_tools in [False] if options.no_tools else [False, True]:
            kind = f"{language_name}, with tools" if has_tools else language_name
            for policy_name, policy in POLICIES.items():
                tally = measure(policy, language, has_tools, summarize=summarize, **sizes)
                print("|", " | ".join([kind, policy_name, *tally.cells()]), "|", flush=True)


if __name__ == "__main__":
    main()
