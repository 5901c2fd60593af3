"""Faults, each with the finding that is right for it, and healthy apps that look like them."""

from dataclasses import replace
from typing import ClassVar

from simulator.calls import Item
from simulator.provider import tokens

FAULTS = {}

RESENT_WIRES = ("chat", "responses", "messages", "gemini", "interactions", "converse", "ollama", "dashscope")
_RESENT = {"wire": RESENT_WIRES}
# One worker must be able to see the fault, and nothing else may take the history away.
_WATCHED = {"workers": ("one",)}
_KEPT = _RESENT | _WATCHED | {"policy": ("keep_all",)}
_NATIVE_TOOLS = {"tools": ("native", "parallel")}
_NO_BLOCKS = dict.fromkeys(("memory", "state", "documents", "echo"), ("none",))
_FILLS_UP = ("unbounded", "near_limit", "output_squeezed")


class Fault:
    """No fault. A subclass overrides the steps that it changes."""

    code = None  # None for a healthy app
    also = ()  # other findings that are true of it
    needs: ClassVar = {}  # the options that it works with, by choice
    keeps_truth = True  # whether the true turns, compactions and shape still hold
    limit = None
    watermark = None
    turns = None
    tool_rounds = None

    def begin(self, chat):
        """Before the first turn."""

    def input(self, chat, item):
        return item

    def store(self, chat, item):
        """The items that go into the history for this one."""
        return [item]

    def kept(self, chat, items):
        """The history after the app's policy has cut it."""
        return items

    def summary(self, chat, text):
        return text

    def prompt(self, chat, prompt):
        """Change a main call's prompt in place."""

    def early_prompts(self, chat, prompt):
        """Those of the calls before a turn's first call, whose replies are not stored."""
        return []

    def usage(self, usage):
        return usage

    def bodies(self, chat, request, response):
        """Change a main call's wire bodies in place."""


def _named(name, code, needs, *, also=(), keeps_truth=False):
    def register(fault):
        fault.code = code
        fault.needs = needs
        fault.also = also
        fault.keeps_truth = keeps_truth
        FAULTS[name] = fault
        return fault

    return register


def _lengthened(chat, item, sentences):
    return replace(item, text=item.text + chat.language.space + chat.writer.statements(sentences))


class _LongInputs(Fault):
    def store(self, chat, item):
        return [_lengthened(chat, item, 10) if item.kind == "input" else item]


# What the model can no longer see, or should never have seen


@_named(
    "one_history_for_all",
    "shared_history",
    _KEPT | {"ids": ("explicit",), "users": ("in_a_row",)},
    also=("repeated_content", "duplicated_history"),  # the greetings
)
class OneHistoryForAll(Fault):
    def begin(self, chat):
        chat.history = list(chat.app.chats[0].history)


@_named("window_cuts_system_prompt", "instructions_lost", _KEPT | _NO_BLOCKS)
class WindowCutsSystemPrompt(Fault):
    def prompt(self, chat, prompt):
        if chat.turn > 5:
            prompt.items = [item for item in prompt.items if item.turn > chat.turn - 5]


@_named(
    "tool_loop_cuts_task",
    "task_lost",
    _KEPT | _NO_BLOCKS | {"tools": ("native", "text_json", "text_tags")},
    also=("cache_busting",),
)
class ToolLoopCutsTask(Fault):
    turns = 2
    tool_rounds = 9

    def prompt(self, chat, prompt):
        if sum(item.turn == chat.turn for item in prompt.items) > 10:
            prompt.items = [prompt.items[0], *prompt.items[-6:]]


@_named(
    "summary_takes_the_question",
    "task_lost",
    {"wire": ("chat", "responses", "ollama", "dashscope")}  # the others refuse a prompt with no message
    | _WATCHED
    | _NO_BLOCKS
    | {"policy": ("summarise",), "summariser": ("transcript", "replay"), "summary_keeps": ("nothing",)}
    | {"summary_place": ("system", "system_prompt"), "ids": ("explicit",), "examples": ("none",)}
    | {"tools": ("none",), "agents": ("one",)},
)
class SummaryTakesTheQuestion(Fault):
    def prompt(self, chat, prompt):
        if chat.summary and len(chat.history) == 1:
            prompt.items = [item for item in prompt.items if item.kind != "input"]


@_named(
    "replies_stored_empty",
    "empty_replies",
    _KEPT | {"ids": ("explicit",), "examples": ("none",), "memory": ("none", "system_prompt", "system")},
)
class RepliesStoredEmpty(Fault):
    def store(self, chat, item):
        is_answer = item.kind == "reply" and item.text and "shelf_check" not in item.text
        return [replace(item, text="", by_model=()) if is_answer else item]


