"""What changed in a prompt's messages since the snapshot of the last call."""

from collections.abc import Sequence
from itertools import takewhile

from msgspec import Struct
from msgspec.structs import replace

from histwatch._follow.alignment import Alignment, align
from histwatch._follow.resent_reply import reply_and_input
from histwatch._follow.retries import is_retry, may_be_asked_again
from histwatch._follow.summaries import mark_summaries, mark_summary_in_input
from histwatch._model import Reply
from histwatch._prompt.message import CONTEXT, DIALOGUE, REPLY, RESULT, USER
from histwatch._prompt.prompt import Prompt
from histwatch._prompt.reply import NO_REPLY, ReplySnapshot, as_stored
from histwatch._state.conversation import LastCall, SideReply
from histwatch._state.snapshot import (
    EMPTY,
    Messages,
    MessageSnapshot,
    Snapshot,
    count_runs,
    dialogue_of,
    snapshot_message,
)

_BLOCK_DISTANCE = 4  # a block that moves is among a prompt's last messages
_MIN_SHORTENED_TOKENS = 16  # less may be a label or a time


class Diff(Struct):
    added: Messages  # the end of the new prompt, from the place where it goes on
    whole: Messages | None = None  # all of the new prompt's messages; None if it only appends
    related: bool = True  # the two prompts share some dialogue
    holds_reply: bool = False  # the reply to the last call has come back

    is_retry: bool = False
    rewound: bool = False  # it goes on from before the last prompt's end, as after an edit
    turns_undone: int = 0
    rewrote_end: bool = False  # the last prompt ended with something that was not stored as it was sent
    ends_with_note: bool = False  # this prompt ends with such a message, which is no turn

    removed: int = 0  # messages of dialogue
    removed_share: float = 0.0
    removed_only_tool_work: bool = False  # a finished turn's tool calls left, and every turn is still there
    tool_work_was_old: bool = False  # and they are not simply those of the turn that has just ended
    masked_tokens: int = 0  # taken out of tool results and old messages that are still there
    restored: bool = False  # dialogue that had left is back
    new_summary: bool = False

    uncached_tokens: int = 0  # sent before, and now after an edit


def diff_from(
    last: LastCall, prompt: Prompt, side_replies: Sequence[SideReply], summary_in_system_prompt: bool
) -> tuple[Snapshot, Diff]:
    """The prompt's own snapshot, and how the prompt differs from the last call and its reply."""
    earlier = last.snapshot
    if not earlier.length:
        snapshot, diff = first_diff(prompt, side_replies)
        diff.holds_reply = _holds(last.reply, diff.added, prompt)
        diff.is_retry = not prompt.items
        return snapshot, diff
    same_counter = earlier.counter == prompt.counter.name  # or every message must be counted again
    if same_counter and len(prompt.items) > earlier.length and earlier.is_start_of(prompt):
        added = _snapshot_from(earlier.length, prompt)
        return earlier.extended(added, prompt), Diff(added, holds_reply=_holds(last.reply, added, prompt))
    if same_counter and is_retry(last, prompt):
        return earlier, Diff((), is_retry=True)

    old = earlier.messages()
    new = _snapshot_all(prompt, reusable=old if same_counter else ())
    if side_replies:
        sent_before = {message.fingerprint for message in old}
        mark_summaries(new, prompt, sent_before, side_replies, is_mid_turn=last.reply.calls_tools)
        if _lost_every_reply(old, new):
            mark_summary_in_input(new[-1], prompt, side_replies)
    if notes := _notes_before_the_same_question(old, new):
        _mark_as_documents(notes)
        reply = NO_REPLY  # it was thrown away, though an earlier reply may have the same words
    else:
        reply = as_stored(last.reply, prompt.dialogue_newest_first())
    diff = _compare(old, reply, new, may_be_asked_again(last), summary_in_system_prompt)
    return EMPTY.extended(new, prompt), diff


