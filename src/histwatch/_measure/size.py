"""Measure a call's input: the provider's total where there is one, and our split of it."""

from msgspec.structs import replace

from histwatch._follow.compare import ComparedCall
from histwatch._measure.blocks import tool_use
from histwatch._measure.parts import calibrated, counted_parts, reconciled, reconciled_in_history
from histwatch._measure.usage import Meaning, meaning_of_usage
from histwatch._prompt.message import DIALOGUE, REPLY
from histwatch._record import Parts, TokenSource
from histwatch._state.calibration import Calibration
from histwatch._state.curve import Size
from histwatch._state.profile import Profiles
from histwatch._state.snapshot import count_runs
from histwatch._values import keep

# How far a reported total can be above our count when the provider holds no history yet.
_MAX_ERROR_SHARE = 1.2
_MAX_ERROR_TOKENS = 20

_RECENT_MESSAGES = 32
_MAX_CALIBRATIONS = 1_000
_EXACT = Calibration()


def calibrate(profiles: Profiles, call: ComparedCall) -> Calibration:
    """The model's calibration, after it has learnt what it can from this call."""
    counter = call.prompt.counter
    if counter.exact:
        return _EXACT
    request = call.prompt.request
    key = f"{request.model} {request.server} {counter.has_vocabulary}"
    calibration = profiles.calibrations.get(key) or Calibration()
    keep(profiles.calibrations, key, calibration, _MAX_CALIBRATIONS)

    before = call.before
    reported = call.reply.input_tokens
    if before is None or not before.size.comparable or not reported or call.reply.input_is_sum:
        return calibration
    earlier = before.snapshot.counts
    now = call.snapshot.counts
    only_appended = call.diff.whole is None and call.system is before.system
    is_whole = not (call.reply.shortened or before.size.shortened)
    if only_appended and is_whole and now.uncountable == earlier.uncountable:
        calibration.learn(
            counted=now.tokens - earlier.tokens,
            blocks=now.tool_blocks - earlier.tool_blocks,
            reported=reported - before.size.total,
        )
    return calibration


def measure(call: ComparedCall, calibration: Calibration) -> Size:
    prompt = call.prompt
    counter = prompt.counter
    current, documents = _newest_tokens(call)
    schema_size = counter.schema_size(prompt.request, bool(prompt.system), call.tools.digest)
    schemas = schema_size.tokens
    counted = counted_parts(call, current, schemas)
    expected = (
        counted if counter.exact else calibrated(counted, call.snapshot.counts.tool_blocks, calibration)
    )
    expected_total = expected.total
    sent = expected_total - expected.tool_schemas

    meaning = meaning_of_usage(call, sent, expected.tool_schemas, calibration.ratio)
    reported = call.reply.input_tokens if meaning == "prompt" else _reported_size(call, meaning)

    server = 0
    if call.provider_holds_history:
        server = _tokens_on_server(call, reported, expected_total, schema_size.is_guess)
        expected_total += server
        counted = replace(counted, history=counted.history + server)
        expected = replace(expected, history=expected.history + server)

    source: TokenSource
    if reported:
        source = "reported"
        unexplained = reported - expected_total
    else:
        source = _own_source(call, meaning, bool(schemas) and schema_size.is_guess)
        unexplained = _unexplained_again(call, source)
    total = expected_total + unexplained
    other_passes = None
    if meaning == "all passes":
        all_passes = call.reply.input_tokens or 0
        total = min(total, all_passes)
        other_passes = all_passes - total
    if prompt.request.history in ("opaque", "unknown"):
        parts = Parts(other=total)
    elif total == expected_total and not schemas:
        parts = expected
    else:
        parts = _parts_of(total, call, expected, schemas)

    truncated = meaning == "truncated prompt"
    return Size(
        total=total,
        source=source,
        parts=parts,
        counted=counted,
        comparable=source == "reported"
        and not truncated
        and not (schemas and schema_size.is_guess and _did_hidden_work(call)),
        passing=schemas + documents + call.system.prompt.counts.retrieval,
        ratio=calibration.ratio,
        tools=tool_use(call, schemas and calibration.scaled(schemas), calibration.ratio),
        system_messages=len(prompt.system),
        other_passes=other_passes,
        sent=sent,
        truncated=truncated,
        shortened=call.reply.shortened,
        unexplained=unexplained,
        server=server and min(server, parts.history),
        output=_output_tokens(call),
        reasoning=_reasoning_tokens(call),
    )


