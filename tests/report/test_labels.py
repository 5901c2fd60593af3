"""Narrowing and grouping a report by the app's labels."""

import pytest

from support.calls import play, record, window
from support.changed import replace


def labelled(calls, **labels):
    return [replace(call, labels=labels) for call in calls]


@pytest.fixture
def path(tmp_path):
    return record(
        tmp_path / "calls",
        labelled(play("a"), tenant="north", release="41"),
        labelled(play("b", keep=window), tenant="north", release="42"),
        labelled(play("c", 3), tenant="南=south", release="42"),
        play("d", 2),
    )


@pytest.mark.parametrize(
    ("labels", "ids"),
    [
        (["tenant=north"], "ab"),
        (["tenant=南=south"], "c"),
        (["tenant=north", "release=42"], "b"),
        (["release=41", "release=42"], "abc"),
    ],
)
def test_where_needs_every_key_and_any_of_its_values(report, path, labels, ids):
    result = report(path, *(f"--where={label}" for label in labels))
    assert sorted(conversation["id"] for conversation in result["conversations"]) == list(ids)


def test_by_adds_up_each_value_and_the_calls_without_one(cli, report, path):
    result = report(path, "--by", "tenant")
    rows = [(row["value"], row["conversations"], row["calls"]) for row in result["groups"]]
    assert rows == [("north", 2, 24), ("南=south", 1, 3), (None, 1, 2)]
    for key in ("input_tokens", "cost_usd"):
        assert sum(row[key] for row in result["groups"]) == pytest.approx(result["totals"][key])
    assert "(no label) 1 2 400 250 0" in " ".join(cli("report", path, "--by", "tenant")[1].split())


def test_where_narrows_the_gate(cli, path):
    assert cli("check", path, "--require-compaction", "--where", "release=41")[0] == 1
    assert cli("check", path, "--require-compaction", "--where=release=42", "--where=tenant=north")[0] == 0


@pytest.mark.parametrize(
    ("option", "says"),
    [
        ("--where=tenant", "must be KEY=VALUE"),
        ("--where=team=red", "the labels are release, tenant"),
        ("--by=team", "the labels are release, tenant"),
        ("--where=release=40", "the values of release are 41, 42"),
    ],
)
def test_a_wrong_label_gets_one_line_with_the_right_ones(cli, path, option, says):
    status, _, err = cli("report", path, option)
    assert (status, err.count("\n")) == (2, 1)
    assert says in err
