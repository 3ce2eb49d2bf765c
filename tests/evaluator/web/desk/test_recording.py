"""What the desk says is recorded is what the evaluator has."""

from playwright.sync_api import expect

from tests.support.desk import OWN, answer, verified


def test_what_is_recorded_stays_in_sight_and_can_be_used_again(desk):
    desk.suggest()
    desk.record()
    first = desk.headline.input_value()
    desk.llm.headlines = ["Harbour Bridge will close"]
    desk.suggest("Show others")
    expect(desk.headline).to_have_value(first)
    desk.choose("Harbour Bridge will close")
    expect(desk.recorded).to_have_text([first])
    expect(desk.page.locator("#length")).not_to_contain_text("recorded")
    desk.slot.select_option("push")
    desk.page.reload()
    expect(desk.recorded).to_have_text([first])
    desk.slot.select_option("web")
    desk.restore("Use again")
    expect(desk.headline).to_have_value(first)
    expect(desk.page.locator("#length")).to_contain_text("recorded")


def test_each_slot_on_offer_has_a_pick_of_its_own(desk):
    """The evaluator takes no slot for "web", so the desk may offer only one of the two."""
    expect(desk.slot.locator("option[value=web]")).to_have_count(1)
    expect(desk.slot.locator("option[value='']")).to_have_count(0)
    assert desk.suggest()["slot"] == "web"
    desk.record()
    first = desk.headline.input_value()
    desk.headline.fill(OWN)
    desk.record()
    expect(desk.recorded).to_have_text([OWN])
    expect(desk.earlier).to_have_text([first])
    assert list(desk.picks()) == [OWN]


def test_recording_can_be_cancelled_only_while_nothing_has_been_sent(desk):
    desk.suggest()
    checks, picks = desk.hold("desk/check"), desk.hold("v1/events")
    desk.headline.fill(OWN)
    desk.press("Record this headline")
    desk.press("Cancel")
    desk.says("Nothing was sent")
    answer(desk.first_of(checks), verified)
    expect(desk.page.locator("#checked")).to_contain_text("Nothing was flagged")
    assert not picks

    desk.press("Record this headline")
    stored = desk.first_of(picks).fetch()
    desk.says("Recording")
    expect(desk.button("Cancel")).to_have_count(0)
    desk.press("New article")  # Nor does going on to something else lose the answer.
    picks[0].fulfill(response=stored)
    desk.says(f"Recorded: {OWN}")
    expect(desk.recorded).to_have_count(0)
    desk.page.get_by_label("Open story").select_option(index=1)
    expect(desk.recorded).to_have_text([OWN])
    assert list(desk.picks()) == [OWN]


def test_a_pick_whose_answer_is_lost_is_not_said_to_have_failed(desk):
    desk.suggest()
    picks, section = desk.hold("v1/events"), desk.page.locator("#recorded")
    desk.press("Record this headline")
    desk.first_of(picks).fetch()
    picks[0].abort()
    desk.says("may or may not be recorded")
    desk.page.unroute_all()
    desk.page.reload()
    expect(section).to_contain_text("Not confirmed")
    desk.record()
    expect(section).not_to_contain_text("Not confirmed")
    assert desk.outcomes() == {"as_offered": 1}


def test_a_pick_that_is_refused_is_not_shown_as_recorded(desk):
    desk.article_id.fill("gone")
    desk.suggest()
    desk.page.request.post("/v1/articles/delete", data={"article_id": "gone", "brand": desk.brand})
    desk.press("Record this headline")
    desk.says("this article has been deleted")
    expect(desk.page.locator("#recorded")).to_be_hidden()
