"""The desk in a real browser, at a phone's size."""

import uuid
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from tests.support.browser import browser_page
from tests.support.llm_stub import HEADLINES, llm_stub
from tests.support.places import ARTICLE, ROOT
from tests.support.processes import server_process, until
from tests.support.scripted_grader import GUILTY, SENTENCE, graded

OTHER = "The mayor said on Tuesday that the city will open a library in the old town in March."
OWN = "Drivers face a detour"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    database = tmp_path_factory.mktemp("desk") / "db"
    flags = (f"--database={database}", "--token=secret", f"--style={ROOT}/examples/style.toml")
    with (
        llm_stub() as llm,
        server_process(*flags, *llm.flags, serve=["up"], drain_log=True) as server,
        browser_page(server.http) as page,
    ):
        yield SimpleNamespace(llm=llm, browser=page.context.browser, url=f"http://{server.http}")


def answer(call, change):
    call.fulfill(json=change(call.request.post_data_json, call.fetch().json()))


class Desk:
    """An editor at the desk, with a brand of their own, so that reports show only their picks."""

    def __init__(self, page, llm):
        self.page, self.llm, self.brand = page, llm, uuid.uuid4().hex
        self.article = page.get_by_label("Article", exact=True)
        self.headline = page.get_by_label("Headline to publish")
        self.status = page.locator(".status p:not(:empty)")
        page.goto("/desk")
        page.get_by_label("Token").fill("secret")
        page.keyboard.press("Enter")
        self.article.fill(ARTICLE)
        page.get_by_label("Brand").fill(self.brand)
        page.get_by_text("Rules", exact=True).click()

    def press(self, name):
        self.page.get_by_role("button", name=name, exact=True).click()

    def suggest(self, button="Suggest headlines"):
        with self.page.expect_response("**/desk/generate") as answered:
            self.press(button)
        expect(self.status).to_have_count(0)
        return answered.value.request.post_data_json

    def choose(self, text):
        self.page.locator(".choice", has_text=text).get_by_role("radio").check()

    def record(self):
        self.press("Record this headline")
        expect(self.status).to_contain_text("Recorded: ")

    def says(self, words):
        expect(self.status).to_contain_text(words)
        expect(self.status).to_be_in_viewport(ratio=1)

    def rewrite(self, route, change):
        self.page.route(f"**/desk/{route}", lambda call: answer(call, change))

    def hold_checks(self):
        """Returns the list that the unanswered calls are put in."""
        held = []
        self.page.route("**/desk/check", lambda call: held.append(call))
        return held

    def copy(self, field, keys="ControlOrMeta+c"):
        field.select_text()
        field.press(keys)

    def clipboard(self):
        self.page.context.grant_permissions(["clipboard-read"])
        return self.page.evaluate("navigator.clipboard.readText()")

    def get(self, route):
        return self.page.request.get(f"/v1/{route}?brand={self.brand}").json()

    def outcomes(self):
        """Once the generator's events have caught up with the picks."""
        until(lambda: not self.get("picks")["picks_without_generation"])
        overall = self.get("picks")["overall"]
        names = ("as_offered", "edited", "rejected", "unreported")
        return {name: overall[name]["count"] for name in names if overall[name]["count"]}

    def picks(self):
        self.outcomes()
        return {each["headline"]: each["article_id"] for each in self.get("feedback")["feedback"]}


@pytest.fixture
def desk(site):
    site.llm.reset()
    size, faults = {"width": 360, "height": 640}, []
    with site.browser.new_context(base_url=site.url, viewport=size) as context:
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        yield Desk(page, site.llm)
    assert not faults


def test_nothing_can_be_typed_before_the_script_that_would_overwrite_it_has_run(desk):
    desk.page.route("**/desk.js", lambda _: None)  # Held until it is unrouted.
    with desk.page.expect_request("**/desk.js"):
        desk.page.reload(wait_until="commit")
    expect(desk.article).to_be_attached()
    expect(desk.article).to_be_hidden()
    desk.page.unroute_all()
    expect(desk.article).to_be_focused()
    expect(desk.article).to_have_value(ARTICLE)


