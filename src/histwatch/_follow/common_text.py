"""Text that many users share. It is never evidence that two calls belong to one conversation.

Users say "Hi", "yes" and "thanks", and get the same answers. What follows a real question is one user's own.
"""

from collections.abc import Sequence

from histwatch._prompt.prompt import Prompt
from histwatch._state.conversation import Exchange, LastCall

_COMMON_EXCHANGES = 2  # "Hi" and "thanks"; with more short inputs than this, chats differ
_MIN_MEMORY_TOKENS = 25  # "Nothing is known about this user yet" is anybody's


def is_a_greeting(call: LastCall) -> bool:
    """The conversation so far could be anybody's."""
    return not call.question and (call.turn or 0) <= 1


def has_a_stock_reply(call: LastCall) -> bool:
    """A short input got a short answer."""
    return not call.question and call.reply.is_short


def has_the_same_memory(call: LastCall, prompt: Prompt) -> bool:
    """A message of memory is one person's, so even a stock reply beside it is theirs."""
    memory = {m.fingerprint for m in call.snapshot.messages() if m.counts.memory >= _MIN_MEMORY_TOKENS}
    return bool(memory) and not memory.isdisjoint(map(prompt.fingerprint, range(len(prompt.items))))


def own_replies(exchanges: Sequence[Exchange]) -> int:
    """How many different replies were written for real questions."""
    return len({exchange.phrases[-1] for exchange in exchanges if exchange.question})


def could_be_anybodys(exchanges: Sequence[Exchange]) -> bool:
    return len(exchanges) <= _COMMON_EXCHANGES and not own_replies(exchanges)


def are_one_chats(exchanges: Sequence[Exchange]) -> bool:
    """No other chat has all of these replies. Questions look short where a template ends each of them."""
    different = {exchange.phrases[-1] for exchange in exchanges}
    return own_replies(exchanges) > 1 or len(different) > _COMMON_EXCHANGES
