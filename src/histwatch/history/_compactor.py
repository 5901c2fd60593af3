"""Keep a conversation under a watermark by masking and summarising, and carry it over to the next."""

import contextlib
import inspect
import os
import time
from collections.abc import Callable, Iterable, MutableMapping, Sequence
from datetime import timedelta
from functools import partial
from typing import Any, TypeVar

from histwatch._cache import Cache
from histwatch._guard import ours
from histwatch._scope import side_call
from histwatch._settings import Settings
from histwatch.history._compaction import Compacted, Compaction
from histwatch.history._memory import Saving, check_key, forget, names_in_history, resumed
from histwatch.history._progress import CLAIM_SECONDS, MAX_REMEMBERED, Journal, Progress
from histwatch.history._sizing import (
    Sized,
    check_arguments,
    current_settings,
    default_budget,
    known_limit,
    measure,
    ready_counter,
    required_limit,
    to_request,
)
from histwatch.history._stand_ins import Appendix, Fact, Facts, block_key, facts_to_keep
from histwatch.history._store import opened
from histwatch.history._summarizer import Summarize, Transcript
from histwatch.history._trim import Pin, pins

_T = TypeVar("_T")

# A long transcript goes to the summariser in pieces. The rest of the budget is for the summariser's own
# prompt and its reply.
_PIECE_SHARE_OF_BUDGET = 0.8
_PIECE_TOKENS_IF_LIMIT_UNKNOWN = 8_000

# The room in a summary for matches of a pattern that the user did not write.
_SHARE_OF_WATERMARK_FOR_MATCHES = 0.15
_TOKENS_FOR_MATCHES_IN_MEMORY = 500  # as long as the longest summary that `openai_summarizer` asks for

_POLL_SECONDS = 0.1  # while another worker writes the summary


