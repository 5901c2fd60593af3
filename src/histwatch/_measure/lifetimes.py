"""Tell the parts of a system prompt by how long each sentence lives. It needs no heading.

Ana, turn 1           Ana, turn 2           Ben, turn 1
You sell kites.       You sell kites.       You sell kites.      in every conversation: instructions
Ana is a vet.         Ana is a vet.         Ben is a cook.       stays within one: memory
Nothing is chosen.    A red one is chosen.  Nothing is chosen.   changes within one: state

A sentence that a model wrote in this conversation is history. Marks and headings have been cut out before.
A sentence that gives an order stays an instruction, however long it lives. Orders are known only in English
and Chinese, so in another language a new or changing order can be taken for memory or state.
"""

from array import array
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise

from msgspec.structs import replace

from histwatch._follow.compare import ComparedCall
from histwatch._follow.summaries import written_prose
from histwatch._prompt.claims import Kind
from histwatch._prompt.message import USER, english_length
from histwatch._prompt.phrases import phrases_in
from histwatch._prompt.pieces import Piece, are_instructions, ends_of, is_a_date, joined, pieces_of
from histwatch._prompt.repeated_block import is_heading
from histwatch._prompt.system_prompt import instructions_in
from histwatch._prompt.wording import LITERAL, gives_an_order
from histwatch._state.conversation import NOTHING_INFERRED, Inferred, LastCall, SideReply
from histwatch._state.profile import Samples, Template
from histwatch._state.snapshot import count_runs

_KEPT_SAMPLES = 8  # so the prompts of up to this many tenants are seen to come again
_MIN_HOLDERS = 3  # different prompts that have a sentence, before it belongs to the template
_MAX_FIXED = 4_000
_MAX_SIGNS = 32

# Novelty rises with each new prompt and falls with each repeated one, between these two.
_SAME_FOR_MANY = -2
_MAX_NOVELTY = 4

_MAX_GAP_CHARS = 40  # two people may share a short fact, such as "Tier: gold"
_MIN_DOCUMENT_CHARS = 100
_MAX_STATE_CHARS = 200  # of prose that is taken for state without being seen rewritten


def infer(call: ComparedCall, template: Template, samples: Samples, written: Sequence[SideReply]) -> None:
    """Learn from a main call's system prompt, and put what it holds into `call.system`."""
    before = call.before
    known = before.system.inferred if before else NOTHING_INFERRED
    if before is None or before.caller != call.caller.name:
        if count_runs(USER, call.diff.whole or call.diff.added) <= 1:  # later, it may hold a summary
            _take_sample(call, template, samples)
        if before is None and not (written or template.has_memory or template.signs or samples.novelty > 0):
            # Where they can, conversations share one empty value, to save memory.
            call.system.inferred = (
                Inferred(revision=template.revision) if template.revision else NOTHING_INFERRED
            )
            return
    elif call.system is before.system and known.revision == template.revision and not known.may_be_memory:
        return

    pieces = _pieces(call)
    if call.before and call.system_changed and _is_another_agent(call, call.before, pieces):
        call.system = replace(call.system, stable_lines=call.system.prompt.instruction_hashes)
    headed = _under_headings(call)
    _label_history(call, [*pieces, *headed], known, written)
    changes = _tell_changes(call, pieces, template, known)
    own = _own_text(pieces, template)
    may_be_memory = bool(own) and samples.novelty > 0 and not template.has_memory
    if may_be_memory and _has_lasted(call, known):
        template.has_memory = True
        template.revision += 1
        may_be_memory = False
    if template.has_memory:
        _label(own, "memory")
        _extend_memory(pieces, changes.added)

    tokens = _tokens_by_kind(call, pieces, headed)
    inferred = replace(
        changes,
        quoted=array("q", [piece.key for piece in (*pieces, *headed) if piece.kind == "summary"]),
        state=tokens["state"],
        memory=tokens["memory"],
        retrieval=tokens["retrieval"],
        summary=tokens["summary"],
        revision=template.revision,
        may_be_memory=may_be_memory,
    )
    if inferred != call.system.inferred:
        call.system = replace(call.system, inferred=inferred)


