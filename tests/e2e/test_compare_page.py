"""The page of compare in Chromium, with the network off. `.ci/run browser` installs what it needs."""

import pytest

from histwatch._record import Finding
from histwatch._report.compare import compare
from histwatch._report.conversations import group
from histwatch._report.runs import Run
from histwatch._report.views import page as comparison_page
from support.calls import play, window
from support.changed import replace
from support.pages import HOSTILE, LONG_IDS, with_fields


@pytest.fixture
def opened(browser, tmp_path):
    tab = browser.new_context(offline=True).new_page()
    tab.set_default_timeout(90_000)
    problems = []
    tab.on("pageerror", lambda error: problems.append(error))
    tab.on("dialog", lambda dialog: problems.append(dialog.message))

    def open_page(before, after):
        comparison = compare(Run(HOSTILE, group(before)), Run(LONG_IDS[0], group(after)))
        comparison_page.write_comparison(comparison, tmp_path / "page.html")
        tab.goto((tmp_path / "page.html").as_uri())
        return tab

    yield open_page
    tab.context.close()
    assert not problems


def curves(tab):
    return tab.evaluate(
        "Object.fromEntries(byId('chart').data.filter((t) => t.name).map((t) => [t.name, t.y]))"
    )


def test_both_curves_are_on_one_chart_that_fits_a_phone(opened):
    after = play(HOSTILE, 6, window)
    after[-1] = replace(after[-1], findings=(Finding("dropped_facts", HOSTILE, HOSTILE),))
    tab = opened(play("long", 8) + play("short", 3), after)
    assert curves(tab) == {"before": list(range(150, 851, 100)), "after": [150, 250, 350, 450, 450, 450]}
    assert tab.evaluate("byId('chart').layout.shapes.map((band) => [band.x0, band.x1])") == [[6.5, 8.5]]
    assert HOSTILE in tab.inner_text("#findings")
    tab.set_viewport_size({"width": 360, "height": 700})
    tab.wait_for_function("() => document.documentElement.scrollWidth <= innerWidth")


def test_an_agent_that_works_in_one_turn_is_drawn_by_call(opened):
    tab = opened(with_fields(play(turns=5), turn=1), with_fields(play(turns=3), turn=1))
    assert curves(tab) == {"before": [150, 250, 350, 450, 550], "after": [150, 250, 350]}


def test_runs_that_cannot_be_compared_get_the_reason_and_no_chart(opened):
    tab = opened(play(), play(turns=1))
    assert "A first turn has no history" in tab.inner_text("#summary")
    assert not tab.locator("#chart").count()
