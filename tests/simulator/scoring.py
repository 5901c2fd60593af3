"""Truth against result."""

from collections import Counter, defaultdict
from dataclasses import dataclass

from simulator import evidence, product
from simulator.app import App

VIEWS = ("live", "report")
# Calls of each kind are scored apart, so that the common kind cannot hide errors in the rare one.
TRACKED = (
    "conversation",
    "side's conversation",
    "turn",
    "main call",
    "side call",
    "compaction",
    "no compaction",
)
VALUES = (*TRACKED, "shape", "users apart", "fault found", "no false alarm")
TARGETS = dict.fromkeys(TRACKED, 0.99) | {"users apart": 1, "fault found": 0.98, "no false alarm": 1}


@dataclass(frozen=True)
class Mark:
    value: str
    outcome: str  # right, left out or wrong
    clue: evidence.Clue
    call: int | None = None  # None where it is about the whole app

    @property
    def is_error(self):
        return self.outcome == "wrong" or (self.outcome == "left out" and self.clue.holds)


@dataclass
class Judged:
    app: App
    views: dict[str, product.View]
    marks: dict[str, list[Mark]]  # by view


def judge(seed, **fixed):
    app = App(seed, **fixed)
    views = product.watch(app)
    live = evidence.for_workers(app.calls)
    clues = {"live": live, "report": evidence.for_report(app.calls, live)}
    return Judged(app, views, {name: mark(app, views[name], clues[name], name) for name in VIEWS})


def judge_sharing(seed, store, **fixed):
    """The live marks of an app on one worker, and on its own workers. All have the evidence of one worker."""
    app = App(seed, **fixed)
    clues = evidence.for_one_worker(app.calls)
    records = {
        "one worker": product.records_of_one_worker(app),
        "shared store": product.records_of(app, store),
        "nothing shared": product.records_of(app),
    }
    return {name: mark(app, product.watch(app, each)["live"], clues) for name, each in records.items()}


def mark(app, view, clues, view_name="live"):
    marks = list(_findings(app, view.findings))
    if app.fault.keeps_truth:
        marks += _calls(app.calls, view.results, clues, view_name)
    return marks


def _findings(app, found):
    if app.fault.code:
        yield Mark("fault found", _outcome(app.fault.code in found), evidence.Clue(True, app.choices.fault))
    false = sorted(set(found) - app.fair_findings())
    yield Mark("no false alarm", _outcome(not false), evidence.Clue(True, ", ".join(false)))


def _calls(calls, results, clues, view_name):
    owners = {}  # by the product's id: the truth of its first call that no other user could have made
    first_ids = {}
    last_main = {call.truth.conversation: i for i, call in enumerate(calls) if call.truth.kind == "main"}
    mixed = False
    for index, (call, result, clue) in enumerate(zip(calls, results, clues, strict=True)):
        truth = call.truth
        owner = truth if evidence.is_anonymous(call) else owners.setdefault(result.conversation, truth)
        mixed = mixed or owner.user != truth.user
        if owner.conversation != truth.conversation:
            joined = "wrong"
        elif call.conversation_id:
            joined = _outcome(
                first_ids.setdefault(truth.conversation, result.conversation) == result.conversation
            )
        elif clue.continues is not None:
            joined = _outcome(result.conversation == results[clue.continues].conversation)
        else:
            joined = "right" if clue.conversation.holds or owner is not truth else "left out"
        is_main = truth.kind == "main"
        yield Mark("conversation" if is_main else "side's conversation", joined, clue.conversation, index)
        yield Mark(f"{truth.kind} call", _outcome(result.kind == truth.kind), clue.kind, index)
        if not is_main:
            continue
        yield Mark("turn", _compare(result.turn, truth.turn), clue.turn, index)
        value = "compaction" if truth.compaction else "no compaction"
        yield Mark(value, _compaction(truth, result, clue), clue.compaction, index)
        # A report shows one shape for a conversation: that of its last call.
        if truth.shape and call.reply and (view_name == "live" or index == last_main[truth.conversation]):
            yield Mark("shape", _compare(result.shape, truth.shape), clue.shape, index)
    yield Mark("users apart", _outcome(not mixed), evidence.Clue(True, "in a tie, split"))


def _compaction(truth, result, clue):
    if clue.compaction.holds:
        return _outcome(result.compaction == truth.compaction)
    # A watcher that missed the moment may tell of it late.
    return _outcome(clue.cut_since_seen) if result.compaction else "left out"


def _outcome(is_right):
    return "right" if is_right else "wrong"


def _compare(said, true):
    return "left out" if said is None else _outcome(said == true)


class Score:
    """The marks of many apps, in one view."""

    def __init__(self):
        self.outcomes = defaultdict(Counter)  # by value, and whether there was evidence

    def add(self, marks):
        for mark in marks:
            self.outcomes[mark.value, mark.clue.holds][mark.outcome] += 1

    def share(self, value, outcome="right", with_evidence=True):
        counts = self.outcomes[value, with_evidence]
        return counts[outcome] / counts.total() if counts else None


def missed_targets(seeds, values=tuple(TARGETS), **fixed):
    """A line for each target that the product misses on these apps. A test asserts that there is none."""
    scores = {view: Score() for view in VIEWS}
    for seed in seeds:
        for view, marks in judge(seed, **fixed).marks.items():
            scores[view].add(marks)
    return shortfalls(scores, values)


def shortfalls(scores, values=tuple(TARGETS)):
    return [
        f"{view}, {value}: {share:.1%} right, and the target is {target:.0%}"
        for view, score in scores.items()
        for value, target in TARGETS.items()
        if value in values and (share := score.share(value)) is not None and share < target
    ]
