"""Learn the lead-ins that a caller puts beside the user's question, and what stands under each.

A block that is new on each turn is documents. One that is rewritten is state, and one that stays is memory.
One that a side call wrote is a summary.
People paste text under a label too, so a lead-in counts only if it comes turn after turn.
"""

from array import array
from collections import Counter
from collections.abc import Sequence

from msgspec.structs import replace

from histwatch._follow.compare import ComparedCall
from histwatch._follow.summaries import written_prose
from histwatch._hashing import text_hash
from histwatch._prompt.blocks import (
    NO_LEAD_IN,
    Block,
    Line,
    blocks_in,
    lines_of,
    may_have_blocks,
    may_hold_question,
    unmarked_text,
    with_blocks,
)
from histwatch._prompt.claims import LeadIn
from histwatch._prompt.message import REPLY, RESULT, SYSTEM, USER, count, english_length
from histwatch._prompt.phrases import last_phrase
from histwatch._prompt.pieces import ends_of, joined, pieces_of
from histwatch._prompt.repeated_block import is_heading
from histwatch._prompt.wording import LITERAL, is_a_question
from histwatch._state.conversation import Conversation, LastBlock, SideReply
from histwatch._state.profile import Input, Samples, Template
from histwatch._state.snapshot import EMPTY

_KEPT_INPUTS = 8
_KEPT_LINES = 64  # of one input, half from each end
_MAX_LEAD_INS = 32
_MAX_BLOCKS = 8
_NEWEST_MESSAGES = 4
_ITEM_OPENINGS = ("- ", "* ", "{", "}", '"')

_MIN_TIMES = 4  # a line must come this often if it does not look like a lead-in, or is in one conversation
_MIN_INPUT_TOKENS = 10  # an app need not search for "yes"
_MIN_SHARED_CHARS = 60  # of a line that two users do not write by chance
_MIN_DOCUMENT_CHARS = 100
_MAX_STATE_CHARS = 600
_MIN_STAYS = 2  # a follow-up question often finds the same documents


def learn(call: ComparedCall, conversation: Conversation, template: Template, samples: Samples) -> None:
    """Learn from a main call's new input. If that shows more blocks, count the call's messages again."""
    added = call.diff.added
    position = len(call.prompt.items)
    inputs = []
    for message in reversed(added[-_NEWEST_MESSAGES:]):
        position -= 1
        if message.kind == REPLY or message.kind == RESULT:
            break
        if may_have_blocks(call.prompt.message(position).text):
            inputs.append(position)

    counted_with = template.lead_ins
    if inputs:
        if not call.quoted.count and not (call.before and call.before.reply.calls_tools):
            _learn_from(inputs, call, conversation, template, samples)
    elif samples.inputs and added and added[-1].kind == USER and added[-1].counts.tokens >= _MIN_INPUT_TOKENS:
        samples.plain_inputs = min(samples.plain_inputs + 1, _KEPT_INPUTS)
        conversation.last_blocks = ()
    if NO_LEAD_IN in counted_with and samples.plain_inputs == _KEPT_INPUTS:  # people had pasted one text
        _set(template, NO_LEAD_IN, LeadIn("wrapper"))
    if template.lead_ins and conversation.counted_with != template.revision:
        conversation.counted_with = template.revision
        if call.before or template.lead_ins is not counted_with:
            _count_again(call, template)


