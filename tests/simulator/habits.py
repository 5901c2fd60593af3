"""Apps that write messages of their own, or summarise in ways that look like a turn.

Each habit is a kind of chat: `App(seed, habit=Heartbeats)`.
"""

import json
from dataclasses import replace

from simulator.calls import Item, Prompt
from simulator.chat import Chat

_TEXTS = {
    " ": {
        "heartbeat": "The bell rang at 10:{:02}, so take your next step.",
        "carry_on": "Pick up where you left off.",
        "sheets": "These are the glaze sheets, as they stand now.",
    },
    "": {
        "heartbeat": "铃在10:{:02}响了，接着走下一步吧。",
        "carry_on": "从刚才停下的地方接着做。",
        "sheets": "这是釉料单子眼下的样子。",
    },
}


def _text(chat, name):
    return _TEXTS[chat.language.space][name]


class SendsTheHistoryTwice(Chat):
    """A framework adds the stored turns to those that the app has passed in."""

    def send(self, agent, prompt, reply):
        earlier = [item for item in self.history if item.turn < self.turn]
        prompt.items[1:1] = earlier
        return super().send(agent, prompt, reply)


class MovesItsFiles(Chat):
    """It answers a block itself. The pair changes, and moves behind the history."""

    def send(self, agent, prompt, reply):
        version = self.turn // 4
        sheets = Item(
            "user", _text(self, "sheets") + "".join(f"\ncone_{n} = {n + version}" for n in range(20))
        )
        at = 1 + sum(item.turn < 4 * version for item in self.history)
        prompt.items[at:at] = [sheets, Item("assistant", self.cues["acknowledge"])]
        return super().send(agent, prompt, reply)


class Speculates(Chat):
    """It calls as soon as it has the words, throws that reply away, and calls again with notes."""

    def _main_call(self, written, stored, first_of_turn):
        if not first_of_turn:
            yield from super()._main_call(written, stored, first_of_turn)
            return
        system = Item("system", self.instructions)
        yield self.send(self.agent, Prompt([system, *self.history], self.tools), self._write_reply()[0])
        notes = Item("assistant", self.writer.statements(4))
        yield self.send(
            self.agent, Prompt([system, *self.history[:-1], notes, self.input], self.tools), written
        )
        self._store(stored)


class Heartbeats(Chat):
    def _use_tool(self, first_of_turn):
        yield from super()._use_tool(first_of_turn)
        self._store(Item("user", _text(self, "heartbeat").format(len(self.history)), turn=self.turn))


class AnswersDataWithData(Chat):
    def call_as_text(self, query):
        return "PEEK " + json.dumps({"spot": query}, ensure_ascii=False)

    def result_as_text(self, found):
        return json.dumps({"seen": found}, ensure_ascii=False)

    def _use_tool(self, first_of_turn):
        query = self.writer.question()
        use = Item("assistant", self.call_as_text(query), "reply", self.turn, by_model=(query,))
        yield from self._main_call(use, use, first_of_turn)
        self._store(Item("user", self.result_as_text(self.writer.statements(3)), "result", self.turn))


class AnswersCodeWithALabel(AnswersDataWithData):
    def call_as_text(self, query):
        return f"{self.cues['acknowledge']}\n```lua\npeek('{query}')\n```"

    def result_as_text(self, found):
        return f"{self.cues['result']}\n{found}"


class SummarisesUnderItsOwnPrompt(Chat):
    """Every fourth turn it asks for a summary, which then stands for all but the new question."""

    def request(self, items):
        """The summariser's prompt, for a history that ends with the new question."""
        return Prompt([Item("system", self.instructions), *items[:-1], self.ask()], self.tools)

    def ask(self, role="user"):
        return Item(role, self.cues["boil_down"])

    def is_due(self, first_of_turn):
        return first_of_turn and self.turn % 4 == 0

    def after_summary(self):
        return [self.input]

    def _main_call(self, written, stored, first_of_turn):
        if self.is_due(first_of_turn):
            text = self.writer.statements(3)
            prompt = self.request(self.history)
            summary = Item("assistant", text, "summary", by_model=(text,))
            yield self.send(
                "summariser", prompt, self.tool_call("hand_over", [text]) if prompt.forced_tool else summary
            )
            self.history = [replace(summary, role="user"), *self.after_summary()]
            self._compactions += 1
            self._just_compacted = True
        yield from super()._main_call(written, stored, first_of_turn)


class SummarisesWithThePendingQuestion(SummarisesUnderItsOwnPrompt):
    def request(self, items):
        return Prompt([Item("system", self.instructions), *items, self.ask()], self.tools)


class SummarisesWithAForcedTool(SummarisesUnderItsOwnPrompt):
    def request(self, items):
        tools = [("hand_over", "Leave a slip for a colleague.")]
        return Prompt([Item("system", self.instructions), *items, self.ask()], tools, forced_tool="hand_over")


class SummarisesWithNoSystemPrompt(SummarisesUnderItsOwnPrompt):
    def request(self, items):
        return Prompt([*items, self.ask()])


class SummarisesOnASystemMessage(SummarisesUnderItsOwnPrompt):
    def request(self, items):
        return Prompt([Item("system", self.instructions), *items[:-1], self.ask("system")], self.tools)


class SummarisesATranscript(SummarisesUnderItsOwnPrompt):
    def request(self, items):
        lines = "\n".join(item.text for item in items[:-1] if item.text)
        return Prompt([Item("system", self.instructions), Item("user", lines)], self.tools)


class AsksAgainInAToolLoop(SummarisesWithThePendingQuestion):
    def is_due(self, first_of_turn):
        return not first_of_turn and len(self.history) > 10


class CarriesOnInAToolLoop(AsksAgainInAToolLoop):
    def after_summary(self):
        return [Item("user", _text(self, "carry_on"), turn=self.turn)]