class Compactor:
    """Keeps conversations under a watermark. One compactor can serve many, from any thread or task.

    Args:
        model: The model that the conversations are sent to.
        summarize: A function, sync or async, from a transcript to its summary. None means masking only.
        watermark: The input size above which to compact: tokens, or a share of the limit. By default the one
            given to `instrument()`, else the default budget of `trim`.
        store: Where moved texts and summaries go: the path of a SQLite file, made on the first write, a
            "redis://" address, or any mutable mapping of strings. Workers that share it pay for each
            summary once.
        lifetime: How long a file or Redis keeps a text after it was written: seconds, or a timedelta.
            By default for ever.
    """

    store: MutableMapping[str, str]

    def __init__(
        self,
        *,
        model: str,
        summarize: Summarize | None,
        watermark: int | float | None = None,
        store: str | os.PathLike[str] | MutableMapping[str, str] = "histwatch-history.db",
        lifetime: float | timedelta | None = None,
    ) -> None:
        if summarize is not None and not callable(summarize):
            raise TypeError(f"summarize must be a function or None, not {type(summarize).__name__}")
        self.store = opened(store, lifetime)
        self._model = model
        self._summarize = summarize
        self._watermark = Settings().updated(watermark=watermark).watermark
        self._recent: Cache[str, Progress] = Cache(MAX_REMEMBERED)

    def compact(
        self,
        messages: Sequence[Any],
        *,
        facts: Iterable[Fact] = (),
        tools: Sequence[Any] | None = None,
        pin: Pin | None = None,
        key: str | None = None,
        **request: Any,
    ) -> Compacted:
        """Above the watermark, move big old texts to the store, then, if need be, summarise old turns.

        If the summariser or the store fails, no message is lost, and the result's `problem` says why.

        Args:
            messages: The history: either the last result's messages with the new ones, or all of it.
            facts: Texts that must survive word for word, and compiled patterns whose matches must.
                Or a mapping from names to texts. Those declared with `histwatch.facts` are kept too.
            key: Whose texts these are, as in `save`. `forget` then finds them, also if nothing is saved.
            tools, pin, **request: As for `trim`.
        """
        begin = partial(self._begin_compaction, messages, facts_to_keep(facts), tools, pin, key, request)
        compaction = begin()
        with contextlib.ExitStack() as claim:
            if compaction.needs_summary:
                claim.callback(compaction.release)
                _wait_for_claim(compaction)
                if compaction.is_overtaken():
                    compaction = begin()
            try:
                compaction.use_summary(self._run_summariser(compaction.transcript))
            except ours(Exception) as error:
                compaction.summariser_failed(error)
            return compaction.finish(self.store, key)

    async def acompact(
        self,
        messages: Sequence[Any],
        *,
        facts: Iterable[Fact] = (),
        tools: Sequence[Any] | None = None,
        pin: Pin | None = None,
        key: str | None = None,
        **request: Any,
    ) -> Compacted:
        """As `compact`, without blocking the event loop."""
        kept = facts_to_keep(facts)
        begin = partial(self._begin_compaction, list(messages), kept, tools, pin, key, request)
        compaction = await _in_thread(begin)
        async with contextlib.AsyncExitStack() as claim:
            if compaction.needs_summary:
                claim.push_async_callback(_in_thread, compaction.release)
                await _await_claim(compaction)
                if await _in_thread(compaction.is_overtaken):
                    compaction = await _in_thread(begin)
            try:
                compaction.use_summary(await self._arun_summariser(compaction.transcript))
            except ours(Exception) as error:
                compaction.summariser_failed(error)
            return await _in_thread(compaction.finish, self.store, key)

    def fetch(self, reference: str) -> str:
        """Get back a text that was moved to the store, by its reference, such as "ref-0123456789abcdef"."""
        try:
            return self.store[block_key(reference.strip())]
        except KeyError:
            raise KeyError(f"Nothing is stored as {reference!r}") from None

    def save(self, key: str, messages: Sequence[Any], *, facts: Iterable[Fact] = ()) -> None:
        """Summarise a conversation that has ended, together with what is saved under this key, for `resume`.

        If the summariser fails or returns nothing, this raises, and what was saved before stays.
        If another conversation saves under this key meanwhile, this one is summarised again with it.
        """
        saving = self._begin_saving(key, messages, facts)
        is_saved = False
        while not is_saved:
            summary = self._run_summariser(saving.begin())
            is_saved = saving.finish(summary)

    async def asave(self, key: str, messages: Sequence[Any], *, facts: Iterable[Fact] = ()) -> None:
        """As `save`, without blocking the event loop."""
        saving = await _in_thread(self._begin_saving, key, list(messages), facts)
        is_saved = False
        while not is_saved:
            summary = await self._arun_summariser(await _in_thread(saving.begin))
            is_saved = await _in_thread(saving.finish, summary)

    def resume(self, key: str, messages: Sequence[Any], **request: Any) -> list[Any]:
        """The messages, with the summary saved under this key, if any, as memory after the system prompt."""
        check_arguments(request)
        return resumed(self._measure(messages, None, request), self.store, key)

    async def aresume(self, key: str, messages: Sequence[Any], **request: Any) -> list[Any]:
        """As `resume`, without blocking the event loop."""
        return await _in_thread(self.resume, key, list(messages), **request)

    def forget(self, key: str, messages: Sequence[Any] = ()) -> int:
        """Delete all that the store holds under this key: its summary and its moved texts.

        A text that another key holds too stays, until that key is forgotten. Returns how many texts went.

        Args:
            key: As given to `save` or `compact`.
            messages: A history of this user that was neither saved nor compacted with the key.
        """
        names = names_in_history(self._measure(messages, None, {})) if messages else []
        return forget(self.store, key, names)

    async def aforget(self, key: str, messages: Sequence[Any] = ()) -> int:
        """As `forget`, without blocking the event loop."""
        return await _in_thread(self.forget, key, list(messages))

    def _begin_compaction(
        self,
        messages: Sequence[Any],
        facts: Facts,
        tools: Sequence[Any] | None,
        pin: Pin | None,
        key: str | None,
        arguments: dict[str, Any],
    ) -> Compaction:
        check_arguments(arguments)
        if key is not None:
            check_key(key)
        sized = self._measure(messages, tools, arguments)
        watermark = self._watermark_tokens(sized)
        room_for_matches = int(_SHARE_OF_WATERMARK_FOR_MATCHES * watermark)
        settings = f"{self._model} {self._watermark} {self._summarize is not None}"
        compaction = Compaction(
            sized,
            watermark=watermark,
            pinned=pins(messages, pin),
            appendix=Appendix(facts, room_for_matches, sized.counter.text),
            journal_of=partial(Journal, recent=self._recent, store=self.store, settings=settings),
        )
        # Masking comes first, because it needs no model call and its texts can be fetched back.
        compaction.mask(self.store)
        largest_input = None
        if limit := known_limit(self._model):
            largest_input = limit.room(sized.request.max_output)
            # What is returned must also pass `trim`, unless the app has chosen a higher watermark.
            budget = max(default_budget(limit, sized.counter, sized.request.max_output), watermark)
            compaction.make_newest_results_fit(min(budget, largest_input), self.store)
        if self._summarize:
            compaction.prepare_transcript(self._piece_tokens(sized, watermark), largest_input)
        return compaction

    def _begin_saving(self, key: str, messages: Sequence[Any], facts: Iterable[Fact]) -> Saving:
        if self._summarize is None:
            raise ValueError("Saving a conversation needs a summariser: make the Compactor with summarize=.")
        sized = self._measure(messages, None, {})
        appendix = Appendix(facts_to_keep(facts), _TOKENS_FOR_MATCHES_IN_MEMORY, sized.counter.text)
        return Saving(sized, self.store, key, appendix, self._piece_tokens(sized, self._watermark))

    def _measure(
        self, messages: Sequence[Any], tools: Sequence[Any] | None, arguments: dict[str, Any]
    ) -> Sized:
        request = to_request(messages, self._model, tools, arguments)
        return measure(request, ready_counter(request))

    def _watermark_tokens(self, sized: Sized) -> int:
        watermark = self._watermark or current_settings().watermark
        if isinstance(watermark, int):
            return watermark
        limit = required_limit(self._model, "watermark")
        reserved_output = sized.request.max_output
        if watermark is None:
            return default_budget(limit, sized.counter, reserved_output)
        share_of_limit = int(watermark * limit.input_cap)
        return min(share_of_limit, limit.room(reserved_output))

    def _piece_tokens(self, sized: Sized, watermark: int | float | None) -> int:
        limit = known_limit(self._model)
        if limit is not None:
            return int(_PIECE_SHARE_OF_BUDGET * default_budget(limit, sized.counter, None))
        # The app sends requests as large as its watermark, so the model must accept that size.
        if isinstance(watermark, int):
            return int(_PIECE_SHARE_OF_BUDGET * watermark)
        return _PIECE_TOKENS_IF_LIMIT_UNKNOWN

    def _run_summariser(self, transcript: Transcript) -> str:
        while transcript.is_left:
            assert self._summarize
            with side_call(), transcript.next_piece() as text:
                transcript.accept(self._summarize(text))
        return transcript.summary

    async def _arun_summariser(self, transcript: Transcript) -> str:
        while transcript.is_left:
            assert self._summarize
            with side_call(), transcript.next_piece() as text:
                # A sync summariser would block the event loop. An async one only returns its coroutine here.
                summary = await _in_thread(self._summarize, text)
                if inspect.isawaitable(summary):
                    summary = await summary
                transcript.accept(summary)
        return transcript.summary


def _wait_for_claim(compaction: Compaction) -> None:
    deadline = time.monotonic() + CLAIM_SECONDS
    while not compaction.claim() and time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS)


async def _await_claim(compaction: Compaction) -> None:
    import asyncio

    deadline = time.monotonic() + CLAIM_SECONDS
    while not await _in_thread(compaction.claim) and time.monotonic() < deadline:
        await asyncio.sleep(_POLL_SECONDS)


async def _in_thread(function: Callable[..., _T], /, *args: Any, **kwargs: Any) -> _T:
    import asyncio  # slow to import, and a sync app never needs it

    return await asyncio.to_thread(function, *args, **kwargs)
