"""Asking for suggestions at the desk, and keeping what the editor has typed."""

import json

from playwright.sync_api import expect

from tests.support.desk import OTHER, OWN
from tests.support.llm_stub import HEADLINES
from tests.support.places import ARTICLE

BUILT_IN_SLOTS = [
    "Web headline",
    "SEO title",
    "Push alert",
    "Social post",
    "Newsletter subject",
    "Standfirst",
    "Meta description",
]


def test_nothing_can_be_typed_before_the_script_that_would_overwrite_it_has_run(desk):
    desk.page.route("**/desk.js", lambda _: None)  # Held until it is unrouted.
    with desk.page.expect_request("**/desk.js"):
        desk.page.reload(wait_until="commit")
    expect(desk.article).to_be_attached()
    expect(desk.article).to_be_hidden()
    desk.page.unroute_all()
    expect(desk.article).to_be_focused()
    expect(desk.article).to_have_value(ARTICLE)


def test_a_pasted_article_is_read_ahead_as_it_will_be_asked_about_and_a_failure_is_silent(desk):
    with desk.page.expect_response(lambda each: OTHER in (each.request.post_data or "")) as sent:
        desk.article.fill(f"{ARTICLE}\n\n{OTHER * 3}")
    assert (sent.value.url.endswith("/desk/read-ahead"), sent.value.status) == (True, 200)
    assert sent.value.request.post_data_json["article"] == desk.suggest()["article"]
    desk.page.route("**/desk/read-ahead", lambda call: call.abort())
    with desk.page.expect_event("requestfailed"):
        desk.page.reload()
    expect(desk.status).to_have_count(0)


def test_a_busy_server_is_asked_again(desk):
    busy = {"message": "overloaded", "details": [{"reason": "OVERLOADED"}]}
    desk.page.route("**/desk/generate", lambda call: call.fulfill(status=429, json=busy), times=1)
    desk.press("Suggest headlines")
    expect(desk.offered).to_have_count(4, timeout=30_000)


def test_a_reload_keeps_everything(desk):
    desk.page.get_by_label("Must not have").fill("ferry")
    desk.slot.select_option("seo")
    desk.suggest()
    desk.choose(HEADLINES[0])
    desk.headline.fill(edited := f"{HEADLINES[0]} after vote")
    offered = desk.offered.all_inner_texts()
    desk.page.reload()
    expect(desk.article).to_have_value(ARTICLE)
    expect(desk.page.get_by_label("Must not have")).to_have_value("ferry")
    expect(desk.slot).to_have_value("seo")
    expect(desk.offered).to_have_text(offered)
    expect(desk.headline).to_have_value(edited)
    desk.record()
    assert desk.outcomes() == {"edited": 1}


def test_typed_wording_outlasts_suggesting_choosing_and_another_slot(desk):
    desk.suggest()
    desk.headline.fill(OWN)
    for button, written in (
        ("Show others", ["Bridge will shut"]),
        ("Suggest headlines", HEADLINES),
    ):
        desk.llm.headlines = written
        desk.suggest(button)
        expect(desk.headline).to_have_value(OWN)
    desk.choose(HEADLINES[2])
    expect(desk.headline).to_have_value(HEADLINES[2])
    desk.restore()
    desk.slot.select_option("push")
    desk.suggest()
    desk.record()
    desk.slot.select_option("web")
    expect(desk.headline).to_have_value(OWN)
    desk.record()
    assert desk.outcomes() == {"as_offered": 1, "rejected": 1}


def test_show_others_keeps_a_choice_and_the_list_if_it_finds_none(desk):
    desk.suggest()
    desk.choose(HEADLINES[2])
    desk.press("Show others")
    desk.says("found no others")
    expect(desk.page.locator("#suggestions .headline")).to_have_count(4)
    desk.llm.headlines = ["Harbour Bridge will close"]
    desk.suggest("Show others")
    expect(desk.headline).to_have_value(HEADLINES[2])


