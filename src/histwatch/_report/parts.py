"""What a prompt was made of, as far as the source tells."""

from msgspec.structs import replace

from histwatch._record import CallRecord, Parts


def prompt_parts(call: CallRecord) -> Parts:
    """Without the provider's further passes, as for a hosted search, which are in the part `other`."""
    passes = call.input_tokens - call.prompt_size
    return replace(call.parts, other=max(call.parts.other - passes, 0)) if passes else call.parts


def has_parts(call: CallRecord) -> bool:
    """A log without text gives only the total, which is then all in the part `other`."""
    return call.parts.other < call.input_tokens