def after_a_reply(last: LastCall, prompt: Prompt, usage: Reply) -> tuple[Snapshot, Diff]:
    """For a prompt that is the last one, its reply and one new message."""
    added = reply_and_input(last, prompt, usage)
    return last.snapshot.extended(added, prompt), Diff(added, holds_reply=True)


def after_a_slide(last: LastCall, prompt: Prompt, usage: Reply) -> tuple[Snapshot, Diff] | None:
    """For a prompt that ends with the last reply and one new message. None unless a window has slid.

    `_compare` gives the same answer, and takes four times as long.
    """
    removed = last.snapshot.slid_by(prompt)
    if not removed:
        return None
    kept = last.snapshot.without_oldest(removed)
    removed_tokens = last.snapshot.counts.tokens - kept.counts.tokens
    reply, question = added = reply_and_input(last, prompt, usage, removed_tokens)
    if question.kind != USER or reply.counts.summary or question.counts.summary:
        return None
    diff = Diff(
        added,
        whole=[*kept.messages(), *added],
        holds_reply=True,
        removed=removed,
        removed_share=removed / (last.snapshot.length + 1),
        tool_work_was_old=True,
        uncached_tokens=kept.counts.tokens,
    )
    return kept.extended(added, prompt), diff


def first_diff(prompt: Prompt, side_replies: Sequence[SideReply]) -> tuple[Snapshot, Diff]:
    messages = _snapshot_from(0, prompt)
    if side_replies:
        mark_summaries(messages, prompt, (), side_replies)
    return EMPTY.extended(messages, prompt), Diff(messages)


def whole_prompt(earlier: Snapshot, prompt: Prompt) -> tuple[Snapshot, Diff]:
    """For a prompt that stands by itself. `earlier` only saves counting the same messages again."""
    if earlier.counter != prompt.counter.name or not earlier.is_start_of(prompt):
        earlier = EMPTY
    added = _snapshot_from(earlier.length, prompt)
    snapshot = earlier.extended(added, prompt)
    return snapshot, Diff(added, whole=snapshot.messages() if earlier.length else added)


def _snapshot_from(start: int, prompt: Prompt) -> list[MessageSnapshot]:
    return [snapshot_message(prompt, position) for position in range(start, len(prompt.items))]


def _holds(reply: ReplySnapshot, added: Messages, prompt: Prompt) -> bool:
    keys = [message.key for message in added]
    if not reply.keys or reply.keys[-1] in keys:
        return bool(reply.keys)
    return as_stored(reply, prompt.dialogue_newest_first()).keys[-1] in keys


def _snapshot_all(prompt: Prompt, reusable: Messages) -> list[MessageSnapshot]:
    # A tool result that is written as text takes its key from the message before it.
    known = {m.fingerprint: m for m in reusable if m.kind != RESULT or m.counts.tool_blocks}
    return [
        known.get(prompt.fingerprint(position)) or snapshot_message(prompt, position)
        for position in range(len(prompt.items))
    ]


def _lost_every_reply(old: Messages, new: Messages) -> bool:
    """The app has sent replies until now, and this prompt has none before its new input."""
    if count_runs(REPLY, new) or not count_runs(REPLY, old) or not new:
        return False
    return new[-1].kind == USER and all(message.fingerprint != new[-1].fingerprint for message in old)


def _notes_before_the_same_question(old: Messages, new: Messages) -> Messages:
    """What the app has put in, if it sends the last prompt again with more before its question."""
    notes = new[len(old) - 1 : -1]
    if not notes or old[-1].kind != USER or any(note.kind in (USER, RESULT) for note in notes):
        return ()
    others = (*new[: len(old) - 1], new[-1])
    return notes if [m.fingerprint for m in old] == [m.fingerprint for m in others] else ()


def _mark_as_documents(notes: Messages) -> None:
    """No call wrote the assistant messages among them."""
    for note in notes:
        if note.kind == REPLY:
            note.kind = CONTEXT
            note.counts = replace(note.counts, retrieval=note.counts.retrieval + note.counts.said, inferred=1)


