import gc
import json
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from histwatch._prompt import marks as module
from histwatch._prompt import text_index
from histwatch._prompt.marks import Marks
from histwatch._prompt.sections import Splitter


def profile(number):
    return f"The account with the number {number} belongs to a keen cyclist."


def found(marks, text):
    sections = Splitter({}, marks).split(text, "system")
    return [(section.kind, text[section.start : section.end]) for section in sections]


@given(st.text("ab é用\n\ud800"), st.text("cd ü户😀", min_size=13, max_size=300), st.text("ab é用\n"))
def test_a_mark_is_found_at_any_offset_in_any_script(before, middle, after):
    marks, marked = Marks(), f"<{middle}>"
    marks.add(marked, "state")
    text = f"{before}{marked} {after}{marked}"
    assert found(marks, text) == [("state", marked)] * 2
    assert not found(marks, text.replace(">", "!"))


def test_the_longest_mark_wins_and_the_latest_kind():
    marks, short = Marks(), profile(1)
    marks.add(short, "state")
    marks.add(short * 3, "state")
    marks.add(short * 3, "memory")
    assert found(marks, short * 4) == [("memory", short * 3), ("state", short)]


def test_a_short_mark_is_found_only_as_whole_words():
    marks, text = Marks(), "Now at: pay. Never prepay or repay. 当前是付款阶段"
    for short in ("pay", "付款", "at", ""):
        marks.add(short, "state")
    assert found(marks, text) == [("state", "pay"), ("state", "付款")]


def test_every_one_of_ten_thousand_profiles_is_kept():
    marks = Marks()
    for number in range(module.MAX_MARKS):
        marks.add(profile(number), "memory")
    assert all(found(marks, f"Rules.\n{profile(number)}") for number in range(0, module.MAX_MARKS, 97))


def test_the_least_recently_used_marks_go(monkeypatch):
    monkeypatch.setattr(module, "MAX_MARKS", 10)
    marks = Marks()
    for number in range(100):
        marks.add(profile(number), "memory")
        marks.add(f"stage{number}.", "state")
        assert found(marks, profile(0))
    assert not found(marks, profile(70))
    assert found(marks, "stage99.") and not found(marks, "stage1.")


def test_returned_text_expires_unless_it_is_still_being_sent(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(text_index, "monotonic", lambda: now[0])
    marks = Marks()
    for number in (1, 2):
        marks.add_returned(profile(number), "memory")
    marks.add(profile(3), "memory")
    for _ in range(3):
        now[0] += 1.1 * module.RETURNED_SECONDS
        assert found(marks, profile(1))
    assert not found(marks, profile(2))
    now[0] += 3 * module.RETURNED_SECONDS
    assert not found(marks, profile(1))
    assert found(marks, profile(3))


@pytest.mark.parametrize("text", [profile(1), "pay"])
def test_the_version_changes_only_when_a_split_could(text):
    marks = Marks()
    versions = [marks.version]
    for kind in ("state", "state", "memory"):
        marks.add(text, kind)
        versions.append(marks.version)
    marks.clear()
    assert versions[0] < versions[1] == versions[2] < versions[3] < marks.version
    assert not found(marks, text)


def test_the_text_itself_is_not_kept():
    class Text(str):
        def __getitem__(self, _):
            return self

        def strip(self):
            return self

    marks, text = Marks(), Text(profile(1))
    marks.add(text, "memory")
    marks.add_returned(text, "memory")
    reference = weakref.ref(text)
    del text
    gc.collect()
    assert reference() is None and found(marks, profile(1))


def test_threads_lose_no_mark():
    marks, interval = Marks(), sys.getswitchinterval()

    def use(number):
        marks.add(profile(number), "memory")
        marks.add(f"step {number}", "state")
        found(marks, "step 1")
        return bool(found(marks, profile(number)))

    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(8) as pool:
            assert all(pool.map(use, range(2_000)))
    finally:
        sys.setswitchinterval(interval)


@pytest.mark.parametrize(("text", "count"), [("pay", 1), ("pay now", 1), ("payday", 0)])
def test_a_short_mark_may_end_the_text_but_not_start_a_word(text, count):
    marks = Marks()
    marks.add("pay", "state")
    assert len(found(marks, text)) == count


def test_short_returned_text_is_ignored():
    marks = Marks()
    marks.add_returned("爱喝茶", "memory")
    assert not found(marks, json.dumps(["爱喝茶"]))


def test_a_mark_that_ends_the_text_is_not_taken_for_a_longer_one():
    marks = Marks()
    marks.add(profile(1), "state")
    marks.add(profile(1) + "!", "memory")
    assert found(marks, profile(1)) == [("state", profile(1))]


def test_a_search_through_near_misses_gives_up():
    marks = Marks()
    marks.add("a" * 5_000 + "b", "state")
    marks.add(profile(1), "state")
    assert found(marks, profile(1))
    assert not found(marks, "a" * 10_000 + profile(1))


def test_a_mark_in_the_old_index_is_found_once_and_changes_no_version(monkeypatch):
    monkeypatch.setattr(module, "MAX_MARKS", 2)
    marks = Marks()
    marks.add(profile(1), "memory")
    marks.add(profile(2), "memory")
    assert not found(marks, "This search finds the young index full.")
    version = marks.version
    for _ in range(2):
        assert len(found(marks, profile(1))) == 1
    assert marks.version == version


def test_going_back_to_a_marks_earlier_kind_changes_the_version(monkeypatch):
    monkeypatch.setattr(module, "MAX_MARKS", 2)
    marks = Marks()
    marks.add(profile(1), "memory")
    marks.add(profile(2), "memory")
    marks.add(profile(1), "state")
    version = marks.version
    marks.add(profile(1), "memory")
    assert marks.version > version
