"""What is kept of a prompt's messages until the next call: hashes and counts, never text."""

import struct
from collections.abc import Iterable, Sequence

from msgspec import field
from msgspec.structs import astuple, replace

from histwatch._prompt.blocks import with_blocks
from histwatch._prompt.message import DIALOGUE, REPLY, USER, Counts, add_up, count
from histwatch._prompt.prompt import Prompt
from histwatch._prompt.repeated_block import block_of
from histwatch._values import Value

_BLOCK_MASK = 0xFFFF_FFFF  # 32 bits of a block's hash are enough within one prompt
_MIN_KEPT = 5  # messages, which show by themselves that a window has slid


class MessageSnapshot(Value):
    fingerprint: int  # of the wire item, so any edit changes it
    key: int  # as in ParsedMessage
    block: int  # a hash of the text that an app may paste in on every turn; 0 if there is none
    kind: int
    counts: Counts


Messages = Sequence[MessageSnapshot]


def snapshot_message(prompt: Prompt, position: int, tokens: int | None = None) -> MessageSnapshot:
    """`tokens` is its size, if that is known without counting."""
    parsed = prompt.at(position)
    if parsed.message.offered_tools:
        prompt.tool_names.add(parsed.message.offered_tools)
    return MessageSnapshot(
        fingerprint=prompt.fingerprint(position),
        key=parsed.key,
        block=block_of(parsed) & _BLOCK_MASK,
        kind=parsed.kind,
        counts=count(with_blocks(prompt, position) if prompt.lead_ins else parsed, prompt.counter, tokens),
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


_ROW = struct.Struct("<qqIBi?")  # a message's hashes, kind and tokens, and whether it has details
_KIND_OFFSET = 20
_KEY_AND_KIND = struct.Struct("<8xq4xB")
_FINGERPRINT = struct.Struct(f"<q{_ROW.size - 8}x")

# The other fields of Counts. In plain dialogue they are all 0, and are then not stored.
_DETAILS = struct.Struct("<6iqI4B")


def _packed(messages: Messages) -> tuple[bytes, bytes]:
    """The messages' rows, and the details of those that have any."""
    rows = []
    details = []
    for message in messages:
        others = astuple(message.counts)[1:]
        has_details = any(others)
        tokens = message.counts.tokens
        rows.append(
            _ROW.pack(message.fingerprint, message.key, message.block, message.kind, tokens, has_details)
        )
        if has_details:
            details.append(_DETAILS.pack(*others))
    return b"".join(rows), b"".join(details)


class Snapshot(Value):
    """The messages are packed into bytes. That takes little memory, and no garbage collector time."""

    rows: bytes = b""
    details: bytes = b""
    length: int = 0
    packed_size: int = 0  # these two are the prompt's `packed_digest`
    packed_hash: int = 0
    counts: Counts = field(default_factory=Counts)
    counter: str = ""  # the name of the counter that made the counts

    def extended(self, added: Messages, prompt: Prompt) -> "Snapshot":
        """The snapshot of a prompt that is this one's messages and then `added`."""
        rows, details = _packed(added)
        packed_size, packed_hash = prompt.packed_digest()
        new = [message.counts for message in added]
        if details:
            counts = add_up([self.counts, *new])
        else:  # plain dialogue has only tokens
            counts = replace(self.counts, tokens=self.counts.tokens + sum([each.tokens for each in new]))
        return Snapshot(
            rows=self.rows + rows,
            details=self.details + details,
            length=self.length + len(added),
            packed_size=packed_size,
            packed_hash=packed_hash,
            counts=counts,
            counter=prompt.counter.name,
        )

    def with_messages(self, messages: Messages) -> "Snapshot":
        """The snapshot of the same prompt, with its messages read in another way."""
        rows, details = _packed(messages)
        return replace(self, rows=rows, details=details)

    def is_start_of(self, prompt: Prompt) -> bool:
        if self.length > len(prompt.items):
            return False
        if prompt.starts_with(self.packed_size, self.packed_hash):
            return True
        for position, (fingerprint,) in enumerate(_FINGERPRINT.iter_unpack(self.rows)):
            if fingerprint != prompt.fingerprint(position):
                return False
        prompt.note_start(self.packed_hash)
        return True

    def slid_by(self, prompt: Prompt) -> int:
        """How many of the oldest messages have left, if the prompt has all the others and then two more.

        That is a sliding window's usual call. It is 0 for any other prompt, and for all but plain dialogue.
        """
        kept = len(prompt.items) - 2
        if not _MIN_KEPT <= kept < self.length or self.details:
            return 0
        kinds = self.rows[_KIND_OFFSET :: _ROW.size]
        if not bytes([USER, REPLY] * self.length + [USER]).endswith(kinds):
            return 0
        if self.fingerprints()[-kept:] != prompt.fingerprints(kept):
            return 0
        return self.length - kept

    def without_oldest(self, number: int) -> "Snapshot":
        """Of plain dialogue, whose only count is its tokens."""
        tokens = self.counts.tokens - sum(
            tokens for *_, tokens, _ in _ROW.iter_unpack(self.rows[: number * _ROW.size])
        )
        return Snapshot(self.rows[number * _ROW.size :], length=self.length - number, counts=Counts(tokens))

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

    def last_keys(self, number: int) -> list[int]:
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
        return keys

    def fingerprints(self) -> list[int]:
        """Much quicker than `messages`."""
        return [fingerprint for (fingerprint,) in _FINGERPRINT.iter_unpack(self.rows)]

    def copies_in_last(self, number: int, block: int) -> int:
        """How often a pasted block is among the last messages."""
        return self._last_rows(number).count(block.to_bytes(4, "little"))

    def _last_rows(self, number: int) -> bytes:
        return self.rows[-number * _ROW.size :]


EMPTY = Snapshot()
