"""What is kept of a prompt's messages until the next call: hashes and counts, never text."""

import struct
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields, replace
from operator import attrgetter

from histwatch._prompt.bulk_hash import Digest
from histwatch._prompt.counts import Counts, add_up, count
from histwatch._prompt.message import DIALOGUE, REPLY
from histwatch._prompt.prompt import Prompt
from histwatch._prompt.repeated_block import block_of
from histwatch._tokens.counter import Counter


@dataclass(slots=True)
class MessageSnapshot:
    fingerprint: int  # of the wire item, so any edit changes it
    key: int  # as in ParsedMessage
    block: int  # a hash of the text that an app may paste in on every turn; 0 if there is none
    kind: int
    counts: Counts


def snapshot_message(prompt: Prompt, position: int) -> MessageSnapshot:
    parsed = prompt.at(position)
    return MessageSnapshot(
        fingerprint=prompt.fingerprint(position),
        key=parsed.key,
        block=block_of(parsed),
        kind=parsed.kind,
        counts=count(parsed, prompt.counter),
    )


def count_runs(kind: int, messages: Iterable[MessageSnapshot]) -> int:
    """The unbroken runs of one kind in the dialogue. Runs of USER are turns, and runs of REPLY are calls."""
    runs = 0
    previous = None
    for message in messages:
        if message.kind not in DIALOGUE:
            continue
        if message.kind == kind and previous != kind:
            runs += 1
        previous = message.kind
    return runs


def dialogue_of(messages: Iterable[MessageSnapshot]) -> list[MessageSnapshot]:
    return [message for message in messages if message.kind in DIALOGUE]


_ROW = struct.Struct("<qqqBi?")  # a message's hashes, kind and tokens, and whether it has details
_KEY_AND_KIND = struct.Struct("<8xq8xB")
_FINGERPRINT = struct.Struct(f"<q{_ROW.size - 8}x")

# The other fields of Counts. In plain dialogue they are all 0, and are then not stored.
_DETAILS = struct.Struct("<6iqI4B")
_DETAILS_OF = attrgetter(*(each.name for each in fields(Counts)[1:]))


def _packed(messages: Sequence[MessageSnapshot]) -> tuple[bytes, bytes]:
    """The messages' rows, and the details of those that have any."""
    rows = []
    details = []
    for message in messages:
        values = _DETAILS_OF(message.counts)
        has_details = any(values)
        hashes = (message.fingerprint, message.key, message.block)
        rows.append(_ROW.pack(*hashes, message.kind, message.counts.tokens, has_details))
        if has_details:
            details.append(_DETAILS.pack(*values))
    return b"".join(rows), b"".join(details)


@dataclass(slots=True)
class Snapshot:
    """The messages are packed into bytes. That takes little memory, and no garbage collector time."""

    rows: bytes = b""
    details: bytes = b""
    length: int = 0
    digest: Digest = field(default_factory=Digest)
    counts: Counts = field(default_factory=Counts)
    counter: Counter | None = None

    def extended(self, added: Sequence[MessageSnapshot], prompt: Prompt) -> "Snapshot":
        """The snapshot of a prompt that is this one's messages and then `added`."""
        rows, details = _packed(added)
        return Snapshot(
            rows=self.rows + rows,
            details=self.details + details,
            length=self.length + len(added),
            digest=prompt.hash.digest,
            counts=add_up([self.counts, *[message.counts for message in added]]),
            counter=prompt.counter,
        )

    def with_messages(self, messages: Sequence[MessageSnapshot]) -> "Snapshot":
        """The snapshot of the same prompt, with its messages read in another way."""
        rows, details = _packed(messages)
        return replace(self, rows=rows, details=details)

    @property
    def size_in_bytes(self) -> int:
        return len(self.rows) + len(self.details)

    def is_start_of(self, prompt: Prompt) -> bool:
        return self.length <= len(prompt.items) and prompt.hash.starts_with(self.digest)

    def messages(self) -> list[MessageSnapshot]:
        return self.last(self.length)

    def last(self, number: int) -> list[MessageSnapshot]:
        rows = self._last_rows(number)
        with_details = sum(rows[_ROW.size - 1 :: _ROW.size])  # the flag is each row's last byte
        details = _DETAILS.iter_unpack(self.details[len(self.details) - with_details * _DETAILS.size :])
        messages = []
        for fingerprint, key, block, kind, tokens, has_details in _ROW.iter_unpack(rows):
            counts = Counts(tokens, *next(details)) if has_details else Counts(tokens)
            messages.append(MessageSnapshot(fingerprint, key, block, kind, counts))
        return messages

    def last_keys(self, number: int) -> tuple[int, ...]:
        """The keys with which the dialogue ends, newest first. A reply that the app began is left out."""
        keys: list[int] = []
        last_offset = len(self.rows) - _ROW.size
        for offset in range(last_offset, -1, -_ROW.size):
            key, kind = _KEY_AND_KIND.unpack_from(self.rows, offset)
            is_prefill = kind == REPLY and offset == last_offset
            if kind in DIALOGUE and not is_prefill:
                keys.append(key)
            if len(keys) == number:
                break
        return tuple(keys)

    def fingerprints(self) -> list[int]:
        """Much quicker than `messages`."""
        return [fingerprint for (fingerprint,) in _FINGERPRINT.iter_unpack(self.rows)]

    def copies_in_last(self, number: int, block: int) -> int:
        """How often a pasted block is among the last messages."""
        return self._last_rows(number).count(block.to_bytes(8, "little", signed=True))

    def _last_rows(self, number: int) -> bytes:
        return self.rows[-number * _ROW.size :]


EMPTY = Snapshot()
