"""What is known of an app's callers, over all conversations."""

from msgspec import field

from histwatch._prompt.claims import Kind, LeadIn
from histwatch._state.calibration import Calibration
from histwatch._values import NO_INTEGERS, Hashes, Value, keep

_MAX_PROFILES = 1_024
_IGNORED_SHARE = 0.2
_MISSED_SHARE = 0.15  # below this, the app may simply answer some turns without a model
INPUTS_TO_DECIDE = 50  # after these, what is known of a caller stays as it is
TIMES_IGNORED = 2  # once may be a handoff that the user undid


class Profile(Value):
    """A caller is the calls that have one template and come from the same line of code."""

    name: str
    instructions: int = 0  # a hash of how they begin

    answers: bool = False  # one of its replies came back as history, with a new turn after it
    times_ignored: int = 0  # the chat went on without its reply
    inputs: int = 0  # how often it was given a user's words

    has_opened_a_chat: bool = False  # it sent a prompt with no earlier turn, so it sends no examples
    opening: tuple[int, ...] = ()  # the first keys of the last chat that was met with earlier turns in it

    fewest_turns_after_cut: int | None = None  # in a prompt from which history had left with no trace
    cut_in: tuple[int, ...] = ()  # hashes of the first conversations in which it cut its history
    largest_cut: int = 0  # the most tokens at which it did

    @property
    def is_side(self) -> bool:
        """A second app in the process may get some of the chat's questions by chance, but not most."""
        return not self.answers and self.times_ignored >= max(TIMES_IGNORED, _IGNORED_SHARE * self.inputs)

    def note_ignored(self, times: int = 1) -> None:
        """The count stops once it has decided, because each change is a write to a shared store."""
        if not self.answers and self.times_ignored < _IGNORED_SHARE * INPUTS_TO_DECIDE:
            self.times_ignored += times


class Template(Value):
    """The text that a caller sends in every conversation. A sentence is kept as a hash of its shape."""

    name: str  # of the caller
    place: int  # a hash of the call site and the agent's name
    opening: int  # a hash of how its first prompt began
    chars: int = 0  # in its first prompt
    ends: tuple[int, ...] = ()  # the first and the last sentence of that
    fixed: Hashes = NO_INTEGERS
    variants: int = 1  # the different prompts from which `fixed` was learnt; it stops at a few
    has_memory: bool = False  # its prompts have text that is new in each conversation, and stays there
    signs: dict[int, Kind] = field(default_factory=dict)  # of text that changes in the system prompt
    lead_ins: dict[int, LeadIn] = field(default_factory=dict)  # of the blocks beside the question
    revision: int = 0  # it rises with each thing learnt


class Input(Value):
    """A user's input of several lines."""

    conversation: int  # a hash of its id
    lines: Hashes


class Samples(Value):
    """What a caller has sent of late. Its template is learnt from this."""

    prompts: tuple[Hashes, ...] = ()  # the sentences of the last different system prompts
    last_digest: int = 0
    last_had_own_text: bool = False
    novelty: int = 0  # above 0, most conversations open with a prompt of their own
    inputs: tuple[Input, ...] = ()
    plain_inputs: int = 0  # how many more inputs had one line than had several


class Asked(Value):
    """Who was last given some words of a user."""

    caller: str
    is_in_chat: bool


class Profiles(Value):
    """A shared store shares each entry of these tables by itself, so an entry should change seldom."""

    by_name: dict[str, Profile] = field(default_factory=dict)  # the least recently used is first
    templates: dict[str, Template] = field(default_factory=dict)  # by the name of the caller
    examples: dict[int, str] = field(default_factory=dict)  # who sends a reply that the app wrote, by its key
    calibrations: dict[str, Calibration] = field(default_factory=dict)  # by model
    recent_inputs: dict[int, Asked] = field(default_factory=dict)  # by a phrase of the input
    # True for the shape of a user message that the app writes. False for a form of data that people answer.
    app_texts: dict[int, bool] = field(default_factory=dict)
    shapes_seen_once: dict[int, int] = field(default_factory=dict)  # a hash of the place, by the shape
    # A conversation's id, by a question's key or opening.
    discarded_in: dict[int, str] = field(default_factory=dict)
    inputs_to_note: dict[str, int] = field(default_factory=dict)  # in `recent_inputs`, for a caller in doubt
    samples: dict[str, Samples] = field(default_factory=dict)  # by the name of the template

    missed_share: float = 0.0  # of this process's recent main calls, those that followed calls it did not see

    @property
    def misses_calls(self) -> bool:
        """Other processes serve the same conversations, and share nothing with this one."""
        return self.missed_share > _MISSED_SHARE

    def __getitem__(self, name: str) -> Profile:
        """Of a caller that has been forgotten, nothing is known."""
        return self.by_name.get(name) or Profile(name)

    def samples_of(self, template: str) -> Samples:
        samples = self.samples.get(template)
        if samples is None:
            samples = Samples()
            keep(self.samples, template, samples, _MAX_PROFILES)
        return samples

    def use(self, name: str, instructions: int) -> Profile:
        """The profile of the caller that makes a call now."""
        profile = self.by_name.get(name) or Profile(name, instructions)
        keep(self.by_name, name, profile, _MAX_PROFILES)
        return profile