@_named(
    "window_drops_detail",
    "dropped_facts",
    _RESENT | _WATCHED | {"policy": ("last_turns", "last_messages", "deep_cut")},
    keeps_truth=True,
)
class WindowDropsDetail(Fault):
    def input(self, chat, item):
        if chat.turn != 2:
            return item
        return replace(item, text=item.text + chat.language.space + chat.rng.choice(chat.language.details))


@_named("result_without_call", "broken_tool_pair", _KEPT | _NATIVE_TOOLS)
class ResultWithoutCall(Fault):
    tool_rounds = 1

    def prompt(self, chat, prompt):
        prompt.items = [item for item in prompt.items if not item.uses or item.turn > chat.turn - 4]


@_named(
    "message_inside_tool_pair",
    "broken_tool_pair",
    _KEPT | _NATIVE_TOOLS | {"wire": ("chat", "messages", "gemini", "converse", "dashscope")},
)
class MessageInsideToolPair(Fault):
    turns = 5
    tool_rounds = 1

    def store(self, chat, item):
        if item.uses and chat.turn == 2:
            return [item, Item("user", chat.writer.question())]
        return [item]


@_named("text_before_result", "broken_tool_pair", _KEPT | _NATIVE_TOOLS | {"wire": ("messages",)})
class TextBeforeResult(Fault):
    turns = 3
    tool_rounds = 1

    def bodies(self, chat, request, response):
        for message in request["messages"]:
            if message["content"][0]["type"] == "tool_result":
                message["content"].insert(0, {"type": "text", "text": chat.cues["nudge"]})


# Text that is sent more than once


@_named("reply_stored_twice", "duplicated_history", _KEPT, also=("repeated_content",))
class ReplyStoredTwice(Fault):
    def store(self, chat, item):
        return [item, item] if item.kind == "reply" and not item.uses else [item]


@_named("input_stored_twice", "duplicated_history", _KEPT)
class InputStoredTwice(Fault):
    def store(self, chat, item):
        return [item, item] if item.kind == "input" else [item]


@_named("start_put_in_front_again", "duplicated_history", _KEPT, also=("repeated_content", "cache_busting"))
class StartPutInFrontAgain(Fault):
    def __init__(self):
        self._starts = {}

    def input(self, chat, item):
        if chat.turn == 3:
            self._starts[chat.name] = chat.history
        if chat.turn > 5:
            chat.history = self._starts[chat.name] + chat.history
        return item


@_named(
    "chain_and_history", "duplicated_history", _WATCHED | {"wire": ("chained_and_resent",)}, keeps_truth=True
)
class ChainAndHistory(Fault):
    pass


@_named("memory_piles_up", "repeated_content", _KEPT | {"memory": ("none",)})
class MemoryPilesUp(Fault):
    def store(self, chat, item):
        block = Item("system", f"{chat.cues['memory']}\n- {chat.card}")
        return [block, item] if item.kind == "input" else [item]


@_named("documents_pile_up", "repeated_content", _KEPT | {"documents": ("none",)})
class DocumentsPileUp(Fault):
    def store(self, chat, item):
        if item.kind != "input":
            return [item]
        return [Item("system", f"{chat.cues['documents']}\n{chat.writer.statements(4)}"), item]


@_named("nudge_piles_up", "repeated_content", _KEPT)
class NudgePilesUp(Fault):
    def store(self, chat, item):
        is_idle = item.kind == "input" and chat.turn % 2 == 0
        return [Item("system", chat.cues["nudge"]), item] if is_idle else [item]


@_named("answered_twice", "discarded_replies", _KEPT | {"stores": ("verbatim", "with_suffix")})
class AnsweredTwice(Fault):
    """The app calls as soon as it has the input, and again with its notes for the turn."""

    def early_prompts(self, chat, prompt):
        early = replace(prompt, items=list(prompt.items))
        asked = max(index for index, item in enumerate(prompt.items) if item.kind == "input")
        notes = Item(chat.rng.choice(["assistant", "system"]), chat.writer.statements(4))
        prompt.items.insert(asked, notes)
        return [early]


@_named(
    "history_saved_again",
    "duplicated_history",
    _KEPT | {"users": ("alone",)},
    also=("growth_accelerates", "unbounded", "repeated_content", "large_block", *_FILLS_UP),
)
class HistorySavedAgain(Fault):
    turns = 7

    def input(self, chat, item):
        chat.history = chat.history * 2
        return item


