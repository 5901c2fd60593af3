"""How often histwatch is right about made-up apps whose answers are known.

    uv run python benchmarks/simulator.py                          1,000 apps
    uv run python benchmarks/simulator.py --apps 100 ids=none      with a choice fixed
    uv run python benchmarks/simulator.py --plain policy=mask      with every other choice at its plainest
    uv run python benchmarks/simulator.py --shared                 three workers with a store, beside one
    uv run python benchmarks/simulator.py --seed 7                 one app: each call's truth and result
    uv run python benchmarks/simulator.py --seed 7 --call 12       the bodies of one call

tests/simulator/choices.py lists the choices. The exit code is 1 if a target is missed.
"""

import argparse
import json
import logging
import sys
import tempfile
import time
from collections import Counter, defaultdict

import checkout  # noqa: F401

from simulator.choices import PLAIN, draw
from simulator.scoring import VALUES, VIEWS, Score, judge, judge_sharing, shortfalls

_OUTCOMES = ("right", "left out", "wrong")
_MOST_LOST_BY_SHARING = 0.01  # of the right answers, for any value


class Errors:
    """Where the errors of one view are."""

    def __init__(self):
        self.marks = defaultdict(Counter)  # by value, then by choice; only marks with evidence
        self.errors = defaultdict(Counter)
        self.reasons = defaultdict(lambda: defaultdict(list))  # the seeds, by value and then by clue

    def add(self, app, marks):
        totals = Counter(mark.value for mark in marks if mark.clue.holds)
        errors = Counter(mark.value for mark in marks if mark.clue.holds and mark.is_error)
        for name, option in vars(app.choices).items():
            for value, total in totals.items():
                self.marks[value][f"{name}={option}"] += total
                self.errors[value][f"{name}={option}"] += errors[value]
        for mark in marks:
            if mark.is_error:
                self.reasons[mark.value][mark.clue].append(app.seed)

    def show(self, top):
        for value in filter(self.reasons.__contains__, VALUES):
            print(f"\n{value}")
            errors = self.errors[value]
            marks = self.marks[value]
            # The added marks keep a choice that was drawn once or twice from the top of the list.
            worst = sorted(+errors, key=lambda choice: -errors[choice] / (marks[choice] + 20))
            for choice in worst[:top]:
                print(f"  {errors[choice] / marks[choice]:6.1%} of {marks[choice]:<6} {choice}")
            for clue, seeds in sorted(self.reasons[value].items(), key=lambda entry: -len(entry[1])):
                examples = " ".join(str(seed) for seed, _ in Counter(seeds).most_common(4))
                print(f"  {len(seeds):6} errors, {_clue(clue)} (seeds {examples})")


def run(seeds, fixed, view, top):
    started = time.process_time()
    scores = {name: Score() for name in VIEWS}
    errors = Errors()
    calls = 0
    for seed in seeds:
        judged = judge(seed, **fixed)
        calls += len(judged.app.calls)
        errors.add(judged.app, judged.marks[view])
        for name in VIEWS:
            scores[name].add(judged.marks[name])
    if top:
        print(f"Errors in the {view} view, by choice and by evidence")
        errors.show(top)
    for name, score in scores.items():
        _show_score(name, score)
    missed = shortfalls(scores)
    seconds = time.process_time() - started
    print(f"\n{len(seeds):,} apps, {calls:,} calls, {seconds:.0f} s of CPU. Targets missed: {len(missed)}")
    return bool(missed)


def run_shared(seeds, fixed):
    scores = defaultdict(Score)
    differing = []
    with tempfile.TemporaryDirectory() as folder:
        for seed in seeds:
            marks = judge_sharing(seed, f"{folder}/{seed}.db", **{"workers": "three"} | fixed)
            for name, its_marks in marks.items():
                scores[name].add(its_marks)
            if marks["shared store"] != marks["one worker"]:
                differing.append(seed)
    for name, score in scores.items():
        _show_score(name, score)
    print(
        f"\nOf {len(seeds):,} apps, {len(differing)} score otherwise with a shared store than on one worker."
    )
    if differing:
        print("Their seeds:", *differing)
    one, shared = scores["one worker"], scores["shared store"]
    return any(
        (one.share(value) or 0) - (shared.share(value) or 0) > _MOST_LOST_BY_SHARING for value in VALUES
    )