def _pieces(call: ComparedCall) -> list[Piece]:
    return pieces_of(instructions_in(call.prompt.system, call.prompt.splitter))


def _label(pieces: Sequence[Piece], kind: Kind | None) -> None:
    for piece in pieces:
        piece.kind = kind


def _is_another_agent(call: ComparedCall, before: LastCall, pieces: Sequence[Piece]) -> bool:
    """Its instructions are no state of the last agent's."""
    if not pieces or pieces[0].key in before.system.prompt.instruction_hashes:
        return False
    if before.caller != call.caller.name or call.system_diff.other_opening:
        return True
    return gives_an_order(pieces[0].text)


def _under_headings(call: ComparedCall) -> list[Piece]:
    """The sentences under headings. An app may put the chat's summary under "Context" too."""
    counts = call.system.prompt.counts
    pieces: list[Piece] = []
    for message in call.prompt.system if counts.state or counts.memory or counts.retrieval else ():
        for section in call.prompt.splitter.by_wording_alone(message.text):
            if section.kind in ("state", "memory", "retrieval"):
                for piece in pieces_of(message.text[section.start : section.end]):
                    piece.heading = section.kind
                    pieces.append(piece)
    return pieces


def _tokens_by_kind(call: ComparedCall, pieces: Sequence[Piece], headed: Sequence[Piece]) -> Counter[Kind]:
    """What each part gains. A heading's part loses the history that stands under it."""
    texts: defaultdict[tuple[Kind | None, Kind], list[Piece]] = defaultdict(list)
    for piece in (*pieces, *headed):
        if piece.kind:
            texts[piece.heading, piece.kind].append(piece)
    counts = call.system.prompt.counts
    left = {
        None: counts.system,
        "state": counts.state,
        "memory": counts.memory,
        "retrieval": counts.retrieval,
    }
    gains: Counter[Kind] = Counter()
    for (heading, kind), sentences in texts.items():
        tokens = min(call.prompt.counter.text(joined(sentences)), left[heading])
        left[heading] -= tokens
        gains[kind] += tokens
        if heading:
            gains[heading] -= tokens
    return gains


# Between conversations.


def _take_sample(call: ComparedCall, template: Template, samples: Samples) -> None:
    """People's prompts keep being new. A tenant's, or a second version, comes again and again."""
    digest = call.prompt.system_digest
    if digest != samples.last_digest:
        fixed = set(template.fixed)
        shapes = sorted({piece.shape for piece in _pieces(call) if not is_a_date(piece.text)})
        samples.last_digest = digest
        samples.last_had_own_text = not fixed.issuperset(shapes)
        sample = array("q", shapes)
        if sample not in samples.prompts:
            is_first = not samples.prompts and not samples.last_had_own_text
            samples.prompts = (*samples.prompts, sample)[-_KEPT_SAMPLES:]
            if not is_first:
                samples.novelty = min(samples.novelty + 1, _MAX_NOVELTY)
                _learn_fixed(template, samples, fixed)
            return
    if template.variants >= _MIN_HOLDERS and not samples.last_had_own_text:
        return  # Nothing is known of this user, which says nothing of the others.
    samples.novelty = max(samples.novelty - 1, _SAME_FOR_MANY)
    if samples.novelty == _SAME_FOR_MANY and template.has_memory:
        template.has_memory = False
        template.revision += 1


def _learn_fixed(template: Template, samples: Samples, fixed: set[int]) -> None:
    """At first the template is what all prompts share. Later it only gains sentences, as at a release."""
    *earlier, newest = map(set, samples.prompts)
    if template.variants < _MIN_HOLDERS:
        template.variants += 1
        learnt = fixed & newest
    else:
        shared = {shape for shape in newest - fixed if 1 + sum(shape in e for e in earlier) >= _MIN_HOLDERS}
        learnt = (fixed if len(fixed) < _MAX_FIXED else fixed & newest) | shared
    if learnt != fixed:
        template.fixed = array("q", sorted(learnt))
        template.revision += 1


