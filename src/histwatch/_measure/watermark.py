"""Learn the size at which a caller cuts its history, so that its new chats are not called unbounded.

This is no declared watermark: it is in no record, and it raises no finding when it is passed.
"""

from histwatch._hashing import text_hash
from histwatch._state.curve import Cut
from histwatch._state.profile import Profile

_CONVERSATIONS = 2  # one cut may be a user who cleared the chat
_OUTGROWN_TIMES = 1.5


def learn(caller: Profile, conversation_id: str, cut: Cut | None, total: int) -> None:
    if cut:
        caller.largest_cut = max(caller.largest_cut, cut.tokens_before)
        if (
            len(caller.cut_in) < _CONVERSATIONS
            and (cut_in := text_hash(conversation_id)) not in caller.cut_in
        ):
            caller.cut_in += (cut_in,)
    elif caller.cut_in and total >= _OUTGROWN_TIMES * caller.largest_cut:
        caller.cut_in = ()  # A release may have lost its trimming.


def will_cut(caller: Profile) -> bool:
    return len(caller.cut_in) >= _CONVERSATIONS