def _parts_of(total: int, call: ComparedCall, expected: Parts, schemas: int) -> Parts:
    """Unchanged tools keep their size, except while calibration may still correct it."""
    uncountable = _has_uncountable(call)
    earlier = call.before.size if call.before and not call.counter_changed else None
    same_schemas = earlier and earlier.comparable and earlier.counted.tool_schemas == schemas
    if earlier and same_schemas and (uncountable or (schemas and call.prompt.counter.exact)):
        with_known_schemas = replace(expected, tool_schemas=earlier.parts.tool_schemas)
        if parts := reconciled_in_history(with_known_schemas, total):
            return parts
    return reconciled(expected, total, uncountable)


def _reported_size(call: ComparedCall, meaning: Meaning) -> int | None:
    """The size by a count that is not simply that of the prompt, if that count gives it."""
    reply = call.reply
    if meaning == "without cached tokens":
        return (reply.input_tokens or 0) + (reply.cached_tokens or 0)
    return reply.input_tokens if meaning == "truncated prompt" else None


def _newest_tokens(call: ComparedCall) -> tuple[int, int]:
    """What the user has said since the last reply, and the documents that came with it."""
    diff = call.diff
    messages = diff.whole or diff.added
    if not diff.holds_reply and len(messages) < call.snapshot.length and not count_runs(REPLY, messages):
        messages = call.snapshot.last(_RECENT_MESSAGES)  # a retry, or more input before any reply
    said = 0
    documents = 0
    for message in reversed(messages):
        if message.kind == REPLY:
            break
        documents += message.counts.retrieval
        if message.kind in DIALOGUE:
            said += message.counts.said
    if call.quoted.count and not diff.related:  # the app writes the history into this one message
        said = min(said, call.prompt.counter.text(call.quoted.text_after))
    return said, documents


def _has_uncountable(call: ComparedCall) -> bool:
    return bool(call.system.prompt.counts.uncountable or call.snapshot.counts.uncountable)


def _tokens_on_server(call: ComparedCall, reported: int | None, sent: int, guessed_schemas: bool) -> int:
    """The history that the provider holds: what it reports beyond what was sent."""
    if call.before is None and _opens_conversation(call, reported, sent, guessed_schemas):
        return 0
    if reported:
        return max(reported - sent, 0)
    if call.before is None:
        return 0
    last = call.before.size
    return last.counted.history + last.counted.current + last.output


def _opens_conversation(call: ComparedCall, reported: int | None, sent: int, guessed_schemas: bool) -> bool:
    """Whether the provider held nothing yet, in a conversation that we see for the first time."""
    request = call.prompt.request
    if request.previous_response_id:
        return False
    # In these two cases our count is too rough to show any hidden history.
    if request.history != "chained" or call.snapshot.counts.uncountable:
        return True
    if request.tools and guessed_schemas:
        return True
    return (reported or 0) <= _MAX_ERROR_SHARE * sent + _MAX_ERROR_TOKENS


def _own_source(call: ComparedCall, meaning: Meaning, guessed_schemas: bool) -> TokenSource:
    """Where the provider's count does not give the size."""
    counter = call.prompt.counter
    if meaning != "absent" or call.prompt.request.has_unsent_prefix:
        return "estimated"
    if not counter.exact or call.provider_holds_history or _has_uncountable(call):
        return "estimated"
    return "estimated" if guessed_schemas else "counted"


def _unexplained_again(call: ComparedCall, source: TokenSource) -> int:
    """What the provider added last time, such as its own text about tools, it has added again."""
    if source == "counted" or call.before is None or call.diff.removed:
        return 0
    return max(call.before.size.unexplained, 0)


def _did_hidden_work(call: ComparedCall) -> bool:
    """With a hosted tool, the usage includes what the tool found, and the next prompt will not."""
    return any(m.opaque and m.role == "assistant" for m in call.reply.messages)


def _output_tokens(call: ComparedCall) -> int:
    """Without the reasoning."""
    reply = call.reply
    tokens = reply.output_tokens or 0
    if not tokens and call.provider_holds_history:
        tokens = sum(map(call.prompt.counter.message, reply.messages))
    return max(tokens - (reply.reasoning_tokens or 0), 0)


def _reasoning_tokens(call: ComparedCall) -> int:
    tokens = call.reply.reasoning_tokens or 0
    if call.before and call.provider_holds_history:
        tokens += call.before.size.reasoning
    return tokens
