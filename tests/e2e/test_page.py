"""The page in a real Chromium, with the network off. `.ci/run browser` installs what it needs."""

import json

import pytest

from histwatch._record import PART_NAMES
from histwatch._report.conversations import group
from histwatch._report.summary import summarise
from histwatch._report.views import page as report_page
from support import pages
from support.changed import replace
from support.pages import HOSTILE, LONG_IDS

DESKTOP = {"width": 1200, "height": 1000}
PHONE = {"width": 360, "height": 700}


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    folder = tmp_path_factory.mktemp("page")
    conversations = group(pages.every_kind_of_chat())
    index = [conversation.id for conversation in conversations].index("far")
    (researcher,) = group(pages.play("far", 5))
    conversations[index] = replace(conversations[index], agents=[replace(researcher, curve="researcher")])
    summary = summarise(conversations, with_what_if=True, by="tenant", warnings=[HOSTILE])
    report_page.write(summary, folder / "report.html", pages.prompts_of_far(folder))
    return (folder / "report.html").as_uri()


@pytest.fixture(scope="module")
def tab(browser, address):
    """One tab serves all the tests, because loading plotly.js takes most of a test's time."""
    context = browser.new_context(offline=True, permissions=["clipboard-read", "clipboard-write"])
    tab = context.new_page()
    tab.set_default_timeout(90_000)
    tab.problems = []
    tab.on("pageerror", lambda error: tab.problems.append(error))
    tab.on("dialog", lambda dialog: tab.problems.append(dialog.message))
    tab.on("console", lambda message: message.type == "error" and tab.problems.append(message.text))
    tab.on("request", lambda request: request.url.startswith(address) or tab.problems.append(request.url))
    tab.goto(address)
    return tab


@pytest.fixture
def page(tab):
    tab.problems.clear()
    tab.emulate_media(media="screen", color_scheme="light")
    tab.set_viewport_size(DESKTOP)
    tab.fill("#search", "")
    tab.evaluate("for (const fold of document.querySelectorAll('.fold')) fold.open = fold.id === 'more'")
    pick(tab, "climbs")
    tab.locator("#outlook .main-svg").first.wait_for()
    yield tab
    assert not tab.problems


def wait_for(page, name):
    """The title and the picker name this conversation."""
    page.locator("#title").get_by_text(name, exact=True).wait_for()
    assert page.locator("#picker option:checked").text_content() == name


def pick(page, name):
    page.select_option("#picker", label=name)
    wait_for(page, name)


def traces(page, chart="curve"):
    return page.evaluate(f"Object.fromEntries(byId('{chart}').data.map((t) => [t.name, t.y]))")


def listed(page):
    return page.locator("#table tbody tr:not([hidden]) a").all_text_contents()


def hover(page, call):
    """The labels that the pointer brings up over this call."""
    page.locator("#curve").scroll_into_view_if_needed()
    box = page.locator("#curve .nsewdrag").bounding_box()
    low, high = page.evaluate("byId('curve').layout.xaxis.range")
    page.mouse.move(box["x"] + box["width"] * (call - low) / (high - low), box["y"] + box["height"] * 0.9)
    page.locator("#curve .hovertext").first.wait_for()
    return " ".join(page.locator("#curve .hovertext").all_text_contents())


def overflowing(page, selector):
    """Those of these elements that are shown, and reach past the window's right edge."""
    return page.eval_on_selector_all(
        selector,
        "all => all.filter((e) => e.getBoundingClientRect().right > innerWidth).map((e) => e.textContent)",
    )


@pytest.fixture
def other_page(browser):
    """Opens a page of its own."""
    context = browser.new_context(offline=True, viewport=DESKTOP)

    def opened(path):
        page = context.new_page()
        page.goto(path.as_uri(), timeout=90_000)
        return page

    yield opened
    context.close()


def test_the_top_answers_in_plain_words(page):
    assert page.locator("#summary dt").all_text_contents() == [
        "Cost",
        "Resent history",
        "Can be saved",
        "At risk",
    ]
    assert page.locator("#summary .tiles strong").last.inner_text() == "2 of 105 conversations"
    assert "a month at this rate" in page.inner_text("#summary .tiles")
    assert page.locator("#days .day-bars span").count() == 2
    assert "/srv/shop/chat.py:42 in answer" in page.inner_text("#findings")
    page.click("#all summary")
    answers = page.locator("#all .tiles strong").all_text_contents()
    assert answers == ["The app's own code", "Keeps growing", "History", "Over the limit since turn 10"]
    assert "mode" not in page.inner_text("#all .tiles").split()


