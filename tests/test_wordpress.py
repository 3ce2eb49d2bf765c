"""The plug-in's zip, on real WordPress in a real browser: publishing, picks and settings.

The tests share one site and one Headsmith, in order.
"""

import pytest
from playwright.sync_api import expect

from tests.support.llm_stub import HEADLINES
from tests.support.processes import free_port, until
from tests.support.scripted_grader import GUILTY, SENTENCE, with_nothing_to_offer
from tests.support.wordpress_newsroom import SETTINGS, TOKEN, open_newsroom

pytestmark = pytest.mark.system

CALL = """([id, nonce]) => fetch(`/?rest_route=/headsmith/v1/posts/${id}/suggest`, {
    method: 'POST', headers: nonce ? {'X-WP-Nonce': nonce} : {},
    body: new URLSearchParams({content: 'The bridge will close.'}),
}).then((response) => response.status)"""


@pytest.fixture(scope="module")
def opened(tmp_path_factory):
    with open_newsroom(tmp_path_factory.mktemp("newsroom")) as running:
        yield running


@pytest.fixture
def newsroom(opened):
    opened.reset()
    return opened


def test_a_suggestion_for_an_unsaved_draft_is_published_and_reaches_the_dashboard(newsroom):
    with newsroom.editor("author") as editor:
        page, answers = editor.page, []
        page.on("requestfinished", lambda request: answers.append(request.response()))
        editor.write("Working title")
        editor.suggest()
        last = editor.suggestions.nth(3)
        expect(last.locator("mark")).to_have_text("77 years")
        expect(last.locator(".headsmith-warning")).to_contain_text("77")
        last.get_by_text("Evidence").click()
        expect(last.locator("blockquote").first).to_contain_text("Bridge")

        editor.use(HEADLINES[2])
        expect(editor.title).to_have_text(HEADLINES[2])
        editor.title.fill("Typed by hand")
        page.get_by_role("button", name="Undo: back to").click()
        expect(editor.title).to_have_text("Working title")
        expect(page.get_by_role("button", name="back to “Typed by hand”")).to_be_visible()
        editor.title.fill("Bridge shuts for 99 years")
        editor.press("Check my title")
        expect(editor.sidebar.locator("mark", has_text="99")).to_be_visible()

        editor.use(HEADLINES[1])
        newsroom.llm.headlines = [*HEADLINES, "Harbour Bridge will close"]
        editor.press("Show others")
        expect(editor.sidebar.locator(".headsmith-text")).to_have_text(
            ["Harbour Bridge will close"]
        )
        post = editor.publish()
        sent = [
            each.text() for each in answers if "headsmith" in each.url or "post-new" in each.url
        ]
        assert len(sent) > 3
        assert TOKEN not in "".join(sent)

        found = newsroom.picks_for(post, 1)["web"]
        assert (found["headline"], found["brand"]) == (HEADLINES[1], "courier")
        page.set_extra_http_headers({"Authorization": "Bearer analyst"})
        page.goto(newsroom.url)
        expect(page.get_by_role("region", name="Latest picks")).to_contain_text(HEADLINES[1])
        expect(page.locator(".tiles .as_offered")).to_contain_text("1 of 1 article")


def test_publishing_goes_on_without_headsmith_and_the_pick_is_sent_later(newsroom):
    site = newsroom.site
    with newsroom.editor("administrator") as editor:
        page = editor.page
        editor.write("Working title")
        editor.suggest()
        editor.use(HEADLINES[0])
        with newsroom.headsmith_stopped():
            editor.title.fill(edited := f"{HEADLINES[0]} \\ <2 “now”")
            editor.press("Show others")
            expect(editor.error).to_contain_text("still publish")
            post = editor.publish()
            expect(editor.notice("because Headsmith could not check it")).to_be_visible()
            failure = "echo get_option('headsmith_last_failure');"
            until(lambda: page.request.get("/wp-cron.php") and site.php(failure))
            page.goto(SETTINGS)
            editor.press("Save and test")
            expect(page.locator(".notice-error")).to_have_count(2)
            expect(page.locator(".notice-warning")).to_contain_text("1 pick waits to be sent")

        refused = "['id' => 'x', 'article_id' => '1', 'brand' => 'Not ours', 'editor_pick' => []]"
        site.php(f"add_post_meta(1, '_headsmith_unsent', {refused});")  # It holds back no other.
        # As if the minute until the next attempt had passed.
        site.php("""$hook = 'headsmith_send_picks';
            wp_unschedule_event(wp_next_scheduled($hook), $hook) or exit(1);
            wp_schedule_single_event(time(), $hook);""")
        found = newsroom.picks_for(post, 1)["web"]
        assert (found["headline"], found["suggested"]) == (edited, True)
        site.php("delete_post_meta(1, '_headsmith_unsent');")
        editor.press("Save and test")
        expect(page.get_by_text("Suggestions work")).to_be_visible()
        expect(page.get_by_text("Picks can be recorded")).to_be_visible()
        expect(page.locator(".notice-warning")).to_have_count(0)
        assert TOKEN not in page.content() + page.request.get("/wp-admin/options.php").text()