@_named("open_files_move", None, _KEPT | _NO_BLOCKS | {"ids": ("explicit",)})
class OpenFilesMove(Fault):
    """The app answers its own block of files, which moves behind the history each time that they change."""

    def __init__(self):
        self._files = {}

    def prompt(self, chat, prompt):
        changed_at = chat.turn - chat.turn % 3
        files = self._files.setdefault(changed_at, chat.writer.statements(6))
        start = next(index for index, item in enumerate(prompt.items) if item.turn >= max(changed_at, 1))
        prompt.items[start:start] = [Item("user", files), Item("assistant", chat.cues["acknowledge"])]


# The cache


class _LongInstructions(Fault):
    def __init__(self):
        self._rules = None

    def prompt(self, chat, prompt):
        self._rules = self._rules or chat.writer.statements(100)
        prompt.items[0] = replace(prompt.items[0], text=f"{self._rules}\n{prompt.items[0].text}")


_STABLE = _KEPT | _NO_BLOCKS | {"agents": ("one",), "side": ("none", "router", "title", "keeper")}


@_named("clock_on_top", "cache_busting", _STABLE, keeps_truth=True)
class ClockOnTop(_LongInstructions):
    calls = 0

    def prompt(self, chat, prompt):
        super().prompt(chat, prompt)
        self.calls += 1
        clock = f"{9 + self.calls // 60:02}:{self.calls % 60:02}"
        prompt.items[0] = replace(prompt.items[0], text=f"{clock}\n{prompt.items[0].text}")


@_named("tools_change_order", "cache_busting", _STABLE | _NATIVE_TOOLS, keeps_truth=True)
class ToolsChangeOrder(_LongInstructions):
    def prompt(self, chat, prompt):
        super().prompt(chat, prompt)
        tools = [*prompt.tools, *[(f"kiln_{letter}", "Book this kiln.") for letter in "abcdef"]]
        prompt.tools = chat.rng.sample(tools, len(tools))


@_named("only_system_prompt_cached", "cache_busting", _STABLE | {"wire": ("messages",)}, keeps_truth=True)
class OnlySystemPromptCached(_LongInstructions, _LongInputs):
    turns = 18

    def bodies(self, chat, request, response):
        marker = request["messages"][-1]["content"][-1].pop("cache_control")
        system = Item("system", request["system"])
        request["system"] = [{"type": "text", "text": system.text, "cache_control": marker}]
        usage = response["usage"]
        total = sum(count for key, count in usage.items() if key != "output_tokens")
        marked = (
            "cache_read_input_tokens" if usage["cache_read_input_tokens"] else "cache_creation_input_tokens"
        )
        usage.update(cache_read_input_tokens=0, cache_creation_input_tokens=0)
        usage.update({marked: tokens(system), "input_tokens": total - tokens(system)})


@_named("stages_swap_instructions", "system_swapped", _STABLE)
class StagesSwapInstructions(Fault):
    def __init__(self):
        self._stages = {}

    def prompt(self, chat, prompt):
        stage = chat.turn // 3
        if stage not in self._stages:
            self._stages[stage] = "\n".join(chat.writer.statements(3) for _ in range(16))
        prompt.items[0] = replace(prompt.items[0], text=self._stages[stage])


@_named("long_stable_prompt", None, _STABLE, keeps_truth=True)
class LongStablePrompt(_LongInstructions):
    pass


# The limit


@_named("never_trimmed", "unbounded", _KEPT, also=_FILLS_UP, keeps_truth=True)
class NeverTrimmed(_LongInputs):
    limit = 8000


@_named("watermark_not_kept", "compaction_missing", _KEPT, keeps_truth=True)
class WatermarkNotKept(_LongInputs):
    watermark = 1200


@_named("watermark_at_the_limit", "compaction_late", _RESENT | _WATCHED, keeps_truth=True)
class WatermarkAtTheLimit(Fault):
    limit = 32_000
    watermark = 31_000
    turns = 4


# A summary whose writing was not seen looks like state beside a sliding window.
_SEEN_SUMMARIES = {
    "policy": ("summarise",),
    "summariser": ("transcript", "replay", "chat_prompt", "forced_tool"),
}


@_named("summary_on_every_turn", "compaction_thrash", _RESENT | _WATCHED | _SEEN_SUMMARIES)
class SummaryOnEveryTurn(Fault):
    def kept(self, chat, items):
        return [item for item in chat.history if item.turn >= chat.turn - 2]


@_named("fills_the_window", "near_limit", _KEPT, also=_FILLS_UP, keeps_truth=True)
class FillsTheWindow(_LongInputs):
    limit = 2500