def test_a_chat_far_over_its_limit_says_since_which_turn(page):
    pick(page, "over")
    assert page.inner_text("#story").startswith("Over the limit since turn 10.")
    assert "187% of the limit" in page.inner_text("#outlook-note")
    assert "probably reach" not in page.inner_text("#conversation")
    assert "over the limit" in page.inner_text("#table [aria-current]")


def test_the_demo_is_short_shows_money_and_says_each_finding_once(cli, tmp_path, other_page):
    assert cli("demo", "--html", tmp_path / "demo.html")[0] == 0
    page = other_page(tmp_path / "demo.html")
    assert page.evaluate("document.documentElement.scrollHeight") < 2_700
    assert page.locator("#summary .tiles strong").first.inner_text().startswith("$0.")
    text = page.inner_text("main")
    for heading in page.locator("#findings p strong").all_text_contents():
        assert text.count(heading) == 1
    assert "says nothing of the quality" not in text
    page.click("#what-if summary")
    assert "says nothing of the quality" in page.inner_text("main")


def test_a_chat_log_claims_no_keeper_and_the_prompts_of_another_run_are_a_warning(cli, tmp_path, other_page):
    for name in ("ours", "theirs"):
        messages = [{"role": "user", "content": f"{name} asks"}, {"role": "assistant", "content": "Yes."}]
        (tmp_path / name).write_text(json.dumps({"id": name, "model": "gpt-4o", "messages": messages}))
    err = cli("report", tmp_path / "ours", "--prompts", tmp_path / "theirs", "--html", tmp_path / "p.html")[2]
    page = other_page(tmp_path / "p.html")
    assert "give the prompts file of the same run" in page.inner_text("#summary .notice")
    assert "holds prompt text" not in page.text_content("main") + err
    assert "A chat log does not show it." in page.text_content("#all .tiles")
    assert "kept by" not in page.inner_text("#subtitle")


def test_the_links_to_sections_keep_the_conversation(page):
    pick(page, "compacts")
    for link in page.locator("#contents a").all():
        link.click()
        assert 0 <= page.locator(link.get_attribute("href")).bounding_box()["y"] < DESKTOP["height"]
    wait_for(page, "compacts")


@pytest.mark.parametrize("size", [DESKTOP, PHONE], ids=["desktop", "phone"])
def test_back_returns_to_the_row_that_was_clicked(page, size):
    page.set_viewport_size(size)
    row = page.locator("#table a", has_text="short-77")
    row.scroll_into_view_if_needed()
    place = row.bounding_box()["y"]
    row.click()
    wait_for(page, "short-77")
    assert row.bounding_box()["y"] < place
    page.go_back()
    page.locator("#table a:focus", has_text="short-77").wait_for()
    assert row.bounding_box()["y"] == pytest.approx(place, abs=2)


def test_the_turn_of_a_finding_leads_to_that_turns_changes(page):
    page.click("#findings a:text-is('turn 2')")
    wait_for(page, "far")
    assert page.text_content("#prompt-turn option:checked").startswith("Turn 2")
    assert "第 2 个问题" in page.locator("#prompts .added pre").all_text_contents()
    assert 0 <= page.locator("#prompts").bounding_box()["y"] < DESKTOP["height"]


def test_a_turn_that_masks_a_result_is_flagged(cli, tmp_path, other_page):
    call = {"id": "1", "type": "function", "function": {"name": "look", "arguments": "{}"}}
    opening = [{"role": "user", "content": "Look it up."}, {"role": "assistant", "tool_calls": [call]}]
    later = [{"role": "assistant", "content": "Found."}, {"role": "user", "content": "Thanks."}]
    with (tmp_path / "log").open("w") as log:
        for result, rest in (("A long page. " * 200, []), ("[cleared]", later)):
            messages = [*opening, {"role": "tool", "tool_call_id": "1", "content": result}, *rest]
            print(json.dumps({"conversation_id": "c", "model": "gpt-4o", "messages": messages}), file=log)
    assert (
        cli("report", tmp_path / "log", "--prompts", tmp_path / "log", "--html", tmp_path / "p.html")[0] == 0
    )
    page = other_page(tmp_path / "p.html")
    assert page.locator("#prompt-turn option").last.text_content().endswith(": 1 masked")


def test_every_table_sorts(page):
    page.evaluate("for (const fold of document.querySelectorAll('.fold')) fold.open = true")
    tables = page.locator("table:visible").all()
    assert len(tables) >= 8
    for table in tables:
        heading = table.locator("th").last
        heading.click(click_count=2)
        values = table.locator("tbody td:last-child").evaluate_all(
            "cells => cells.map((cell) => cell.dataset.value ?? cell.textContent.replaceAll(',', ''))"
        )
        numbers = [float(value) for value in values if value]
        assert heading.get_attribute("aria-sort") == "descending"
        assert numbers == sorted(numbers, reverse=True)
        heading.click()