def _compare(
    old: Messages, reply: ReplySnapshot, new: Messages, same_turn: bool, summary_in_system_prompt: bool
) -> Diff:
    sent_before = {message.fingerprint for message in old}
    new_summary = any(m.counts.summary and m.fingerprint not in sent_before for m in new)
    old_dialogue = dialogue_of(old)
    new_dialogue = dialogue_of(new)

    alignment = align(old_dialogue, reply, [message.key for message in new_dialogue], same_turn)
    stored = alignment.old if alignment else old_dialogue
    old_length = len(stored) + len(reply.keys)
    if alignment is None or _is_stock_phrase(alignment, new_summary):
        return Diff(new, new, related=False, removed=old_length, removed_share=1.0, new_summary=new_summary)

    # The reply to the last call is new in this prompt, so it counts as added and not as kept.
    reply_length = max(alignment.old_end - len(stored), 0)
    kept = new_dialogue[: max(alignment.new_end - reply_length, 0)]
    added = _after_dialogue(new, len(kept))
    continued = stored[: alignment.old_end]
    lost = _history_length(continued) - _history_length(kept)
    if lost > 0 and count_runs(REPLY, added) > 1:
        lost = _history_length(_without_moved_pairs(continued, kept, added)) - _history_length(kept)
    removed = max(alignment.old_end - alignment.new_end, lost) if lost > 0 else 0
    if removed and _starts_with_unknown_message(kept, stored):  # it is a summary with no heading
        new_summary = True
        removed += 1
        kept = kept[1:]

    gone = stored[alignment.old_end :]
    if (new_summary or summary_in_system_prompt) and count_runs(USER, gone) > 1:
        # This is no edit: a summary stands for all but the first messages.
        removed = len(gone) + len(reply.keys)
        return Diff(added, new, removed=removed, removed_share=removed / old_length, new_summary=new_summary)

    unstored = old_dialogue[len(stored) :]
    in_tool_loop = bool(stored) and stored[-1].kind == RESULT  # there, an unstored note was not a turn
    turns_before = count_runs(USER, stored if in_tool_loop else old_dialogue)
    return Diff(
        added,
        new,
        holds_reply=reply_length > 0,
        rewound=alignment.old_end < len(stored),
        turns_undone=turns_before
        - count_runs(USER, continued)
        + _goes_on_inside_a_turn(continued, kept, added),
        rewrote_end=bool(unstored) or _question_was_rewritten(stored, kept),
        ends_with_note=_ends_with_note(old_dialogue, unstored, new_dialogue),
        removed=removed,
        removed_share=removed / old_length,
        removed_only_tool_work=removed > 0 and not new_summary and _keeps_every_turn(continued, kept, added),
        masked_tokens=_masked_tokens(continued, kept),
        tool_work_was_old=removed > 0 and _removed_old_tool_work(continued, kept),
        restored=lost < -1,
        new_summary=new_summary,
        uncached_tokens=_uncached_tokens(old, new[: len(new) - len(added)], sent_before),
    )


def _without_moved_pairs(old: Messages, kept: Messages, added: Messages) -> Messages:
    """A block that the app answers itself can move behind the history, and change as it does."""
    moved = {message.key for message in added if message.kind == REPLY} - {message.key for message in kept}
    staying: list[MessageSnapshot] = []
    for message in old:
        if message.key not in moved:
            staying.append(message)
        elif staying and staying[-1].kind == USER:
            staying.pop()
    return staying


def _goes_on_inside_a_turn(continued: Messages, kept: Messages, added: Messages) -> bool:
    """The question was edited, and a block in the user's role before it stayed the same."""
    following = dialogue_of(added)
    if not (continued and kept and following):
        return False
    return continued[-1].kind == kept[-1].kind == following[0].kind == USER


def _removed_old_tool_work(old: Messages, kept: Messages) -> bool:
    last_turn = takewhile(lambda message: message.kind != USER, reversed(old))
    return all(m.kind != RESULT for m in last_turn) or any(m.kind == RESULT for m in kept)


