"""Keep a conversation under a watermark by masking and summarising, and carry it over to the next."""

import inspect
import os
import re
from collections.abc import Callable, Iterable, MutableMapping, Sequence
from typing import Any, TypeVar

from histwatch._model import Message
from histwatch._scope import side_call
from histwatch._settings import Settings
from histwatch.history._compaction import Compacted, Compaction
from histwatch.history._draft import Draft, Progress, with_facts
from histwatch.history._masking import Facts, block_key
from histwatch.history._memo import Memo
from histwatch.history._notes import MEMORY, SUMMARY, end_of_context, is_context, new_message
from histwatch.history._sizing import (
    Sized,
    current_settings,
    default_budget,
    known_limit,
    measure,
    ready_counter,
    required_limit,
)
from histwatch.history._summarizer import Summarize
from histwatch.history._transcript import Transcript
from histwatch.history._trim import Pin, pins
from histwatch.history._wire import check_arguments, to_request

_T = TypeVar("_T")
NamedFacts = Iterable[str | re.Pattern[str]]

_PIECE_SHARE = 0.8  # of the budget; the rest is for the summariser's prompt and the summary so far
_PIECE_TOKENS_IF_UNKNOWN = 8_000


class Compactor:
    """Keeps conversations under a watermark. One compactor can serve many, from any thread or task.

    Args:
        model: The model that the conversations are sent to.
        summarize: A function, sync or async, from a transcript to its summary. None means masking only.
        watermark: The input size above which to compact: tokens, or a share of the limit. By default the one
            given to `instrument()`, else the default budget of `trim`.
        store: Where moved texts and saved summaries go: the path of a SQLite file, made on the first write,
            or any mutable mapping of strings.
    """

    store: MutableMapping[str, str]

    def __init__(
        self,
        *,
        model: str,
        summarize: Summarize | None,
        watermark: int | float | None = None,
        store: str | os.PathLike[str] | MutableMapping[str, str] = "histwatch-history.db",
    ) -> None:
        if summarize is not None and not callable(summarize):
            raise TypeError(f"summarize must be a function or None, not {type(summarize).__name__}")
        if isinstance(store, str | os.PathLike):
            from histwatch.history._store import SQLiteStore  # some Pythons are built without sqlite3

            store = SQLiteStore(store)
        self.store = store
        self._model, self._summarize = model, summarize
        self._watermark = Settings().updated(watermark=watermark).watermark
        self._memo = Memo()

    def compact(
        self,
        messages: Sequence[Any],
        *,
        facts: NamedFacts = (),
        tools: Sequence[Any] | None = None,
        pin: Pin | None = None,
        **request: Any,
    ) -> Compacted:
        """Above the watermark, move big old texts to the store, then, if need be, summarise old turns.

        A failure of the summariser or the store loses nothing, and is told in the result's `problem`.

        Args:
            messages: The history: either the last result's messages with the new ones, or all of it.
            facts: Texts that must survive word for word, and compiled patterns whose matches must.
            tools, pin, **request: As for `trim`.
        """
        job = self._begin(messages, facts, tools, pin, request)
        try:
            job.summarised(self._run(job.transcript))
        except Exception as error:
            job.failed(error)
        return job.result()

    async def acompact(
        self,
        messages: Sequence[Any],
        *,
        facts: NamedFacts = (),
        tools: Sequence[Any] | None = None,
        pin: Pin | None = None,
        **request: Any,
    ) -> Compacted:
        """As `compact`, without blocking the event loop."""
        job = await _in_thread(self._begin, list(messages), facts, tools, pin, request)
        try:
            job.summarised(await self._arun(job.transcript))
        except Exception as error:
            job.failed(error)
        return job.result()

    def fetch(self, reference: str) -> str:
        """Get back a text that was moved to the store, by its reference, such as "ref-0123456789abcdef"."""
        try:
            return self.store[block_key(reference.strip())]
        except KeyError:
            raise KeyError(f"Nothing is stored as {reference!r}") from None

    def save(self, key: str, messages: Sequence[Any], *, facts: NamedFacts = ()) -> None:
        """Summarise a conversation that has ended, together with what is saved under this key, for `resume`.

        If the summariser fails or returns nothing, this raises, and what was saved before stays.
        """
        transcript, covered = self._whole(key, messages)
        self._keep(key, self._run(transcript), _listed(facts), covered)

    async def asave(self, key: str, messages: Sequence[Any], *, facts: NamedFacts = ()) -> None:
        """As `save`, without blocking the event loop."""
        transcript, covered = await _in_thread(self._whole, key, list(messages))
        await _in_thread(self._keep, key, await self._arun(transcript), _listed(facts), covered)

    def resume(self, key: str, messages: Sequence[Any], **request: Any) -> list[Any]:
        """The messages, with the summary saved under this key, if any, as memory after the system prompt."""
        check_arguments(request)
        parsed = to_request(messages, self._model, None, request)
        summary = self.store.get(_summary_key(key))
        if summary is None:
            return list(messages)
        read = [parsed.parse(item) for item in parsed.items]
        kept = [i for i, message in enumerate(read) if not MEMORY.is_in(message)]
        resumed = [messages[i] for i in kept]
        resumed.insert(end_of_context([read[i] for i in kept]), new_message(MEMORY.wrap(summary), parsed))
        return resumed

    async def aresume(self, key: str, messages: Sequence[Any], **request: Any) -> list[Any]:
        """As `resume`, without blocking the event loop."""
        return await _in_thread(self.resume, key, list(messages), **request)

    def _begin(
        self,
        messages: Sequence[Any],
        facts: NamedFacts,
        tools: Sequence[Any] | None,
        pin: Pin | None,
        arguments: dict[str, Any],
    ) -> Compaction:
        check_arguments(arguments)
        request = to_request(messages, self._model, tools, arguments)
        sized = measure(request, ready_counter(request))
        watermark = self._watermark_tokens(sized)
        progress = self._memo.recall(sized.messages) if sized.total > watermark else Progress()
        draft = Draft(messages, sized, pins(messages, pin), _listed(facts), progress)
        job = Compaction(draft, sized, watermark, self._memo)
        if draft.tokens > watermark:
            job.mask(self.store)
            if self._summarize:
                job.prepare_summary(self._piece_tokens(sized, watermark))
        return job

    def _watermark_tokens(self, sized: Sized) -> int:
        watermark = self._watermark or current_settings().watermark
        if isinstance(watermark, int):
            return watermark
        limit = required_limit(self._model, "watermark")
        if watermark is None:
            return default_budget(limit, sized.counter, sized.request.max_output)
        return min(int(watermark * limit.input_cap), limit.room(sized.request.max_output))

    def _piece_tokens(self, sized: Sized, watermark: int | float | None) -> int:
        if limit := known_limit(self._model):
            return int(_PIECE_SHARE * default_budget(limit, sized.counter, None))
        return watermark if isinstance(watermark, int) else _PIECE_TOKENS_IF_UNKNOWN

    def _whole(self, key: str, messages: Sequence[Any]) -> tuple[Transcript, list[Message]]:
        """What to summarise, and the messages that the summary will stand for: none if nothing was said."""
        if self._summarize is None:
            raise ValueError("Saving a conversation needs a summariser: make the Compactor with summarize=.")
        request = to_request(messages, self._model, None, {})
        sized = measure(request, ready_counter(request))
        saved = self.store.get(_summary_key(key))  # another conversation may have saved since this one began
        known = [*([Message("system", MEMORY.wrap(saved))] if saved else ()), *sized.messages]
        notes = {note.unwrap(m): m for m in known for note in (MEMORY, SUMMARY) if note.is_in(m)}
        said = [
            (m, tokens) for m, tokens in zip(sized.messages, sized.sizes, strict=True) if not is_context(m)
        ]
        transcript = Transcript("\n".join(notes), said, self._piece_tokens(sized, self._watermark))
        return transcript, [*notes.values(), *(m for m, _ in said)] if said else []

    def _keep(self, key: str, summary: str, facts: Facts, covered: list[Message]) -> None:
        if covered:
            self.store[_summary_key(key)] = with_facts(summary, facts, covered)

    def _run(self, transcript: Transcript) -> str:
        for text in transcript:
            assert self._summarize
            with side_call():
                transcript.take(self._summarize(text))
        return transcript.summary

    async def _arun(self, transcript: Transcript) -> str:
        for text in transcript:
            assert self._summarize
            with side_call():
                summary = await _in_thread(self._summarize, text)  # in case it is sync
                transcript.take(await summary if inspect.isawaitable(summary) else summary)
        return transcript.summary


async def _in_thread(function: Callable[..., _T], /, *args: Any, **kwargs: Any) -> _T:
    import asyncio  # slow to import, and a sync app never needs it

    return await asyncio.to_thread(function, *args, **kwargs)


def _summary_key(key: str) -> str:
    if not isinstance(key, str) or not key:  # None would become one memory that all users share
        raise ValueError(f"key must be a string that names the user or the conversation, not {key!r}")
    return f"summary:{key}"


def _listed(facts: NamedFacts) -> Facts:
    listed = [facts] if isinstance(facts, str | re.Pattern) else list(facts)
    for fact in listed:
        if not isinstance(fact, str | re.Pattern):
            raise TypeError(f"A fact must be a string or a compiled pattern, not {type(fact).__name__}")
    return listed