def test_the_curve_is_stacked_and_tells_its_numbers(page):
    drawn = traces(page)
    stacked = [sum(sizes) for sizes in zip(*(drawn.get(part, [0] * 12) for part in PART_NAMES), strict=True)]
    assert stacked == list(range(150, 1251, 100))
    assert drawn["forecast"] == [1250, 2000]
    assert "limit 2,000" in page.text_content("#curve")
    label = hover(page, 5)
    assert "Turn 5" in label
    assert "550 tokens, reported by the provider" in label
    assert traces(page, "latency")["calls"] == list(range(315, 426, 10))


def test_the_first_token_is_plotted_against_the_input_and_tools_are_listed(page):
    assert traces(page, "first-token")["calls"] == list(range(115, 226, 10))
    assert page.evaluate("byId('first-token').data[0].x") == list(range(150, 1251, 100))
    assert "refund not used here" in page.inner_text("#own-tools")
    pick(page, "far")
    assert page.is_hidden("#first-token")


def test_a_far_limit_does_not_flatten_the_curve(page):
    pick(page, "far")
    assert page.evaluate("byId('curve').layout.yaxis.range[1]") < 2000
    assert "The limit, 128,000 tokens, is 102 times the peak" in page.inner_text("#curve-note")
    assert "limit 128,000" in page.text_content("#outlook")


def test_compactions_the_watermark_and_thinning_are_shown(page):
    pick(page, "compacts")
    assert len(traces(page)["compaction"]) == 2
    assert "watermark 900" in page.text_content("#curve")
    pick(page, "long")
    assert "shows 600 of 700 calls" in page.inner_text("#curve-note")


def test_a_log_without_text_has_its_curve_and_no_parts(page):
    pick(page, "no text")
    assert traces(page)["total"] == list(range(150, 651, 100))
    assert "The parts are unknown" in page.inner_text("#curve-note")
    assert page.is_hidden("#breakdown")


@pytest.mark.parametrize("size", [DESKTOP, PHONE], ids=["desktop", "phone"])
def test_every_turn_of_a_tool_loop_is_named(page, size):
    page.set_viewport_size(size)
    pick(page, "tool loops")
    assert page.locator("#curve .xtick").all_text_contents() == ["1", "2", "3", "4"]
    bands = page.evaluate("byId('curve').layout.shapes.filter((s) => s.fillcolor).map((s) => [s.x0, s.x1])")
    assert bands == [[2.5, 29.5]]


def test_the_address_reload_back_and_forward_keep_the_conversation(page):
    page.click("#table td:text-is('grows and is cut')")
    wait_for(page, "compacts")
    pick(page, HOSTILE)
    page.reload()
    wait_for(page, HOSTILE)
    page.go_back()
    wait_for(page, "compacts")
    page.go_forward()
    wait_for(page, HOSTILE)


def test_the_picker_and_the_chart_agree_after_leaving_the_page(page):
    pick(page, "one call")
    page.goto("about:blank")
    page.go_back()
    wait_for(page, "one call")
    assert traces(page)["total"] == [150]


def test_an_address_with_an_unknown_id_says_so(page, address):
    page.goto(f"{address}#conversation=%E0%A4%A")
    page.locator("#missing").wait_for()


def test_each_agent_has_its_own_curve_and_address(page):
    pick(page, "far")
    page.click("#agents a:text-is('researcher')")
    page.locator("#agents [aria-current]:text-is('researcher'):focus").wait_for()
    assert len(traces(page)["total"]) == 5
    assert page.url.endswith("#conversation=far&agent=researcher")


@pytest.mark.parametrize(
    ("words", "found"),
    [
        ("SHORT-77", ["short-77"]),
        ("unbounded", ["over", "climbs"]),
        ("nothing limits", ["over", "climbs"]),
        ("sawtooth", ["compacts"]),
        ("linear far", ["far"]),
        ("refund", ["climbs"]),
        ("tenant=北方 short-9", ["short-9"]),
        ("no such thing", []),
    ],
)
def test_search_finds_ids_findings_labels_shapes_and_tools(page, words, found):
    page.fill("#search", words)
    assert listed(page) == found
    assert page.inner_text("#matches").startswith(f"{len(found)} of 105 conversations")


def test_a_group_lists_only_its_own_conversations(page):
    page.click("#groups button:text-is('北方')")  # another tenant's name begins the same
    assert sorted(listed(page)) == [f"short-{number}" for number in range(10)]