def _own_text(pieces: Sequence[Piece], template: Template) -> list[Piece]:
    """The facts that this conversation has had from its start, and that the others do not have."""
    fixed = set(template.fixed)
    unknown = [piece for piece in pieces if not (piece.kind or piece.is_new or piece.shape in fixed)]
    own = []
    for _, line in groupby(unknown, key=lambda piece: piece.line):
        sentences = list(line)
        if not are_instructions([piece.text for piece in sentences]):
            own += [piece for piece in sentences if not (gives_an_order(piece.text) or is_a_date(piece.text))]
    return own


def _has_lasted(call: ComparedCall, known: Inferred) -> bool:
    """It has stayed for a new turn. Beside text that changes, one document may do so by chance."""
    if call.before is None or not count_runs(USER, call.diff.added) or call.diff.rewound:
        return False
    return not call.system_changed or (call.before.turn or 0) > 1


def _extend_memory(pieces: Sequence[Piece], added: Sequence[int]) -> None:
    """Facts that were added to it, and short ones among it that others share, are memory too."""
    for first, second in pairwise(pieces):
        is_added = second.kind == "state" and second.key in added
        if is_added and first.kind == "memory" and first.paragraph == second.paragraph:
            second.kind = "memory"
    places = [place for place, piece in enumerate(pieces) if piece.kind == "memory"]
    for start, end in pairwise(places):
        gap = [piece for piece in pieces[start + 1 : end] if not piece.kind]
        is_short = sum(english_length(piece.text) for piece in gap) <= _MAX_GAP_CHARS
        if is_short and pieces[start].paragraph == pieces[end].paragraph:
            _label(gap, "memory")


# Within a conversation.


def _tell_changes(call: ComparedCall, pieces: list[Piece], template: Template, known: Inferred) -> Inferred:
    """Label the state and documents. The result is what the next call needs to do so again."""
    stable = set(call.system.stable_lines)
    for piece in pieces:
        piece.is_new = piece.key not in stable
    earlier = call.before.system.prompt.instruction_hashes if call.before else ()
    changed = [piece for piece in pieces if piece.is_new and not piece.kind]
    for _, line in groupby(changed, key=lambda piece: piece.line):
        sentences = list(line)
        if not are_instructions([piece.text for piece in sentences]):
            _label(sentences, "state")

    signs = known.signs
    added = set(known.added)
    if call.before and call.system_changed:
        added.update(_inserted(pieces, earlier))
        signs = _learn_signs(call, pieces, added.union(earlier), template, known.signs)
    if template.signs:
        _label_by_signs(pieces, template, has_changed=bool(signs))
    return Inferred(
        added=array("q", [piece.key for piece in pieces if piece.key in added and piece.kind == "state"]),
        signs=signs,
    )


def _label_history(
    call: ComparedCall, pieces: Sequence[Piece], known: Inferred, written: Sequence[SideReply]
) -> None:
    """What a side call wrote, and the chat's own turns."""
    phrases = {phrase for side in written for phrase in side.reply.phrases}
    sent_before: set[int] = set()
    if before := call.before:
        phrases.update(before.reply.phrases, before.links.exchanges.rows)
        sent_before.update(before.system.prompt.line_hashes, before.system.prompt.instruction_hashes)
    # Memory may recall the chat's own turns, so only a side call's prose is history there.
    _label(written_prose([piece for piece in pieces if piece.heading == "memory"], written), "summary")
    fresh = [piece for piece in pieces if piece.key not in sent_before and piece.heading != "memory"]
    if fresh and not phrases.isdisjoint(phrases_in("\n".join([piece.text for piece in fresh]))):
        _label_quotes(fresh, phrases)
    quoted = set(known.quoted)
    _label([piece for piece in pieces if piece.key in quoted], "summary")


def _label_quotes(fresh: Sequence[Piece], written: set[int]) -> None:
    """A paragraph that is mostly quoted takes in its speakers' names and its short turns."""
    for _, group in groupby(fresh, key=lambda piece: (piece.heading, piece.paragraph)):
        paragraph = [(piece, phrases_in(piece.text)) for piece in group]
        quoted = [piece for piece, phrases in paragraph if not written.isdisjoint(phrases)]
        if not quoted:
            continue
        lines = {piece.line for piece in quoted}
        if 2 * _chars(quoted) >= _chars([piece for piece, _ in paragraph if piece.line in lines]):
            short = [piece for piece, phrases in paragraph if not phrases and not LITERAL.match(piece.text)]
            _label(quoted + short, "summary")


