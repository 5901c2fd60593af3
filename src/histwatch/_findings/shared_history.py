"""One history serves several conversations, so the model shows one person what another said."""

from collections.abc import Iterator

from histwatch._findings._kind import Evidence, FindingKind, counted
from histwatch._follow.sharing import SharedTurns
from histwatch._measure.main_call import MainCall
from histwatch._measure.size.largest import number_of


class SharedHistory(FindingKind[None]):
    code = "shared_history"
    title = "One conversation has another's turns"
    raised_when = (
        "A conversation's prompt goes on from the newest turn of a conversation with another id, in the "
        "same process. A copy of one person's chat under a new id looks the same: give it the same id."
    )
    fix = (
        "Keep a history for each conversation. Look for a global list, a default argument, or an agent or "
        "memory object that all users share."
    )
    urgency = 10
    shown_by = "an event"

    def check(self, call: MainCall, memory: None) -> Iterator[Evidence]:
        if call.shared:
            yield _evidence(call, call.shared)


def _evidence(call: MainCall, shared: SharedTurns) -> Evidence:
    if shared.position is None:
        return Evidence(
            f"The request goes on from a reply in another conversation, which has {shared.tokens:,} tokens."
        )
    number = number_of(call.prompt, shared.position)
    return Evidence(
        f"The prompt has {counted(shared.turns, 'turn')} ({shared.tokens:,} tokens) of another "
        f"conversation, up to message {number}. One person's words may reach another.",
        position=number,
        wasted_tokens=shared.tokens,
    )


KIND = SharedHistory()