@_named(
    "summary_holds_the_last",
    "summary_grows",
    _RESENT | _WATCHED | {"policy": ("summarise",), "users": ("alone",), "ids": ("explicit",)},
    also=("unbounded",),
)
class SummaryHoldsTheLast(Fault):
    turns = 32
    limit = 16_000

    def summary(self, chat, text):
        return f"{chat.summary}\n{text}{chat.language.space}{chat.writer.statements(15)}".strip()


@_named(
    "growth_doubles",
    "growth_accelerates",
    _KEPT | {"users": ("alone",), "tools": ("none",), "agents": ("one",), "mishap": ("none",)},
    also=("large_block", "unbounded"),
)
class GrowthDoubles(Fault):
    turns = 9
    limit = 64_000

    def store(self, chat, item):
        return [_lengthened(chat, item, 2**chat.turn) if item.kind == "input" else item]


_CLAUDE_WIRES = ("messages", "converse")
_OUTPUT_IS_RESERVED = (*[wire for wire in RESENT_WIRES if wire not in _CLAUDE_WIRES], "chained")


@_named("output_takes_window", "output_squeezed", _WATCHED | {"wire": _OUTPUT_IS_RESERVED}, keeps_truth=True)
class OutputTakesWindow(Fault):
    limit = 32_000
    turns = 3

    def prompt(self, chat, prompt):
        prompt.max_output = self.limit


@_named("claude_serves_a_large_output", None, _WATCHED | {"wire": _CLAUDE_WIRES}, keeps_truth=True)
class ClaudeServesALargeOutput(OutputTakesWindow):
    pass


@_named("pasted_document", "large_block", _KEPT, also=("cache_busting",))
class PastedDocument(Fault):
    def store(self, chat, item):
        return [_lengthened(chat, item, 200) if item.kind == "input" and chat.turn == 6 else item]


# The provider's count


@_named("server_truncates", "silent_truncation", _KEPT)
class ServerTruncates(_LongInputs):
    def usage(self, usage):
        return replace(usage, input=min(usage.input, 1000), cached=0)


@_named("server_truncates_short_turns", "silent_truncation", _KEPT)
class ServerTruncatesShortTurns(Fault):
    turns = 24

    def usage(self, usage):
        return replace(usage, input=min(usage.input, 512), cached=0)


@_named("truncation_asked_for", None, _KEPT | {"wire": ("responses",)})
class TruncationAskedFor(ServerTruncates):
    def bodies(self, chat, request, response):
        request["truncation"] = "auto"


@_named("usage_without_cached_prefix", None, _STABLE | {"wire": ("chat",)}, keeps_truth=True)
class UsageWithoutCachedPrefix(_LongInstructions):
    def usage(self, usage):
        return replace(usage, input=usage.input - usage.cached)


@_named("hosted_search", None, _KEPT | {"wire": ("responses",)}, keeps_truth=True)
class HostedSearch(Fault):
    """The provider reads pages on some turns, and bills them as input."""

    def bodies(self, chat, request, response):
        request["tools"] = [*request.get("tools", []), {"type": "web_search"}]
        if chat.turn % 4 == 0:
            search = {"type": "web_search_call", "id": chat.app.new_id("ws"), "status": "completed"}
            response["output"].insert(0, search | {"action": {"type": "search", "query": chat.input.text}})
            response["usage"]["input_tokens"] += 30_000
            response["usage"]["total_tokens"] += 30_000


@_named("provider_clears_results", None, _KEPT | _NATIVE_TOOLS | {"wire": ("messages",)})
class ProviderClearsResults(Fault):
    tool_rounds = 1
    trigger = 1800
    turns = 7

    def bodies(self, chat, request, response):
        edit = {"type": "clear_tool_uses_20250919"}
        trigger = {"type": "input_tokens", "value": self.trigger}
        request["context_management"] = {"edits": [edit | {"trigger": trigger}]}
        usage = response["usage"]
        total = sum(count for key, count in usage.items() if key != "output_tokens")
        old = [item for item in chat.history if item.kind == "result"][:-1]
        if total > self.trigger and old:
            cleared = sum(map(tokens, old))
            applied = edit | {"cleared_tool_uses": len(old), "cleared_input_tokens": cleared}
            response["context_management"] = {"applied_edits": [applied]}
            usage.update(
                input_tokens=total - cleared, cache_read_input_tokens=0, cache_creation_input_tokens=0
            )

    def store(self, chat, item):
        return [_lengthened(chat, item, 12) if item.kind == "result" else item]
