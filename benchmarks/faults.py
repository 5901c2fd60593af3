"""How often the findings are right, on made-up apps in every wire format and in English and Chinese.

    uv run python benchmarks/faults.py                    32 apps for each fault, and 400 with no fault
    uv run python benchmarks/faults.py --apps 8 clock_on_top none

Each error is printed with the arguments that show its app in benchmarks/simulator.py.
The exit code is 1 if a target is missed.
"""

import argparse
import logging
import sys
from collections import Counter
from itertools import cycle, islice, product

import checkout  # noqa: F401

from simulator.faults import FAULTS
from simulator.verdicts import judge, wires_of

_TARGET = 0.98
_TIMES_MORE_WITH_NO_FAULT = 12.5


def run(fault, apps, first_seed, totals):
    counts = Counter()
    variants = islice(cycle(product(wires_of(fault), ("english", "chinese"))), apps)
    for seed, (wire, language) in enumerate(variants, first_seed):
        outcome = judge(seed, fault=fault, wire=wire, language=language)
        group = "broken" if outcome.app.fault.code else "healthy"
        counts[group] += 1
        counts["missed"] += outcome.is_missed
        counts[f"{group}, false alarm"] += bool(outcome.false_alarms)
        arguments = f"--seed {seed} fault={fault} wire={wire} language={language}"
        if outcome.is_missed:
            print(f"  missed: {arguments}")
        for code, evidence in outcome.false_alarms.items():
            print(f"  false {code}: {arguments}: {evidence}")
    alarms = counts["broken, false alarm"] + counts["healthy, false alarm"]
    print(f"{fault:32}{apps:5} apps{counts['missed']:5} missed{alarms:5} with a false alarm", flush=True)
    totals.update(counts)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("faults", nargs="*", metavar="FAULT", help="from tests/simulator/faults.py, or none")
    parser.add_argument("--apps", type=int, default=32, help="for each fault")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    args = parser.parse_args()
    known = [*FAULTS, "none"]
    if unknown := set(args.faults) - set(known):
        parser.error(f"{', '.join(unknown)} is not one of: {', '.join(known)}")
    logging.getLogger("histwatch").setLevel(logging.ERROR)

    totals = Counter()
    for fault in args.faults or known:
        apps = round(_TIMES_MORE_WITH_NO_FAULT * args.apps) if fault == "none" else args.apps
        run(fault, apps, args.first + 1000 * known.index(fault), totals)
    found = totals["broken"] - totals["missed"]
    print(f"\nBroken apps with the right finding: {found:,} of {totals['broken']:,}")
    for group in ("broken", "healthy"):
        alarms = totals[f"{group}, false alarm"]
        print(f"{group.capitalize()} apps with a false alarm: {alarms:,} of {totals[group]:,}")
    return found < _TARGET * totals["broken"] or totals["healthy, false alarm"] > 0


if __name__ == "__main__":
    sys.exit(main())