def test_a_reload_keeps_everything(desk):
    desk.page.get_by_label("Must not have").fill("ferry")
    desk.page.get_by_label("Slot").select_option("web")
    desk.suggest()
    desk.headline.fill(edited := f"{HEADLINES[0]} after vote")
    desk.page.reload()
    expect(desk.article).to_have_value(ARTICLE)
    expect(desk.page.get_by_label("Must not have")).to_have_value("ferry")
    expect(desk.page.get_by_label("Slot")).to_have_value("web")
    expect(desk.page.locator("#suggestions .headline")).to_have_count(4)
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
    desk.press("Restore")
    desk.page.get_by_label("Slot").select_option("push")
    desk.suggest()
    desk.record()
    desk.page.get_by_label("Slot").select_option("")
    expect(desk.headline).to_have_value(OWN)
    desk.record()
    assert desk.outcomes() == {"as_offered": 1, "rejected": 1}


def test_an_edited_text_is_one_article_and_keeps_the_id_that_is_typed(desk):
    desk.suggest()
    desk.page.get_by_label("Article id").fill("story-1")
    desk.article.select_text()
    desk.page.keyboard.insert_text(ARTICLE.replace("Tuesday", "Monday"))
    desk.suggest()
    desk.record()
    assert list(desk.picks().values()) == ["story-1"]
    assert desk.outcomes() == {"as_offered": 1}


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


def test_new_article_after_pasting_gives_the_old_story_its_text_back(desk):
    desk.suggest()
    desk.article.fill(OTHER)
    desk.press("New article")
    expect(desk.article).to_have_value(OTHER)
    desk.page.get_by_label("Open story").select_option(index=1)
    expect(desk.article).to_have_value(ARTICLE)


def test_a_corrected_id_replaces_the_one_that_was_recorded(desk):
    desk.suggest()
    desk.page.get_by_label("Article id").fill("typo")
    desk.record()
    desk.page.get_by_label("Article id").fill("right")
    desk.press("Record this headline")
    desk.press("No, the same one")
    desk.says("Recorded: ")
    assert list(desk.picks().values()) == ["right"]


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
    expect(desk.headline).to_be_hidden()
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


def test_a_blank_or_doubtful_headline_is_not_recorded_unawares(desk):
    desk.suggest()
    desk.headline.fill("  ")
    desk.press("Record this headline")
    desk.says("Write a headline first")
    desk.choose("77 years")
    desk.press("Record this headline")
    desk.says("Not recorded yet")
    desk.page.route("**/desk/check", lambda route: route.abort(), times=2)
    desk.headline.fill("Bridge to close")
    expect(desk.page.locator("#checked")).to_contain_text("Not checked")
    desk.headline.press("Enter")
    desk.says("It could not be checked")
    desk.headline.fill("Bridge to close for 99 years")
    for _ in range(2):  # Before the check has begun, and again.
        desk.headline.press("Enter")
    desk.says("the number 99")
    assert desk.picks() == {}
    desk.press("Record it anyway")
    desk.says("Recorded: Bridge to close for 99 years")


def test_a_legal_risk_is_shown_first_and_is_recorded_only_if_the_editor_insists(desk):
    desk.suggest()
    held = desk.hold_checks()
    with desk.page.expect_request("**/desk/check"):
        desk.headline.fill(GUILTY)
        desk.headline.press("Enter")
    desk.says("Checking")
    assert desk.picks() == {}
    answer(held[0], graded)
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
    held, question = desk.hold_checks(), desk.page.locator("#copying")
    with desk.page.expect_request("**/desk/check"):
        desk.headline.fill(GUILTY)
        desk.copy(desk.headline, keys)
    expect(question).to_contain_text("Checking")
    assert desk.clipboard() == offered
    answer(held[0], graded)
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
    held = desk.hold_checks()
    with desk.page.expect_request("**/desk/check"):
        desk.headline.fill(OWN)
        desk.headline.evaluate("(field) => field.setSelectionRange(0, 7)")
        desk.headline.press("ControlOrMeta+c")
        assert desk.clipboard() == OWN[:7]
        desk.copy(desk.headline)
    expect(desk.page.locator("#copying")).to_contain_text("Checking")
    answer(held[0], graded)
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
    expect(desk.page.get_by_label("Slot")).to_be_hidden()
    expect(desk.page.get_by_label("Slot").locator("option")).to_have_count(4)
    expect(desk.page.locator("#brands option[value=Courier]")).to_have_count(1)


def test_signing_out_ends_access_and_removes_the_copy(desk):
    (other_tab := desk.page.context.new_page()).goto("/desk")
    desk.page.once("dialog", lambda dialog: dialog.accept())
    desk.press("Sign out")
    expect(desk.page.get_by_role("heading", name="Sign in")).to_be_visible()
    expect(other_tab.get_by_role("heading", name="Sign in")).to_be_visible()
    assert desk.page.reload().status == 200
    assert desk.page.evaluate("localStorage.length") == 0
    assert desk.page.goto("/desk").status == 401