def _masked_tokens(old: Messages, kept: Messages) -> int:
    if len(old) != len(kept):
        sizes = {message.key: message for message in old if message.kind == RESULT}
        old = [sizes.get(message.key, message) for message in kept]
    pairs = zip(old, kept, strict=True)
    results = [was.counts.tool_result - now.counts.tool_result for was, now in pairs if now.kind == RESULT]
    return sum([max(tokens, 0) for tokens in results]) + _shortened_tokens(old, kept)


def _shortened_tokens(old: Messages, kept: Messages) -> int:
    """Taken out of the questions and replies of finished turns. A block beside them may simply change."""
    kinds = [message.kind for message in old]
    newest_turn = max([at for at, kind in enumerate(kinds) if kind == USER], default=0)
    tokens = 0
    for at, (was, now) in enumerate(zip(old[:newest_turn], kept, strict=False)):
        if was is now:
            continue
        freed = was.counts.said - now.counts.said
        if was.kind != now.kind or freed < max(_MIN_SHORTENED_TOKENS, was.counts.said / 4):
            continue
        is_question = was.kind == USER and kinds[at + 1] == REPLY and (at > 0 or was.key == now.key)
        is_answer = was.kind == REPLY and at > 0 and kinds[at - 1] != REPLY
        lost_only_reasoning = was.key == now.key and was.counts.uncountable
        if is_question or (is_answer and not lost_only_reasoning):
            tokens += freed
    return tokens


def _history_length(dialogue: Messages) -> int:
    """The user messages of a turn count as one, because apps put blocks among them that move or leave."""
    length = 0
    previous = None
    for message in dialogue:
        length += not (message.kind == previous == USER)
        previous = message.kind
    return length


def _is_stock_phrase(alignment: Alignment, new_summary: bool) -> bool:
    """One old message alone shows an edit only if the prompt starts with it. Else it is like "Understood"."""
    if alignment.length > 1 or alignment.old_end >= len(alignment.old):
        return False
    return new_summary or alignment.new_end > 1


def _after_dialogue(messages: Messages, number: int) -> Messages:
    """The messages that follow the first `number` messages of dialogue."""
    if number == 0:
        return messages
    positions = [position for position, message in enumerate(messages) if message.kind in DIALOGUE]
    return messages[positions[number - 1] + 1 :]


def _starts_with_unknown_message(kept: Messages, old: Messages) -> bool:
    return bool(kept) and all(message.key != kept[0].key for message in old)


def _question_was_rewritten(old: Messages, kept: Messages) -> bool:
    """Apps wrap the newest question in documents for one turn, and then store it bare."""
    if not old or not kept:
        return False
    return old[-1].kind == USER and kept[-1].fingerprint != old[-1].fingerprint


def _ends_with_note(old: Messages, unstored: Messages, new: Messages) -> bool:
    """A user message follows a tool result, in an app that has just sent one and did not leave it there."""
    if [message.kind for message in new[-2:]] != [RESULT, USER]:
        return False
    if unstored and unstored[-1].kind == USER:
        return True
    key = new[-1].key
    has_moved = any(m.key == key for m in old[-_BLOCK_DISTANCE:])
    return has_moved and all(m.key != key for m in new[:-1])


def _keeps_every_turn(old: Messages, kept: Messages, added: Messages) -> bool:
    """A new turn began, and every earlier question is still there."""
    if count_runs(USER, added) == 0:
        return False
    if old and old[0].kind != USER and (not kept or kept[0].key != old[0].key):
        return False  # a window has moved on, inside its oldest turn
    return count_runs(USER, old) == count_runs(USER, kept)


def _uncached_tokens(old: Messages, resent: Messages, sent_before: set[int]) -> int:
    unchanged = 0
    for before, now in zip(old, resent, strict=False):
        if before.fingerprint != now.fingerprint:
            break
        unchanged += 1
    return sum([m.counts.tokens for m in resent[unchanged:] if m.fingerprint in sent_before])
