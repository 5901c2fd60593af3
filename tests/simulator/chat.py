"""One conversation of a made-up app."""

import json
from dataclasses import replace

from simulator import policies, side_calls
from simulator.blocks import lay_out
from simulator.calls import Call, Item, Prompt, ToolUse, Truth
from simulator.wire import WRITERS

_MAIN_AGENTS = ("host", "kiln")
# An app with a handoff calls both agents from one line.
_LINES = {
    "host": 40,
    "kiln": 40,
    "stock": 55,
    "router": 62,
    "title": 70,
    "keeper": 81,
    "suggestions": 90,
    "summariser": 104,
}
_TOOLS = [("shelf_check", "See what stands on a shelf."), ("ask_stock", "Send a colleague to the storeroom.")]


class Chat:
    def __init__(self, app, user, name, card):
        self.app = app
        self.choices = app.choices
        self.fault = app.fault
        self.rng = app.rng
        self.writer = app.writer
        self.language = app.writer.language
        self.cues = self.language.cues
        self.user = user
        self.name = name
        self.card = card  # what the app remembers of the user
        self.agent = "host"
        self.tools = _TOOLS if self.choices.tools in ("native", "parallel") else []
        self.history = []
        self.summary = ""
        self.state = ""
        self.documents = ""
        self.input = None
        self.turn = 0
        self.turns = self.fault.turns or self.rng.randint(11, 14)
        self._worker = 0
        self._compactions = 0
        self._just_compacted = False
        self._previous_id = None
        self._held = 0  # how many items of the history the provider holds

    @property
    def instructions(self):
        if self.choices.tools.startswith("text"):
            return f"{self.cues[self.agent]}\n{self.cues['text_tools']}"
        return self.cues[self.agent]

    def calls(self):
        if self.choices.opening == "bot_first" and not self.choices.wire.startswith("chained"):
            self.history.append(Item("assistant", self.language.greeting, turn=1))
        self.fault.begin(self)
        while self.turn < self.turns:
            self.turn += 1
            yield from self._take_turn()

    def _take_turn(self):
        self._worker = self._pick_worker()
        if self.choices.agents == "handoff" and self.turn in (4, 9):
            self.agent = "kiln" if self.agent == "host" else "host"
        yield from self._compact()
        self.input = self.fault.input(self, self._write_input())
        state = {"step": self.turn // 2, "piece": self.language.things[self.turn % 7]}
        self.state = json.dumps(state, ensure_ascii=False)
        if self.choices.documents != "none":
            self.documents = "\n".join(self.writer.statements(2) for _ in range(self.rng.randint(1, 3)))
        if self.choices.side == "router":
            yield from side_calls.router(self)
        start = (list(self.history), self._previous_id, self._held)
        yield from self._answer()
        # With no earlier turn in the prompt, a second try could not be told from a new chat.
        if self.choices.mishap in ("edit", "regenerate") and self.turn % 4 == 3 and start[0]:
            self.history, self._previous_id, self._held = start
            if self.choices.mishap == "edit":
                self.input = self._question()
            yield from self._answer()
        if self.choices.side == "title" and self.turn == 2:
            yield from side_calls.title(self)
        if self.choices.side == "keeper":
            yield from side_calls.keeper(self)
        if self.choices.side == "suggestions":
            yield from side_calls.suggestions(self)

    def _pick_worker(self):
        if self.choices.workers == "three":
            return self.rng.randrange(3)
        if self.choices.workers == "restarted" and self.turn == 8:
            self.app.restarts = 1
        return 0

    def _compact(self):
        kept = self.fault.kept(self, policies.POLICIES[self.choices.policy](self))
        if kept == self.history:
            return
        if self.choices.policy in ("summarise", "to_memory"):
            dropped = self.history[: len(self.history) - len(kept)]
            self.summary = yield from side_calls.summariser(self, dropped)
        self.history = kept
        self._compactions += 1
        self._just_compacted = True

    def _write_input(self):
        if self.turn == 1 and self.choices.opening.startswith("same"):
            return Item("user", self.language.hello, "input", self.turn)
        if self.turn > 2 and self.rng.random() < 0.15:
            return Item("user", self.rng.choice(self.language.short_inputs), "input", self.turn)
        return self._question()

    def _question(self):
        text = self.writer.question()
        return Item("user", text, "input", self.turn, by_person=(text,))

    def _answer(self):
        """The main calls of one turn."""
        self._store(self.input)
        rounds = 0
        if self.choices.tools != "none" and self.input.by_person:
            rounds = self.fault.tool_rounds or self.rng.choice([0, 0, 0, 1, 1, 2])
        for done in range(rounds):
            yield from self._use_tool(first_of_turn=done == 0)
        written, stored = self._write_reply()
        yield from self._main_call(written, stored, first_of_turn=rounds == 0)

    def _use_tool(self, first_of_turn):
        style = self.choices.tools
        delegates = self.choices.agents == "sub_agent" and first_of_turn
        name = "ask_stock" if delegates else "shelf_check"
        queries = [self.writer.question() for _ in range(2 if style == "parallel" else 1)]
        use = replace(self.tool_call(name, queries), turn=self.turn)
        if style.startswith("text"):
            text = json.dumps({"name": name, "arguments": {"query": queries[0]}}, ensure_ascii=False)
            use = replace(use, uses=(), text=f"<reach>\n{text}\n</reach>" if style == "text_tags" else text)
        yield from self._main_call(use, use, first_of_turn)
        for index, query in enumerate(queries):
            if delegates and index == 0:
                found = yield from side_calls.sub_agent(self, query)
            else:
                found = self.writer.statements(self.rng.randint(2, 5))
            if use.uses:
                self._store(Item("tool", found, "result", self.turn, answers=use.uses[index].id))
            elif style == "text_tags":
                self._store(Item("user", f"<fetched>\n{found}\n</fetched>", "result", self.turn))
            else:
                self._store(Item("user", f"{self.cues['result']}\n{found}", "result", self.turn))

    def tool_call(self, name, queries):
        uses = [
            ToolUse(self.app.new_id("call"), name, json.dumps({"query": query}, ensure_ascii=False))
            for query in queries
        ]
        return Item("assistant", "", "reply", uses=tuple(uses), by_model=tuple(queries))

    def _write_reply(self):
        """What the model wrote, and what the app stores of it."""
        if self.turn == 1 and self.choices.opening == "same_greeting":
            reply = Item("assistant", self.language.greeting, "reply", self.turn)
        elif self.input.text == self.language.short_inputs[-1]:
            reply = Item("assistant", self.language.short_reply, "reply", self.turn)
        else:
            alike = self.choices.replies == "open_alike"
            opener = self.language.long_opener if alike else self.rng.choice(self.language.openers)
            own = self.writer.statements(self.rng.choice([1, 2, 2, 3, 4]))
            reply = Item("assistant", opener + own, "reply", self.turn, by_model=(own,))
        written = kept = reply.text
        if self.choices.mishap == "interrupt" and self.turn % 3 == 0 and reply.by_model:
            kept = kept[: len(kept) - len(reply.by_model[0]) // 2]
            if len(reply.by_model[0]) < 60:  # what is left is too short to tell one reply from another
                reply = replace(reply, by_model=())
        stores = self.choices.stores
        if stores == "one_field":
            written = json.dumps({"mood": "calm", "say": written}, ensure_ascii=False)
        elif stores == "without_thoughts":
            written = f"<mull>{self.cues['acknowledge']}</mull>\n{written}"
        elif stores == "with_suffix":
            kept += self.cues["suffix"]
        elif stores == "with_prefix":
            kept = self.cues["prefix"] + kept
        return replace(reply, text=written), replace(reply, text=kept)

    def _main_call(self, written, stored, first_of_turn):
        sent = self.history[self._held :] if self.choices.wire == "chained" else self.history
        prompt = Prompt(
            lay_out(self, sent, first_of_turn),
            self.tools,
            wants_json=self.choices.stores == "one_field",
            previous_id=self._previous_id,
            stored=self.choices.wire.startswith("chained"),
        )
        self.fault.prompt(self, prompt)
        for early in self.fault.early_prompts(self, prompt) if first_of_turn else ():
            yield self.send(self.agent, early, self._write_reply()[0])
        if self.choices.mishap == "retry" and self.rng.random() < 0.15:
            yield self.send(self.agent, prompt, None)
        call = self.send(self.agent, prompt, written)
        self._store(stored)
        self._previous_id = call.reply_id
        self._held = len(self.history)
        yield call

    def _store(self, item):
        self.history = [*self.history, *self.fault.store(self, item)]

    def send(self, agent, prompt, reply):
        """Make one call. With no reply, it fails."""
        writer = WRITERS[self.choices.wire]
        is_main = agent in _MAIN_AGENTS
        id = self.app.new_id("resp")
        request = writer.request(prompt)
        if reply is None:
            response = writer.failure()
        else:
            usage = self.app.provider.answer(prompt, reply, id)
            response = writer.response(id, reply, self.fault.usage(usage) if is_main else usage)
            if is_main:
                self.fault.bodies(self, request, response)
        truth = Truth(
            user=self.user,
            conversation=self.name,
            agent=agent,
            turn=self.turn,
            kind="main" if is_main else "side",
            compaction=is_main and self._just_compacted,
            compactions=self._compactions,
            shape=policies.shape(self.choices.policy, self.turn, self._compactions) if is_main else None,
        )
        if is_main:
            self._just_compacted = False
        return Call(
            wire=writer.name,
            request=request,
            response=response,
            conversation_id=self.name if self.choices.ids == "explicit" else None,
            worker=self._worker + self.app.restarts,
            site=("studio/desk.py", _LINES[agent]),
            truth=truth,
            prompt=prompt,
            reply=reply,
            reply_id=id if prompt.stored and reply else None,
        )
