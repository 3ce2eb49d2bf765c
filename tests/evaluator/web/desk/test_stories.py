"""Telling one story from the next at the desk, and counting each once."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.desk import OTHER, OWN
from tests.support.places import ARTICLE
from tests.support.processes import until

BRIEF = (
    "{} said on Tuesday that its profit in the third quarter rose to ${} million. The results beat "
    "the forecasts of analysts, and the company raised its outlook for the year. Its shares have "
    "risen since January, and the board will meet next month to decide on a dividend."
)


def test_a_text_that_is_pasted_over_a_story_does_not_overwrite_it(desk):
    desk.page.get_by_label("Article id").fill("bridge")
    desk.suggest()
    desk.record()
    first = desk.headline.input_value()
    desk.article.fill(OTHER)
    desk.llm.headlines = ["City to open a library"]
    for button in ("Record this headline", "Suggest headlines"):
        desk.press(button)
        desk.says("Is this another article?")
    desk.suggest("Yes, another article")
    desk.record()
    picks = desk.picks()
    assert (picks[first], picks["City to open a library"][:6]) == ("bridge", "draft:")
    desk.page.get_by_label("Open story").select_option(index=1)
    expect(desk.article).to_have_value(ARTICLE)
    expect(desk.headline).to_have_value(first)


def test_what_is_typed_after_pasting_goes_to_the_new_story_and_nothing_else_does(desk):
    ban, limit = desk.page.get_by_label("Must not have"), desk.page.get_by_label("Most characters")
    desk.article_id.fill("bridge")
    desk.instructions.fill("Lead on the bridge")
    ban.fill("library")
    desk.suggest()
    desk.headline.fill(OWN)
    desk.record()
    desk.article.fill("")
    desk.article.fill(OTHER)
    desk.headline.fill(own := "City to open a library in March")
    limit.fill("60")
    desk.page.reload()
    desk.llm.headlines = ["Old town to get a library"]
    desk.press("Record this headline")
    asked = desk.suggest("Yes, another article")
    assert (asked["rules"]["ban"], asked["rules"]["max_chars"]) == ([], 60)
    assert (asked["instructions"], asked["article"]["id"]) == ("", "")
    expect(desk.headline).to_have_value(own)
    expect(desk.recorded).to_have_count(0)
    desk.record()
    picks = desk.picks()
    assert (picks[OWN], picks[own][:6]) == ("bridge", "draft:")

    desk.page.get_by_label("Open story").select_option(index=1)
    for field, value in (
        (desk.article, ARTICLE),
        (desk.headline, OWN),
        (ban, "library"),
        (limit, ""),
    ):
        expect(field).to_have_value(value)
    expect(desk.earlier).to_have_count(0)


def test_a_second_brief_from_one_template_is_not_taken_for_the_first(desk):
    for company, profit in (("Acme", 12), ("Bolt", 7)):
        desk.llm.headlines = [f"{company} profit rose to ${profit} million"]
        desk.article.fill(BRIEF.format(company, profit))
        if company == "Acme":
            desk.suggest()
        else:
            desk.press("Suggest headlines")
            desk.says("Is this another article?")
            desk.suggest("Yes, another article")
        desk.record()
    assert len(set(desk.picks().values())) == 2


def test_only_a_text_that_keeps_its_names_and_numbers_is_the_same_without_asking(desk):
    desk.suggest()
    desk.article_id.fill("story-1")
    corrected = ARTICLE.replace("feared", "fear") + " The ferry will take bicycles."
    desk.article.fill(corrected)
    desk.suggest()
    for text in (corrected.replace("31 to 12", "12 to 31"), ARTICLE + OTHER * 9):
        desk.article.fill(text)
        desk.press("Suggest headlines")
        desk.says("Is this another article?")
    desk.suggest("No, the same one")
    desk.record()
    assert list(desk.picks().values()) == ["story-1"]
    assert desk.outcomes() == {"as_offered": 1}


def test_new_article_after_pasting_asks_and_gives_the_old_story_its_text_back(desk):
    desk.suggest()
    desk.article.fill(OTHER)
    desk.press("New article")
    desk.press("Yes, another article")
    expect(desk.article).to_have_value(OTHER)
    desk.page.get_by_label("Open story").select_option(index=1)
    expect(desk.article).to_have_value(ARTICLE)
    desk.article.fill(corrected := ARTICLE.replace("Tuesday", "Monday"))
    desk.press("New article")
    desk.press("No, the same one")
    expect(desk.article).to_be_empty()
    desk.page.get_by_label("Open story").select_option(index=2)
    expect(desk.article).to_have_value(corrected)


@pytest.mark.parametrize("button", ["Record this headline", "Suggest headlines"])
def test_a_story_whose_id_is_corrected_counts_once_in_each_slot(desk, button):
    desk.article_id.fill("typo")
    for slot in ("push", "web"):
        desk.slot.select_option(slot)
        desk.suggest()
        desk.record()
    desk.article_id.fill("right")
    desk.press(button)
    with desk.page.expect_response(re.compile("/desk/generate|/v1/events")):
        desk.press("No, the same one")
    until(lambda: [each["article_id"] for each in desk.feedback()] == ["right", "right"])
    assert desk.outcomes() == {"as_offered": 2}


@pytest.mark.parametrize("asks_again", [False, True])
def test_a_story_that_is_given_its_brand_later_counts_once(desk, asks_again):
    desk.brand_field.fill("")
    desk.suggest()
    desk.headline.fill(OWN)
    desk.record()
    desk.brand_field.fill(desk.brand)
    if asks_again:
        desk.slot.select_option("push")
        desk.suggest()
    desk.record()
    # The pick that had no brand has moved to it.
    expected = {"rejected": 1, "as_offered": 1} if asks_again else {"rejected": 1}
    until(lambda: desk.outcomes() == expected)


def test_a_change_of_brand_makes_a_second_article_only_if_the_editor_says_so(desk):
    desk.suggest()
    desk.brand_field.fill(f"not {desk.brand}")
    desk.press("Record this headline")
    desk.says("it would count as a second one")
    desk.press(f"Keep {desk.brand}")
    desk.says("Recorded: ")
    desk.brand_field.fill(f"not {desk.brand}")
    desk.press("Suggest headlines")
    desk.suggest("Make it a second article")
    expect(desk.recorded).to_have_count(0)
    assert desk.outcomes() == {"as_offered": 1}
    desk.page.get_by_label("Open story").select_option(index=1)
    expect(desk.brand_field).to_have_value(desk.brand)