def test_enter_opens_the_conversation_whose_whole_id_was_typed(page):
    page.fill("#search", "short-1")
    page.click("#table th button:text-is('Conversation')", click_count=2)
    assert listed(page)[0] == "short-19"
    page.press("#search", "Enter")
    wait_for(page, "short-1")
    page.click("#table th button:text-is('Conversation')")  # worst first again


def test_the_table_sorts_by_number_and_returns_to_worst_first(page):
    def turns_after_click():
        page.click("#table th button:text-is('Turns')")
        return [int(text) for text in page.locator("#table td:nth-child(4)").all_text_contents()]

    worst_first = [int(text) for text in page.locator("#table td:nth-child(4)").all_text_contents()]
    assert turns_after_click() == sorted(worst_first)
    assert turns_after_click() == sorted(worst_first, reverse=True)
    assert turns_after_click() == worst_first


def test_the_keyboard_alone_finds_a_conversation_and_reads_its_calls(page):
    def tab_to(selector):
        for _ in range(15):
            page.keyboard.press("Tab")
            if page.evaluate("(selector) => document.activeElement.matches(selector)", selector):
                return
        pytest.fail(f"Tab does not reach {selector}")

    page.focus("#title")
    tab_to("[data-search='']")
    page.keyboard.press("Enter")
    page.keyboard.type("compacts")
    tab_to("#table a")
    page.keyboard.press("Enter")
    wait_for(page, "compacts")
    tab_to("#curve")
    page.keyboard.press("Home")
    page.keyboard.press("ArrowRight")
    assert page.inner_text("#readout").startswith("Turn 2, call 2: 250 tokens")
    page.focus("#search")
    tab_to("#skip")
    page.keyboard.press("Enter")
    page.keyboard.press("Tab")
    assert page.evaluate("document.activeElement.textContent") == "How history is kept"


def test_long_ids_are_short_and_can_be_told_apart_and_copied(page):
    page.fill("#search", "xxxx")
    names = listed(page)
    assert len(set(names)) == 2
    assert max(map(len, names)) < 50
    page.press("#search", "Enter")
    wait_for(page, names[0])
    page.click("#copy")
    page.locator("#copy:text-is('Copied')").wait_for()
    assert page.evaluate("navigator.clipboard.readText()") == page.input_value("#whole-id") == LONG_IDS[0]


def test_the_prompts_of_a_turn_and_their_changes_are_shown(page):
    assert "holds prompt text" in page.inner_text("#holds-prompts")
    assert "holds no text of this conversation" in page.inner_text("#prompts")
    pick(page, "far")
    assert page.text_content("#prompt-turn option:checked").startswith("Turn 2")  # where its finding began
    page.select_option("#prompt-turn", index=2)
    assert page.locator("#prompts .removed pre").all_text_contents() == [HOSTILE, "Answer 1."]
    assert page.text_content("#prompt-turn option:checked").endswith(": 2 removed")
    page.check("#prompt-whole")
    page.select_option("#prompt-turn", index=1)
    assert page.locator("#prompts pre").all_text_contents() == [HOSTILE, "Answer 1.", "第 2 个问题"]


def test_names_from_the_data_stay_text(page):
    pick(page, HOSTILE)
    assert page.inner_text("#summary .notice") == HOSTILE
    assert "<b>x</b>" in page.inner_text("#largest")
    assert "result of <b>x</b>" in hover(page, 4)
    assert HOSTILE in page.inner_text("#labels")
    assert page.locator("img, b").count() == 0


def test_dark_mode_reaches_the_charts(page):
    page.emulate_media(color_scheme="dark")
    page.wait_for_selector("#curve .xtick text[style*='rgb(160, 167, 177)']")
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(19, 21, 24)"


def test_a_phone_shows_the_columns_that_matter(page):
    page.set_viewport_size(PHONE)
    headings = page.locator("#table th:visible").all_text_contents()
    assert headings == ["Conversation", "Turns left", "Findings", "Cost"]
    for name in ("far", HOSTILE, "climbs"):
        pick(page, name)
        assert overflowing(page, "th, td, p, .main-svg") == []
        assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]


def test_paper_has_every_row_whole_charts_and_colours(page):
    page.emulate_media(media="print", color_scheme="dark")
    page.set_viewport_size({"width": 700, "height": 1000})
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    try:
        assert overflowing(page, "th, td, .main-svg") == []
        assert page.locator("#table tbody tr:visible").count() == 105
        assert page.eval_on_selector("#all .scroll", "box => box.scrollHeight - box.clientHeight") == 0
        assert page.eval_on_selector("#legend i", "i => getComputedStyle(i).printColorAdjust") == "exact"
        assert page.evaluate("byId('curve').layout.font.color") == "#5d6570"  # that of the light theme
    finally:
        page.evaluate("dispatchEvent(new Event('afterprint'))")
