"""One history serves several conversations, so the model shows one person what another said."""

from histwatch._findings._kind import Evidence, FindingKind, Values
from histwatch._measure.blocks import number_of
from histwatch._measure.main_call import MainCall


class SharedHistory(FindingKind[None]):
    """Raised when a conversation's prompt goes on from the newest turn of a conversation with another id,
    in the same process.

    A copy of one person's chat under a new id looks the same: give it the same id.
    """

    code = "shared_history"
    title = "One conversation has another's turns"
    templates = {
        "stored reply": (
            "The request goes on from a reply in another conversation, which has {tokens:,} tokens."
        ),
        "turns": (
            "The prompt has {turns:,} turn(s) ({tokens:,} tokens) of another conversation, "
            "up to message {position}. One person's words may reach another."
        ),
    }
    fix = (
        "Keep a history for each conversation. Look for a global list, a default argument, or an agent or "
        "memory object that all users share."
    )
    urgency = 10
    shown_by = "an event"
    looks_at = ("shared turns",)

    def check(self, call: MainCall, memory: None, found: list[Evidence]) -> None:
        shared = call.shared
        if shared is None:
            return
        if shared.position is None:
            found.append(Evidence("stored reply", {"tokens": shared.tokens}))
            return
        number = number_of(call.prompt, shared.position)
        values: Values = {"turns": shared.turns, "tokens": shared.tokens, "position": number}
        found.append(Evidence("turns", values, position=number, wasted_tokens=shared.tokens))


KIND = SharedHistory()