def test_a_pick_that_headsmith_sets_aside_is_kept_and_shown_with_its_cause(newsroom):
    with newsroom.editor("administrator") as editor:
        page = editor.page
        editor.write("Bridge " * 200)
        editor.suggest()
        post = editor.publish()
        state = f"echo get_post_meta({post['id']}, '_headsmith_unsent', true)['set_aside'] ?? '';"
        until(lambda: page.request.get("/wp-cron.php") and newsroom.site.php(state))
        page.goto(SETTINGS)
        set_aside = page.locator(".notice-error")
        expect(set_aside).to_contain_text(f"set aside a pick (post {post['id']})")
        expect(set_aside).to_contain_text("1,399 characters")
        expect(page.get_by_text("waits to be sent")).to_have_count(0)

        newsroom.site.php(f"wp_update_post(['ID' => {post['id']}, 'post_title' => 'Bridge shut']);")
        assert newsroom.picks_for(post, 1)["web"]["headline"] == "Bridge shut"
        page.reload()
        expect(set_aside).to_have_count(0)


def test_the_connection_test_tries_what_is_typed_and_names_the_setting_to_mend(newsroom):
    with newsroom.editor("administrator") as editor:
        page = editor.page
        errors, address = page.locator(".notice-error"), page.get_by_label("Address", exact=True)

        def try_out(url, token):
            address.fill(url)
            page.get_by_label("Token").fill(token)
            with page.expect_navigation():
                editor.press("Save and test")

        page.goto(SETTINGS)
        page.get_by_label("Brand").fill("Courier")
        try_out(nowhere := f"http://127.0.0.1:{free_port()}", "")
        expect(errors).to_contain_text(["Nothing was saved"])
        expect(page.get_by_text("Suggestions work")).to_have_count(0)
        expect(address).to_have_value(nowhere)
        expect(page.get_by_label("Brand")).to_have_value("Courier")

        newsroom.relay.impostor = {"ok": True, "model_version": "1"}
        for url, token, cause in [
            (nowhere, TOKEN, "does not answer at this address"),
            (f"http://{newsroom.server.grpc}", TOKEN, "that this is its HTTP port"),
            (newsroom.relay.url, TOKEN, "not as Headsmith does"),
            (newsroom.url, "a-wrong-token", "does not accept the token"),
        ]:
            try_out(url, token)
            expect(errors).to_contain_text([cause, cause])
            assert "header" not in " ".join(errors.all_inner_texts()).lower()

        newsroom.relay.reset()
        try_out(newsroom.relay.url, TOKEN)
        expect(page.get_by_text("Suggestions work")).to_be_visible()
        assert newsroom.relay.last("/v1/check")["article"]["brand"] == "Courier"


def test_markup_stays_text_and_only_those_who_may_edit_a_post_can_ask(newsroom):
    newsroom.llm.headlines = [text := "Bridge <script>window.ran = 1</script> &amp; ferry to close"]
    with newsroom.editor("administrator") as editor:  # WordPress does not filter their HTML.
        page = editor.page
        editor.write("Working title")
        editor.suggest()
        shown = page.locator(".headsmith-text").inner_text()
        assert "<script>" in shown, text
        editor.use("Bridge")
        post = editor.publish()
        assert newsroom.picks_for(post, 1)["web"]["headline"] == shown
        assert page.evaluate("window.ran") is None
        page.goto(post["link"])
        expect(page.locator("h1.wp-block-post-title")).to_have_text(shown)
        assert page.evaluate("window.ran") is None
        nonce = page.request.get("/wp-admin/admin-ajax.php?action=rest-nonce").text()
        assert [page.evaluate(CALL, [post["id"], each]) for each in (nonce, "")] == [200, 401]
        for user in ("subscriber", "author"):
            editor.sign_in(user)
            assert page.goto(SETTINGS).status == 403
            nonce = page.request.get("/wp-admin/admin-ajax.php?action=rest-nonce").text()
            assert page.evaluate(CALL, [post["id"], nonce]) == 403


