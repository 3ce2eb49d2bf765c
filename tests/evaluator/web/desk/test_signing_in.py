"""Who sees a browser's drafts, as editors sign in and out."""

from playwright.sync_api import expect

from tests.support.desk import OWN, Desk
from tests.support.places import ARTICLE


def test_signing_out_ends_access_and_removes_the_copy(desk):
    (other_tab := desk.page.context.new_page()).goto("/desk")
    expect(other_tab.get_by_label("Article", exact=True)).to_be_visible()
    cookies = desk.page.context.cookies()
    desk.page.once("dialog", lambda dialog: dialog.accept())
    desk.press("Sign out")
    expect(desk.page.get_by_role("heading", name="Sign in")).to_be_visible()
    expect(other_tab.get_by_role("heading", name="Sign in")).to_be_visible()
    assert desk.page.reload().status == 200
    assert desk.page.evaluate("localStorage.length") == 0
    desk.page.context.add_cookies(cookies)
    assert desk.page.goto("/desk").status == 401


def test_after_a_sign_in_lapses_only_its_holder_gets_the_draft_back(desk):
    desk.headline.fill(OWN)
    (left_open := Desk(desk.page.context.new_page(), desk.llm)).page.goto("/desk")
    left_open.page.get_by_label("Open story").select_option(index=1)
    expect(left_open.article).to_have_value(ARTICLE)
    desk.page.context.clear_cookies()
    desk.press("Suggest headlines")
    desk.says("You are signed out")

    desk.sign_in("another")
    for tab in (desk, left_open):
        expect(tab.page.get_by_label("Open story").locator("option")).to_have_text(
            ["A new article"]
        )
        expect(tab.article).to_be_empty()
        expect(tab.headline).to_be_empty()
    desk.press("Sign out")
    expect(desk.page.get_by_role("heading", name="Sign in")).to_be_visible()
    left_open.page.close()

    desk.sign_in()
    expect(desk.article).to_have_value(ARTICLE)
    expect(desk.headline).to_have_value(OWN)
