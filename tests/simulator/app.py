"""A whole app: its users' conversations, in the order in which their calls are made."""

import random
from collections import defaultdict
from itertools import chain, pairwise

from simulator.chat import Chat
from simulator.choices import draw
from simulator.faults import FAULTS, Fault
from simulator.provider import MIN_CACHED, Provider, content, tokens
from simulator.texts import LANGUAGES, Writer

# The users of one lane come one after another, and the lanes run side by side.
_LANES = {
    "alone": [["ana"]],
    "interleaved": [["ana"], ["bo"], ["cy"]],
    "returning": [["ana", "ana"], ["bo"]],
    "in_a_row": [["ana", "bo"]],
}
_START_NS = 1_800_000_000 * 10**9
_CALL_NS = 2 * 10**9
_NEARLY_CACHED = 0.7 * MIN_CACHED  # the product counts with other rules, so near the threshold both are fair


class App:
    def __init__(self, seed, habit=Chat, **fixed):
        self.seed = seed
        self.habit = habit
        self.choices = draw(seed, **fixed)
        self.fault = FAULTS.get(self.choices.fault, Fault)()
        self.rng = random.Random(f"app {seed}")
        self.writer = Writer(LANGUAGES[self.choices.language], self.rng)
        self.provider = Provider()
        self.restarts = 0
        self.chats = []
        self.calls = list(self._interleave())
        for index, call in enumerate(self.calls):
            call.started_ns = _START_NS + index * _CALL_NS

    def new_id(self, prefix):
        return f"{prefix}_{self.rng.getrandbits(80):020x}"

    def fair_findings(self):
        """The codes that are true of this app. Any other is a false alarm."""
        codes = {self.fault.code, *self.fault.also} - {None}
        if self.choices.echo == "newest_twice":
            codes.add("duplicated_history")
        if self.choices.wire == "chained_and_resent":
            codes |= {"duplicated_history", "growth_accelerates", "unbounded", "large_block"}
        if self._loses_cache():
            codes.add("cache_busting")
        return codes

    def _interleave(self):
        cards = defaultdict(lambda: self.writer.statements(2))
        lanes = []
        for users in _LANES[self.choices.users]:
            for user in users:
                self.chats.append(self.habit(self, user, f"{user}-{len(self.chats) + 1}", cards[user]))
            lanes.append(chain.from_iterable(chat.calls() for chat in self.chats[-len(users) :]))
        while lanes:
            lane = self.rng.choice(lanes)
            if call := next(lane, None):
                yield call
            else:
                lanes.remove(lane)

    def _loses_cache(self):
        """Whether a conversation resends much text behind an edit, on three calls or more."""
        for chat in self.chats:
            calls = [c for c in self.calls if c.truth.conversation == chat.name and c.truth.kind == "main"]
            losses = [_resent_after_edit(before.prompt, call.prompt) for before, call in pairwise(calls)]
            if sum(lost > _NEARLY_CACHED for lost in losses) >= 3:
                return True
        return False


def _resent_after_edit(before, prompt):
    for index, (old, new) in enumerate(zip(before.items, prompt.items, strict=False)):
        if content(old) == content(new):
            continue
        if prompt.previous_id and index == 0:
            return MIN_CACHED  # new instructions stand before all that the provider holds
        sent = set(map(content, before.items))
        return sum(tokens(item) for item in prompt.items[index:] if content(item) in sent)
    return 0