def test_after_a_failed_suggest_there_is_no_earlier_story_to_record_against(desk):
    desk.suggest()
    desk.press("New article")
    expect(desk.article).to_be_empty()
    desk.article.fill(OTHER)
    desk.llm.status = 500
    desk.press("Suggest headlines")
    desk.says("Your work is kept")
    assert "500" not in desk.status.inner_text()
    expect(desk.button("Record this headline")).to_have_count(0)
    desk.article.press("x")
    expect(desk.status).to_have_count(0)


def test_show_others_and_the_check_use_the_rules_as_they_now_stand(desk):
    desk.suggest()
    desk.page.get_by_label("Must have").fill("40,000, cars,port")
    expect(desk.page.locator("#checked")).to_contain_text("It lacks “40,000”")
    desk.llm.headlines = ["Bridge to port shuts to 40,000 cars"]
    rules = desk.suggest("Show others")["rules"]
    assert (rules["require"], len(rules["avoid"])) == (["40,000", "cars", "port"], 4)
    desk.page.get_by_label("Must have").fill("a,b,c,d,e,f,g,h,i")
    desk.press("Show others")
    desk.says("“Must have” has 9 entries")


def test_with_nothing_to_offer_the_editor_writes_and_records_their_own(desk):
    desk.llm.headlines = ["Bridge to close"]
    desk.page.get_by_label("Must not have").fill("bridge")
    desk.suggest()
    expect(desk.page.locator("#remarks")).to_contain_text("no headline good enough to offer")
    expect(desk.page.get_by_role("radio")).to_have_count(0)
    expect(desk.page.get_by_role("button", name="Show others")).to_have_count(0)
    expect(desk.headline).to_be_focused()
    desk.headline.fill(OWN)
    desk.record()
    assert list(desk.picks()) == [OWN]


def test_a_slow_call_can_be_cancelled(desk):
    desk.llm.gate.clear()
    desk.press("Suggest headlines")
    desk.says("Writing headlines")
    with desk.page.expect_event("requestfailed"):
        desk.press("Cancel")
    desk.says("Cancelled")
    desk.llm.gate.set()
    desk.suggest()
    expect(desk.headline).not_to_be_empty()


def test_slots_and_brands_appear_once_the_model_has_loaded(desk):
    loading = {"status": 503, "json": {"details": [{"reason": "NOT_SERVING"}], "message": ""}}
    desk.page.route("**/desk/model", lambda route: route.fulfill(**loading), times=1)
    desk.page.reload()
    expect(desk.slot.locator("option")).to_have_text([*BUILT_IN_SLOTS, "ticker"])
    expect(desk.page.locator("#brands option[value=Courier]")).to_have_count(1)


def test_stories_that_an_earlier_release_kept_open_whole(desk):
    offered = desk.page.request.post("/desk/generate", data={"article": {"body": ARTICLE}}).json()
    del offered["headline_warnings"]
    article = {"id": "", "draft_id": "desk-1", "brand": "", "body": ARTICLE}
    shown = offered | {"avoid": [], "brand": "", "request": json.dumps({"article": article})}
    rules = {"max_chars": "", "prefix": "", "require": "", "ban": "ferry"}
    work = {"shown": shown, "basis": None, "earlier": []}
    story = {
        "key": "desk-1",
        "saved": 1,
        "fields": {"body": ARTICLE, "brand": "", "article_id": "", "slot": "", **rules},
        "asked": article,
        "work": {
            "slot ": work | {"headline": OWN, "recorded": OWN},
            "slot web": work | {"headline": "Typed for the web"},
        },
    }
    keep = "(story) => localStorage.setItem('headsmith.story.desk-1', JSON.stringify(story))"
    desk.page.evaluate(keep, story)
    desk.page.reload()
    desk.page.get_by_label("Open story").select_option("desk-1")
    expect(desk.page.get_by_label("Must not have")).to_have_value("ferry")
    expect(desk.offered).to_have_count(len(offered["suggestions"]))
    expect(desk.headline).to_have_value(OWN)
    expect(desk.recorded).to_have_text([OWN])
    expect(desk.earlier).to_have_text(["Typed for the web"])