def _show_score(name, score):
    outcomes = "".join(f"{outcome:>10}" for outcome in _OUTCOMES)
    print(f"\n{name:20}{'evidence':>12}{outcomes}{'no evidence':>16}{outcomes}")
    for value in VALUES:
        line = f"{value:20}"
        for holds, width in ((True, 12), (False, 16)):
            if total := score.outcomes[value, holds].total():
                shares = [score.share(value, outcome, holds) for outcome in _OUTCOMES]
                line += f"{total:{width},}" + "".join(f"{share:10.1%}" for share in shares)
        print(line)


def show_app(judged, view):
    app = judged.app
    print(*[f"{name}={option}" for name, option in vars(app.choices).items() if option != PLAIN[name]])
    print(f"\ncall worker  {'truth':45}{view:38}the prompt's roles")
    marks = defaultdict(list)
    for mark in judged.marks[view]:
        marks[mark.call].append(mark)
    ids = {}
    for index, (call, result) in enumerate(zip(app.calls, judged.views[view].results, strict=True)):
        truth = call.truth
        id = ids.setdefault(result.conversation, f"#{len(ids) + 1}")
        roles = "".join(item.role[0] for item in call.prompt.items) + ("" if call.reply else " (failed)")
        true = f"{truth.conversation:6}{truth.agent:12}{_values(truth)}"
        print(f"{index:4} {call.worker:6}  {true:45}{id:5}{_values(result):33}{roles}")
        _show_errors(marks[index])
    print("\nFindings that are true:", ", ".join(sorted(app.fair_findings())) or "none")
    for code, text in judged.views[view].findings.items():
        print(f"Found {code}: {text}")
    _show_errors(marks[None])


def _values(said):
    return f"{said.kind} {said.turn or '-':>2} {'cut' if said.compaction else '':3} {said.shape or ''}"


def _show_errors(marks):
    for mark in marks:
        if mark.is_error:
            print(f"{'':13}^ {mark.value}: {mark.outcome}, {_clue(mark.clue)}")


def _clue(clue):
    return f"{'evidence' if clue.holds else 'no evidence'}: {clue.why}"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("fixed", nargs="*", metavar="CHOICE=OPTION")
    parser.add_argument("--apps", type=int, default=1000)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--plain", action="store_true", help="fix the other choices at their first option")
    parser.add_argument("--shared", action="store_true", help="compare a shared store with one worker")
    parser.add_argument("--seed", type=int, help="show this app")
    parser.add_argument("--call", type=int, help="with --seed, show this call's bodies")
    parser.add_argument("--view", choices=VIEWS, default="live", help="the view whose errors are shown")
    parser.add_argument("--top", type=int, default=5, help="choices to list for each value; 0 for no errors")
    args = parser.parse_intermixed_args()
    fixed = dict(text.partition("=")[::2] for text in args.fixed)
    if args.plain:
        fixed = PLAIN | fixed
    try:
        draw(0, **fixed)
    except ValueError as error:
        parser.error(str(error))
    logging.getLogger("histwatch").setLevel(logging.ERROR)
    seeds = range(args.first, args.first + args.apps)
    if args.shared:
        return run_shared(seeds, fixed)
    if args.seed is None:
        return run(seeds, fixed, args.view, args.top)
    judged = judge(args.seed, **fixed)
    if args.call is None:
        return show_app(judged, args.view)
    call = judged.app.calls[args.call]
    return print(
        json.dumps({"request": call.request, "response": call.response}, indent=1, ensure_ascii=False)
    )


if __name__ == "__main__":
    sys.exit(main())
