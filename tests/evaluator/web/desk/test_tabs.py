"""One story that is open in two tabs."""

import pytest
from playwright.sync_api import expect

from tests.support.desk import OWN, Desk
from tests.support.places import ARTICLE


@pytest.fixture
def second(desk):
    desk.suggest()
    page = desk.page.context.new_page()
    page.goto("/desk")
    page.get_by_label("Open story").select_option(index=1)
    second = Desk(page, desk.llm)
    expect(second.article).to_have_value(ARTICLE)
    return second


def test_wording_that_one_tab_types_over_is_kept_and_the_other_is_told(desk, second):
    desk.headline.fill(OWN)
    expect(second.headline).to_have_value(OWN)
    second.headline.select_text()
    second.headline.press_sequentially("Bridge shuts")
    expect(desk.headline).to_have_value("Bridge shuts")
    expect(desk.page.get_by_role("alert")).to_contain_text("another tab changed what you typed")
    expect(desk.page.get_by_role("alert")).to_be_in_viewport()
    expect(desk.earlier).to_have_text([OWN])
    desk.restore()
    expect(second.headline).to_have_value(OWN)
    expect(second.earlier).to_have_text(["Bridge shuts"])


def test_a_tab_asks_before_it_replaces_what_another_recorded(desk, second):
    desk.record()
    first = desk.headline.input_value()
    expect(second.page.get_by_role("alert")).to_contain_text(f"another tab recorded “{first}”")
    second.headline.fill(OWN)
    second.press("Record this headline")
    second.says(f"Another tab has recorded “{first}”")
    assert list(desk.picks()) == [first]
    second.press("Replace it")
    second.says(f"Recorded: {OWN}")
    expect(desk.page.get_by_role("alert")).to_contain_text(f"another tab recorded “{OWN}”")
    assert list(desk.picks()) == [OWN]

    second.page.reload()  # It is still the same tab.
    second.headline.fill("Bridge to close")
    second.record()


def test_two_tabs_fill_two_slots_without_disturbing_each_other(desk, second):
    second.slot.select_option("push")
    held = second.hold("desk/generate")
    second.press("Suggest headlines")
    desk.headline.fill(OWN)
    desk.record()
    expect(second.recorded).to_have_text([OWN])
    second.first_of(held).continue_()
    expect(second.headline).not_to_be_empty()
    second.record()
    expect(desk.recorded).to_have_text([OWN, second.headline.input_value()])
    expect(desk.slot).to_have_value("web")
    expect(desk.headline).to_have_value(OWN)


def test_a_tab_that_has_missed_a_change_overwrites_nothing_unsaid(desk, second):
    deaf = "addEventListener('storage', (event) => event.stopImmediatePropagation())"
    second.page.add_init_script(deaf)
    second.page.reload()
    desk.instructions.fill("Lead on the detour")
    desk.article.fill(mine := f"{ARTICLE} Work starts soon.")
    second.page.wait_for_function("() => JSON.stringify(localStorage).includes('Work starts')")
    second.article.fill(theirs := f"{ARTICLE} The ferry is free.")
    expect(second.instructions).to_have_value("Lead on the detour")
    expect(desk.article).to_have_value(theirs)
    expect(desk.page.get_by_role("alert")).to_contain_text("Another tab changed the article.")
    desk.press("Undo that")
    expect(desk.article).to_have_value(mine)
    expect(desk.page.get_by_role("alert")).to_have_count(0)
