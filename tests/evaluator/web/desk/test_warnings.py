"""What the desk says of a doubtful headline, and what it asks before one is used."""

import pytest
from playwright.sync_api import expect

from tests.support.desk import OWN, answer, verified
from tests.support.scripted_grader import GUILTY, SENTENCE, graded


def test_a_blank_or_doubtful_headline_is_not_recorded_unawares(desk):
    desk.suggest()
    desk.headline.fill("  ")
    desk.press("Record this headline")
    desk.says("Write a headline first")
    desk.choose("77 years")
    desk.press("Record this headline")
    desk.says("Not recorded yet")
    desk.page.route("**/desk/check", lambda route: route.abort())
    desk.headline.fill("Bridge to close")
    expect(desk.page.locator("#checked")).to_contain_text("Not checked")
    desk.headline.press("Enter")
    desk.says("It could not be checked")
    desk.page.unroute_all()
    desk.headline.fill("Bridge to close for 99 years")
    for _ in range(2):  # Before the check has begun, and again.
        desk.headline.press("Enter")
    desk.says("the number 99")
    assert desk.picks() == {}
    desk.press("Record it anyway")
    desk.says("Recorded: Bridge to close for 99 years")


def test_a_legal_risk_is_shown_first_and_is_recorded_only_if_the_editor_insists(desk):
    desk.suggest()
    held = desk.hold("desk/check")
    with desk.page.expect_request("**/desk/check"):
        desk.headline.fill(GUILTY)
        desk.headline.press("Enter")
    desk.says("Checking")
    assert desk.picks() == {}
    answer(desk.first_of(held), graded)
    desk.says("Not recorded yet. Legal risk: ")
    desk.says(SENTENCE)
    warnings = desk.page.locator("#checked .warning")
    expect(warnings.first).to_contain_text("Legal risk: ")
    expect(warnings.filter(has_text="the number 99")).to_have_count(1)
    expect(desk.page.locator("#checked mark", has_text="99")).not_to_have_text(GUILTY)
    expect(desk.page.locator("#checked")).not_to_contain_text("No legal check")

    desk.press("Go back")
    expect(desk.status).to_have_count(0)
    expect(desk.headline).to_be_focused()
    expect(desk.headline).to_have_value(GUILTY)
    assert desk.picks() == {}
    desk.press("Record this headline")
    desk.press("Record it anyway")
    desk.says(f"Recorded: {GUILTY}")
    assert list(desk.picks()) == [GUILTY]


@pytest.mark.parametrize("keys", ["ControlOrMeta+c", "ControlOrMeta+x"])
def test_a_legal_risk_is_copied_only_if_the_editor_insists(desk, keys):
    desk.suggest()
    desk.copy(desk.headline)
    assert desk.clipboard() == (offered := desk.headline.input_value())
    held, question = desk.hold("desk/check"), desk.page.locator("#copying")
    with desk.page.expect_request("**/desk/check"):
        desk.headline.fill(GUILTY)
        desk.copy(desk.headline, keys)
    expect(question).to_contain_text("Checking")
    assert desk.clipboard() == offered
    answer(desk.first_of(held), graded)
    expect(question).to_contain_text(SENTENCE)
    desk.press("Go back")
    expect(desk.headline).to_have_value(GUILTY)
    desk.copy(desk.headline, keys)
    expect(question).to_contain_text("Not copied yet. Legal risk: ")
    assert desk.clipboard() == offered
    desk.press("Copy it anyway")
    assert desk.clipboard() == GUILTY

    desk.headline.fill(f"{GUILTY} again")  # That answer was for the other wording.
    desk.copy(desk.headline, keys)
    expect(question).to_contain_text("Checking")
    assert desk.clipboard() == GUILTY


def test_a_safe_headline_is_copied_once_it_is_checked_and_a_few_words_at_once(desk):
    desk.suggest()
    held = desk.hold("desk/check")
    with desk.page.expect_request("**/desk/check"):
        desk.headline.fill(OWN)
        desk.headline.evaluate("(field) => field.setSelectionRange(0, 7)")
        desk.headline.press("ControlOrMeta+c")
        assert desk.clipboard() == OWN[:7]
        desk.copy(desk.headline)
    expect(desk.page.locator("#copying")).to_contain_text("Checking")
    answer(desk.first_of(held), graded)
    expect(desk.page.locator("#copying")).to_have_text("Copied.")
    assert desk.clipboard() == OWN


def test_a_headline_that_cannot_be_checked_can_still_be_copied(desk):
    desk.suggest()
    desk.page.route("**/desk/check", lambda route: route.abort())
    desk.headline.fill(OWN)
    desk.copy(desk.headline)
    expect(desk.page.locator("#copying")).to_contain_text("It could not be checked")
    desk.press("Copy it anyway")
    assert desk.clipboard() == OWN


def test_it_says_when_no_legal_check_ran(desk):
    desk.suggest()
    expect(desk.page.locator("#remarks")).to_contain_text("No legal check ran")
    desk.headline.fill(OWN)
    expect(desk.page.locator("#checked")).to_contain_text("No legal check ran")
    desk.rewrite("generate", graded)
    desk.suggest()
    expect(desk.page.locator("#remarks")).not_to_contain_text("No legal check")


def test_a_wrong_number_is_shown_before_the_verifiers_warning_wherever_it_stands(desk):
    wrong, doubt, given = "Bridge that carries 50,000 vehicles to close", "It is not so.", []

    def doubting(request, checked):
        span = {"text": wrong, "start": 0, "end": len(wrong)}
        checked["warnings"].append({"kind": "WARNING_KIND_UNSUPPORTED", "message": doubt, **span})
        given[:] = checked["warnings"]
        return verified(request, checked)

    desk.suggest()
    desk.rewrite("check", doubting)
    desk.headline.fill(wrong)
    desk.press("Record this headline")
    desk.says("Not recorded yet")
    assert given[0]["kind"] == "WARNING_KIND_NUMBER"
    desk.says(given[0]["message"])
    expect(desk.page.locator("#checked .warning")).to_have_text([given[0]["message"], doubt])
    expect(desk.page.locator("#checked mark")).to_have_text(["50,000"])
    expect(desk.page.locator("#checked")).to_contain_text("carries 40,000 vehicles")


def test_it_says_when_no_verifier_ran(desk):
    places = [desk.page.locator("#remarks"), desk.page.locator("#checked")]
    desk.suggest()
    desk.headline.fill(OWN)
    for place in places:
        expect(place).to_contain_text("No verifier ran")
    for route in ("generate", "check"):
        desk.rewrite(route, verified)
    desk.suggest()
    desk.headline.fill(f"{OWN} of 11 miles")
    expect(places[1]).to_contain_text("Nothing was flagged")
    for place in places:
        expect(place).not_to_contain_text("No verifier ran")
