"""Versions of the editor's own headline, instructions, sentences and angles."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.desk import OWN
from tests.support.places import ARTICLE

LONG = "Council votes to close the Harbour Bridge to cars for two years"
SHORT = "Harbour Bridge to close for two years"
STANDFIRST = "The council voted to close the Harbour Bridge to cars for two years."


@pytest.mark.parametrize("size", [(1280, 800), (360, 640)], ids=["desktop", "phone"])
def test_an_editor_improves_a_headline_and_fills_the_other_slots(desk, size):
    desk.page.set_viewport_size({"width": size[0], "height": size[1]})
    desk.article_id.fill("bridge")
    desk.headline.fill(wrong := LONG.replace("two", "77"))
    desk.llm.headlines = [LONG]
    desk.headline.press("Tab")
    expect(desk.button("Suggest versions")).to_be_focused()
    assert desk.suggest("Suggest versions")["headline"] == wrong
    versions = desk.page.get_by_role("group", name=f"Versions of “{wrong}”")
    expect(versions.locator("#own-faults mark")).to_contain_text("77")
    expect(versions.get_by_text("does not bear out your headline")).to_be_in_viewport()
    expect(desk.headline).to_have_value(wrong)
    choice = desk.page.get_by_role("radio", name=LONG, exact=True)
    expect(choice).to_be_focused()
    expect(choice).to_have_accessible_description(re.compile(f"^Leads on .* {len(LONG)} char"))
    desk.page.keyboard.press("Space")

    desk.llm.headlines = [SHORT]
    desk.press("Shorten to fit")
    desk.says(f"Shortened by a third or more, from {len(LONG)} to {len(SHORT)} characters")
    expect(desk.headline).to_have_value(SHORT)
    expect(desk.earlier).to_have_text([LONG, wrong])
    desk.record()

    desk.slot.select_option(label="Push alert")
    desk.instructions.fill("Lead on the detour")
    desk.llm.headlines = [OWN]
    assert desk.suggest()["instructions"] == "Lead on the detour"
    desk.record()

    desk.slot.select_option(label="Standfirst")
    desk.instructions.fill("")
    desk.llm.headlines = [STANDFIRST]
    desk.suggest("Suggest sentences")
    sentence = desk.page.get_by_label("Sentence to publish")
    expect(sentence).to_have_value(STANDFIRST)
    sentence.fill(edited := STANDFIRST.replace("voted", "voted on Tuesday"))
    assert sentence.evaluate("(field) => field.scrollHeight <= field.clientHeight")
    sentence.press("Enter")
    desk.says(f"Recorded: {edited}")

    expect(desk.recorded).to_have_text([SHORT, OWN, edited])
    assert desk.page.evaluate("document.documentElement.scrollWidth") <= size[0]
    assert desk.outcomes()["edited"] == 1
    for slot, text in {"web": SHORT, "push": OWN, "standfirst": edited}.items():
        [kept] = desk.feedback(slot)
        assert (kept["article_id"], kept["headline"], kept["suggested"]) == ("bridge", text, True)


@pytest.mark.parametrize(
    ("slot", "rule", "sent", "words"),
    [
        ("push", "", None, "to fit"),
        ("web", "50", 50, "to fit"),
        ("web", "70", 42, "by a third or more"),
    ],
)
def test_shortening_is_to_the_limit_that_is_broken_or_else_by_a_third(
    desk, slot, rule, sent, words
):
    desk.slot.select_option(slot)
    desk.page.get_by_label("Most characters").fill(rule)
    desk.headline.fill(LONG)
    desk.llm.headlines = [LONG.replace("votes to", "to"), SHORT]
    with desk.page.expect_request("**/desk/generate") as asked:
        desk.press("Shorten to fit")
    desk.says(f"Shortened {words}")
    assert asked.value.post_data_json["rules"]["max_chars"] == sent
    expect(desk.offered).to_have_text([SHORT])
    expect(desk.headline).to_have_value(SHORT)

    desk.llm.headlines = ["Council votes to close Harbour Bridge"]
    again = desk.suggest("Show others")
    assert (again["headline"], again["rules"]["max_chars"]) == (LONG, sent)


def test_shortening_says_that_a_headline_is_false_and_never_fills_in_its_error(desk):
    desk.headline.fill(wrong := LONG.replace("two", "77"))
    desk.llm.headlines = [SHORT.replace("two", "77")]
    desk.press("Shorten to fit")
    desk.says("The article does not bear out what you wrote")
    desk.says("77")
    expect(desk.headline).to_have_value(wrong)
    desk.article.fill(f"{ARTICLE} It may take 77 years.")
    expect(desk.page.locator("#own-faults")).to_be_hidden()


def test_what_is_typed_while_a_headline_is_shortened_stays(desk):
    desk.headline.fill(LONG)
    desk.llm.headlines, held = [SHORT], desk.hold("desk/generate")
    desk.press("Shorten to fit")
    call = desk.first_of(held)
    desk.headline.fill(OWN)
    call.continue_()
    desk.says("Your wording is unchanged")
    expect(desk.headline).to_have_value(OWN)


def test_instructions_that_are_too_long_are_neither_cut_nor_sent(desk):
    desk.press("Suggest versions")
    desk.says("Write or choose a headline first")
    desk.instructions.focus()
    desk.page.keyboard.insert_text("😊" * 501)
    desk.press("Suggest headlines")
    expect(desk.instructions).to_be_focused()
    expect(desk.instructions).to_have_accessible_description(re.compile("Too long by 1"))
    desk.instructions.fill("😊" * 500)
    assert desk.suggest()["instructions"] == "😊" * 500


def test_with_a_model_that_takes_no_instructions_the_controls_say_why_they_are_off(desk):
    desk.instructions.fill("Lead on the detour")
    desk.rewrite("model", lambda _, model: model | {"takes_instructions": False})
    desk.page.reload()
    for control in (desk.instructions, *map(desk.button, ["Suggest versions", "Shorten to fit"])):
        expect(control).to_be_disabled()
        expect(control).to_have_accessible_description(re.compile("cannot follow instructions"))
    off = ["Social post (off)", "Standfirst (off)", "Meta description (off)"]
    expect(desk.slot.locator("option:disabled")).to_have_text(off)
    assert desk.suggest()["instructions"] == ""