def _learn_from(
    positions: list[int], call: ComparedCall, conversation: Conversation, template: Template, samples: Samples
) -> None:
    prompt = call.prompt
    texts = {each: unmarked_text(prompt.at(each)) for each in positions if not prompt.at(each).result_chars}
    lines = {position: lines_of(text) for position, text in texts.items()}
    all_lines = [line for each in lines.values() for line in each]
    if len(all_lines) > _KEPT_LINES:
        del all_lines[_KEPT_LINES // 2 : -_KEPT_LINES // 2]
    if not all_lines:
        return
    shapes = {shape for line in all_lines for shape in (line.shape, line.label)}
    newest = Input(text_hash(conversation.id), array("q", shapes))
    samples.inputs = (*samples.inputs, newest)[-_KEPT_INPUTS:]
    samples.plain_inputs = max(samples.plain_inputs - 1, 0)

    repeated = _repeated(all_lines, samples.inputs)
    _forget_chance_lines([line for line in all_lines if line.label not in repeated], template, samples)
    likely = repeated | {line.label for line in all_lines if is_heading(line.text)} | set(template.lead_ins)
    earlier = {block.lead_in: block for block in conversation.last_blocks}
    blocks = []
    for position, text in texts.items():
        has_question = may_hold_question(prompt, position)
        found = blocks_in(text, lines[position], likely, has_question)
        if has_question and not _leaves_new_words(found, lines[position], samples):
            continue
        for block in found:
            body = text[block.body : block.end].strip()
            last = earlier.get(block.lead_in)
            blocks.append(_remembered(block, body, last))
            if block.lead_in != NO_LEAD_IN and _is_a_summary(body, conversation.side.replies):
                _set(template, block.lead_in, LeadIn("summary", is_settled=True))
                continue
            # A line that was not sampled cannot be compared with other inputs.
            under = [line for line in lines[position] if line.shape in shapes and _is_under(line, block)]
            if block.lead_in == NO_LEAD_IN:
                is_the_apps = _has_shared_document(under, samples) or _stores_questions_bare(call)
            elif _is_in_many_chats(block.lead_in, samples):
                is_the_apps = block.lead_in in repeated
            else:
                is_the_apps = (
                    block.lead_in in repeated and blocks[-1].turns >= _MIN_TIMES and "```" not in body
                )
            if not is_the_apps:
                continue
            if kind := _kind_of(body, blocks[-1], last, under, samples):
                _note(template, block.lead_in, kind, repeated)
            elif not prompt.has_reply() and _is_for_single_questions(block, text, samples):
                _note(template, block.lead_in, LeadIn("retrieval"), repeated)
    conversation.last_blocks = tuple(blocks[:_MAX_BLOCKS])


def _is_under(line: Line, block: Block) -> bool:
    """A block may start on the line of its lead-in."""
    return block.body < line.start + len(line.text) and line.start < block.end


def _is_a_summary(body: str, written: Sequence[SideReply]) -> bool:
    """Most of it is prose that a side call wrote."""
    return bool(written) and 2 * len(joined(written_prose(pieces_of(body), written))) > len(body)


def _repeated(lines: Sequence[Line], inputs: Sequence[Input]) -> set[int]:
    """The lines, and the labels that open lines, that the app puts into its inputs."""
    repeated = set()
    copies = Counter(line.label for line in lines)
    known = [(each.conversation, set(each.lines)) for each in inputs]
    for line in lines:
        holders = [conversation for conversation, shapes in known if line.label in shapes]
        is_a_field = copies[line.label] > 1  # as in each of the documents
        if len(holders) == 1 or is_a_field or line.text.startswith(_ITEM_OPENINGS):
            continue
        in_many_chats = len(set(holders)) > 1
        if is_heading(line.text):
            is_repeated = 2 * len(holders) > len(inputs) and (in_many_chats or len(holders) >= _MIN_TIMES)
        else:
            is_repeated = in_many_chats and len(holders) == len(inputs) >= _MIN_TIMES
        if is_repeated:
            repeated.add(line.label)
    return repeated


def _forget_chance_lines(lines: Sequence[Line], template: Template, samples: Samples) -> None:
    """A document that the first searches all found looks like the template, until a search does not."""
    documents = {shape for shape, lead_in in template.lead_ins.items() if lead_in.kind == "retrieval"}
    for line in lines:
        if template.lead_ins.get(line.label) != LeadIn("wrapper") or is_heading(line.text):
            continue
        searches = (each.lines for each in samples.inputs if not documents.isdisjoint(each.lines))
        if any(line.label not in found for found in searches):
            template.lead_ins = dict(template.lead_ins)  # the prompt was counted with the old one
            del template.lead_ins[line.label]
            template.revision += 1


def _leaves_new_words(blocks: Sequence[Block], lines: Sequence[Line], samples: Samples) -> bool:
    """If all the rest is the app's template, then the blocks hold the question."""
    rest = [line for line in lines if not any(block.start <= line.start < block.end for block in blocks)]
    others = samples.inputs[:-1]
    return not others or any(line.shape not in each.lines for line in rest for each in others)


def _is_in_many_chats(shape: int, samples: Samples) -> bool:
    return len({each.conversation for each in samples.inputs if shape in each.lines}) > 1


def _is_in_another_chat(line: Line, samples: Samples) -> bool:
    own = samples.inputs[-1].conversation
    return any(each.conversation != own and line.shape in each.lines for each in samples.inputs)


def _has_shared_document(lines: Sequence[Line], samples: Samples) -> bool:
    """Another user was given one of these lines too, and not every user is."""
    if 2 * samples.plain_inputs > len(samples.inputs):
        return False
    long_lines = (line for line in lines if english_length(line.text) >= _MIN_SHARED_CHARS)
    shared = (line for line in long_lines if _is_in_another_chat(line, samples))
    return any(line.shape not in each.lines for line in shared for each in samples.inputs)


def _stores_questions_bare(call: ComparedCall) -> bool:
    """The last question has come back without the text that stood before it, so no person wrote that."""
    position = len(call.prompt.items) - len(call.diff.added) - 1
    if not (call.before and call.diff.rewrote_end and call.diff.holds_reply) or position < 0:
        return False
    stored = call.prompt.message(position).text
    question = call.before.question
    return bool(question) and not may_have_blocks(stored) and last_phrase(stored) == question


def _is_for_single_questions(block: Block, text: str, samples: Samples) -> bool:
    """An app that answers single questions never shows a second turn."""
    chats = {each.conversation for each in samples.inputs if block.lead_in in each.lines}
    if len(chats) < _KEPT_INPUTS or block.end - block.body < _MIN_DOCUMENT_CHARS:
        return False
    return is_a_question(text[: block.start] + text[block.end :])


def _remembered(block: Block, body: str, last: LastBlock | None) -> LastBlock:
    key = text_hash(body)
    stays = last.stays + 1 if last and last.key == key else 0
    return LastBlock(block.lead_in, key, len(body), ends_of(body), stays, last.turns + 1 if last else 1)


def _kind_of(
    body: str, now: LastBlock, last: LastBlock | None, lines: Sequence[Line], samples: Samples
) -> LeadIn | None:
    """What a block is, by how it differs from the one of the turn before. None if that shows nothing."""
    if last is None:
        return None
    if now.stays:
        is_for_all = all(_is_in_another_chat(line, samples) for line in lines)
        is_memory = now.stays >= _MIN_STAYS and not is_for_all and now.lead_in != NO_LEAD_IN
        return LeadIn("memory") if is_memory else None
    if text_hash(body[: last.length]) == last.key:
        return None  # It grows, as a transcript or a list of facts does.
    is_rewritten = "\n" not in body and not set(now.ends).isdisjoint(last.ends)
    if len(body) <= _MAX_STATE_CHARS and (is_rewritten or LITERAL.match(body)):
        return None if now.lead_in == NO_LEAD_IN else LeadIn("state", is_settled=True)
    if all(line.shape in each.lines for line in lines for each in samples.inputs):
        return None  # Every input has these lines. A lead-in that was learnt since has moved the block's end.
    return LeadIn("retrieval", is_settled=True) if english_length(body) >= _MIN_DOCUMENT_CHARS else None


def _note(template: Template, lead_in: int, found: LeadIn, repeated: set[int]) -> None:
    """The other repeated lines are kept too, because they end a block."""
    known = template.lead_ins.get(lead_in)
    if known and known.kind != "wrapper":
        is_larger = (known.kind, found.kind) == ("state", "retrieval")  # the first documents were short
        if (known.is_settled and not is_larger) or (found.kind == "retrieval" and not found.is_settled):
            found = known
    _set(template, lead_in, found)
    for other in repeated.difference(template.lead_ins):
        _set(template, other, LeadIn("wrapper"))


def _set(template: Template, lead_in: int, value: LeadIn) -> None:
    has_room = lead_in in template.lead_ins or len(template.lead_ins) < _MAX_LEAD_INS
    if has_room and template.lead_ins.get(lead_in) != value:
        template.lead_ins = {**template.lead_ins, lead_in: value}
        template.revision += 1


def _count_again(call: ComparedCall, template: Template) -> None:
    prompt = call.prompt
    prompt.lead_ins = template.lead_ins
    messages = call.snapshot.messages()
    for position, message in enumerate(messages):
        is_open = message.kind in (USER, SYSTEM) and not (
            message.counts.summary or message.counts.tool_result
        )
        if is_open and may_have_blocks(prompt.message(position).text):
            message.counts = count(with_blocks(prompt, position), prompt.counter)
    call.snapshot = EMPTY.extended(messages, prompt)
    added = messages[len(messages) - len(call.diff.added) :]
    call.diff = replace(call.diff, added=added, whole=call.diff.whole and messages)
