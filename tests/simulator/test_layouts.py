from collections import defaultdict

from simulator import layouts
from simulator.product import records_of

LEARNING_CALLS = 2 * layouts.TURNS  # the first two conversations


def test_parts_with_no_heading_are_found_and_none_is_invented():
    marks = defaultdict(list)
    for seed in range(24):
        app = layouts.draw(seed)
        for index, (record, true) in enumerate(zip(records_of(app), app.parts, strict=True)):
            for part in layouts.PARTS:
                if index >= LEARNING_CALLS or not true[part]:
                    value = "found" if true[part] else "not invented"
                    marks[part, value].append(layouts.is_near(getattr(record.parts, part), true[part]))
    shares = {name: sum(each) / len(each) for name, each in marks.items()}
    assert len(shares) == 2 * len(layouts.PARTS)
    assert {name: share for name, share in shares.items() if share < 0.97} == {}