def _chars(pieces: Sequence[Piece]) -> int:
    return sum(english_length(piece.text) for piece in pieces)


def _inserted(pieces: Sequence[Piece], earlier: Sequence[int]) -> Iterator[int]:
    """The keys of sentences that were added without taking the place of others."""
    present = {0, *(piece.key for piece in pieces)}
    followers = dict(pairwise([0, *earlier, 0]))
    last_kept = 0
    for piece in pieces:
        if piece.key in followers:
            last_kept = piece.key
        elif followers[last_kept] in present:
            yield piece.key


# A sign shows state or documents from a conversation's first call on, before they have changed. It is the
# label above them, or the words with which a sentence of state begins or ends.


def _learn_signs(
    call: ComparedCall, pieces: Sequence[Piece], kept: set[int], template: Template, last: Sequence[int]
) -> tuple[int, ...]:
    """Keep the signs that this change shares with the last one, and return all the signs of this one.

    `kept` has the sentences that are no change: those sent before, and those that were only added.
    """
    signs: dict[int, Kind] = {}
    for label, block in _labelled_changes(pieces):
        if any(piece.key not in kept for piece in block):
            signs[label.shape] = "retrieval" if _are_documents(block, last) else "state"
            is_long = signs[label.shape] == "retrieval" and _chars(block) > _MAX_STATE_CHARS
            if is_long and template.signs.get(label.shape) == "state":  # the first documents were short
                _keep_signs(template, {label.shape: "retrieval"})
            if not call.diff.removed:  # or it may be a summary that we did not see written
                _label(block, signs[label.shape])
    for piece in pieces:
        if piece.kind == "state" and piece.key not in kept:
            signs.update(dict.fromkeys(ends_of(piece.text), "state"))

    repeated = [sign for sign in signs if sign in last and sign not in template.signs]
    if repeated and len(template.signs) < _MAX_SIGNS:
        lasting = {end for piece in pieces if not piece.is_new for end in ends_of(piece.text)}
        if learnt := {sign: signs[sign] for sign in repeated if sign not in lasting}:
            _keep_signs(template, learnt)
    return tuple(signs)[:_MAX_SIGNS] or tuple(last)


def _keep_signs(template: Template, signs: dict[int, Kind]) -> None:
    template.signs = {**template.signs, **signs}
    template.revision += 1


def _are_documents(block: Sequence[Piece], last_signs: Sequence[int]) -> bool:
    """They are long prose, and not the last sentences with other values in them."""
    if _chars(block) < (_MIN_DOCUMENT_CHARS if last_signs else _MAX_STATE_CHARS) or LITERAL.match(
        block[0].text
    ):
        return False
    return not all(any(end in last_signs for end in ends_of(piece.text)) for piece in block)


def _labelled_changes(pieces: Sequence[Piece]) -> Iterator[tuple[Piece, list[Piece]]]:
    runs = [list(run) for _, run in groupby(pieces, key=lambda piece: piece.kind == "state")]
    for above, block in pairwise(runs):
        if block[0].kind == "state" and not above[-1].is_new and is_heading(above[-1].text):
            yield above[-1], block


def _label_by_signs(pieces: Sequence[Piece], template: Template, has_changed: bool) -> None:
    """Until the state has changed, it may be the same in every conversation, as the instructions are."""
    fixed = set(template.fixed)
    label = None
    for previous, piece in zip([None, *pieces], pieces, strict=False):
        if previous and previous.shape in template.signs:
            label = previous
        elif label and not piece.is_new and piece.shape in fixed:
            label = None
        if label and template.signs[label.shape] == "state" and piece.paragraph != label.paragraph:
            label = None
        if piece.kind == "summary":
            continue
        if label:
            piece.kind = template.signs[label.shape]
        elif not piece.kind and not (has_changed and piece.shape in fixed):
            piece.kind = None if template.signs.keys().isdisjoint(ends_of(piece.text)) else "state"