def test_a_legal_risk_is_published_only_if_the_editor_insists(newsroom):
    gate = newsroom.relay.gate
    with newsroom.editor("author") as editor:
        page, question = editor.page, editor.page.get_by_role("dialog")
        editor.write(GUILTY)
        gate.clear()
        editor.press_publish()
        expect(question).to_contain_text("Checking the title")
        assert not editor.stored().startswith("publish")
        gate.set()
        expect(question.locator(".headsmith-warning").first).to_contain_text("Legal risk: ")
        expect(question.locator(".headsmith-warning").first).to_contain_text(SENTENCE)
        expect(question.locator("mark", has_text="99")).not_to_have_text(GUILTY)

        editor.press("Go back")
        panel = page.locator(".editor-post-publish-panel")
        expect(panel.locator(".headsmith-legal")).to_contain_text(SENTENCE)
        panel.get_by_role("button", name="Cancel").click()
        page.evaluate("wp.data.dispatch('core/editor').autosave()")
        assert editor.stored() == f"draft: {GUILTY}"
        editor.title.fill(risky := f"{GUILTY} in May")
        gate.clear()  # A draft waits for no check.
        editor.save_draft()
        assert editor.stored() == f"draft: {risky}"
        gate.set()

        editor.press_publish()
        editor.press("Publish anyway")
        expect(page.get_by_text("is now live")).to_be_visible()
        assert editor.stored() == f"publish: {risky}"
        assert "Harbour Bridge" in editor.post()["content"]

        # An update has no pre-publish panel. It asks about a new risk, and not the accepted one.
        editor.press("Close panel")
        page.evaluate("wp.data.dispatch('core/editor').editPost({slug: 'cables'})")
        editor.press_update()
        until(lambda: editor.post()["slug"] == "cables")
        editor.title.fill("Mayor stole the cables")
        editor.press_update()
        expect(question).to_contain_text(SENTENCE)
        page.keyboard.press("Escape")
        expect(editor.notice("You went back")).to_be_visible()
        expect(editor.title).to_have_text("Mayor stole the cables")
        assert editor.stored() == f"publish: {risky}"
        editor.title.fill(HEADLINES[0])
        editor.press_update()
        until(lambda: editor.post()["title"] == HEADLINES[0])
        expect(editor.notice("No legal check")).to_have_count(0)


def test_scheduling_asks_too_and_a_silent_headsmith_need_not_be_waited_for(newsroom):
    with newsroom.editor("author") as editor:
        page = editor.page
        schedule = page.locator(".editor-post-publish-panel").get_by_role("button", name="Schedule")
        editor.write(GUILTY)
        page.evaluate("wp.data.dispatch('core/editor').editPost({date: '2099-01-01T09:00:00'})")
        page.get_by_role("button", name="Schedule").click()
        schedule.first.click()
        expect(page.get_by_role("dialog")).to_contain_text(SENTENCE)
        editor.press("Go back")
        newsroom.relay.gate.clear()
        schedule.first.click()
        editor.press("Publish without the check")
        until(lambda: editor.post()["status"] == "future")
        assert editor.stored() == f"future: {GUILTY}"
        expect(editor.notice("No legal check ran on this title")).to_be_visible()


def test_it_says_when_no_legal_check_ran_and_when_there_is_nothing_to_offer(newsroom):
    with newsroom.editor("author") as editor:
        unchecked = editor.sidebar.get_by_text("No legal check ran.")
        editor.write("Working title")
        editor.suggest()
        expect(unchecked).to_have_count(0)

        newsroom.relay.rewrite = with_nothing_to_offer
        editor.press("Suggest headlines")
        expect(editor.sidebar).to_contain_text("nothing good enough to offer")
        expect(editor.suggestions).to_have_count(0)
        expect(editor.button("Show others")).to_have_count(0)

        newsroom.relay.rewrite = lambda _, answer: answer
        editor.press("Suggest headlines")
        expect(unchecked).to_have_count(1)
        editor.press("Check my title")
        expect(unchecked).to_have_count(2)
        editor.publish()
        expect(editor.notice("No legal check ran on this title.")).to_be_visible()
