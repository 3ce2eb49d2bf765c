"""The plug-in's zip, on real WordPress in a real browser. The tests share one site, in order."""

import subprocess
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

from tests.support.browser import browser_page
from tests.support.llm_stub import HEADLINES, llm_stub
from tests.support.places import ARTICLE, ROOT
from tests.support.processes import free_port, server_process, until
from tests.support.scripted_grader import GUILTY, SENTENCE, grading_proxy, with_nothing_to_offer
from tests.support.wordpress import PASSWORD, wordpress

pytestmark = pytest.mark.system
expect.set_options(timeout=30_000)

TOKEN, SETTINGS = "the-plugins-secret", "/wp-admin/options-general.php?page=headsmith"
TITLE = "() => wp.data.select('core/editor').getEditedPostAttribute('title')"
NOTICES = ".components-editor-notices__dismissible"
CALL = """([id, nonce]) => fetch(`/?rest_route=/headsmith/v1/posts/${id}/suggest`, {
    method: 'POST', headers: nonce ? {'X-WP-Nonce': nonce} : {},
    body: new URLSearchParams({content: 'The bridge will close.'}),
}).then((response) => response.status)"""


@pytest.fixture(scope="module")
def llm():
    with llm_stub() as stub:
        yield stub


@pytest.fixture(scope="module")
def headsmith_up(llm, tmp_path_factory):
    """Starts Headsmith, always on the same port and database."""
    folder, port = tmp_path_factory.mktemp("headsmith"), free_port()
    (folder / "tokens").write_text(f"analyst\n{TOKEN} suggest,record brands=Courier\n")
    flags = (f"--database={folder / 'db'}", f"--token-file={folder / 'tokens'}", *llm.flags)

    def start():
        return server_process(*flags, f"--http-port={port}", serve=["up"], drain_log=True)

    start.url = f"http://127.0.0.1:{port}"
    return start


@pytest.fixture(scope="module")
def site(tmp_path_factory, headsmith_up):
    subprocess.run(["make", "wordpress"], cwd=ROOT, check=True, capture_output=True)
    with wordpress(tmp_path_factory.mktemp("wordpress")) as running:
        with signed_in(running, "administrator") as page:
            page.goto("/wp-admin/plugin-install.php?tab=upload")
            page.set_input_files("#pluginzip", ROOT / "dist/headsmith.zip")
            page.get_by_role("button", name="Install Now").click()
            page.get_by_role("link", name="Activate Plugin").click()
            page.locator("[data-slug=headsmith]").get_by_role("link", name="Settings").click()
            page.get_by_label("Address", exact=True).fill(headsmith_up.url)
            page.get_by_label("Token").fill(TOKEN)
            page.get_by_role("button", name="Save Changes").click()
            expect(page.get_by_text("Settings saved")).to_be_visible()
        yield running
        assert "plugins/headsmith" not in (running.log.read_text() if running.log.exists() else "")


@contextmanager
def signed_in(site, user):
    with browser_page(site.address) as page:
        page.set_default_timeout(60_000)
        page.request.post("/wp-login.php", form={"log": user, "pwd": PASSWORD}, max_redirects=0)
        yield page


@pytest.fixture
def grader(site, headsmith_up, llm):
    """For one test, the site calls a Headsmith that answers as if it had the grader."""
    llm.reset()
    with headsmith_up(), grading_proxy(headsmith_up.url) as proxy:
        site.define(HEADSMITH_URL=proxy.url, HEADSMITH_TOKEN=TOKEN)
        yield proxy
        site.define()


def write_a_draft(page, title):
    page.goto("/wp-admin/post-new.php")
    page.get_by_role("textbox", name="Add title").fill(title)
    page.keyboard.press("Enter")
    page.keyboard.insert_text(" ".join(ARTICLE.split()))


def suggest_for_a_new_draft(page):
    write_a_draft(page, "Working title")
    if not page.locator(".headsmith").is_visible():
        page.get_by_role("button", name="Headsmith", exact=True).click()
    page.get_by_role("button", name="Suggest headlines").click()


def use(page, text):
    page.locator(".headsmith-headline", has_text=text).get_by_role("button").click()


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def stored(site, page):
    """The open post's status and title in the database."""
    number = page.evaluate("wp.data.select('core/editor').getCurrentPostId()")
    return site.php(f'$post = get_post({number}); echo "$post->post_status: $post->post_title";')


def press_publish(page):
    page.get_by_role("button", name="Publish", exact=True).click()
    page.locator(".editor-post-publish-panel").get_by_role("button", name="Publish").first.click()


def publish(page):
    press_publish(page)
    expect(page.get_by_text("is now live")).to_be_visible()
    return page.evaluate("wp.data.select('core/editor').getCurrentPost()")


def feedback_on(page, server, post):
    answer = page.request.get(
        f"http://{server.http}/v1/feedback", headers={"Authorization": "Bearer analyst"}
    )
    found = [each for each in answer.json()["feedback"] if each["article_id"] == str(post["id"])]
    return found and found[0]


def test_a_suggestion_for_an_unsaved_draft_is_published_and_reaches_the_dashboard(
    site, headsmith_up, llm
):
    with headsmith_up() as server, signed_in(site, "author") as page:
        answers = []
        page.on("requestfinished", lambda request: answers.append(request.response()))
        suggest_for_a_new_draft(page)
        last = page.locator(".headsmith-headline").nth(3)
        expect(last.locator("mark")).to_have_text("77 years")
        expect(last.locator(".headsmith-warning")).to_contain_text("77")
        last.get_by_text("Evidence").click()
        expect(last.locator("blockquote").first).to_contain_text("Bridge")

        use(page, HEADLINES[2])
        assert page.evaluate(TITLE) == HEADLINES[2]
        page.get_by_role("textbox", name="Add title").fill("Typed by hand")
        page.get_by_role("button", name="Undo: back to").click()
        assert page.evaluate(TITLE) == "Working title"
        expect(page.get_by_role("button", name="back to “Typed by hand”")).to_be_visible()
        page.get_by_role("textbox", name="Add title").fill("Bridge shuts for 99 years")
        page.get_by_role("button", name="Check my title").click()
        expect(page.locator(".headsmith mark", has_text="99")).to_be_visible()

        use(page, HEADLINES[1])
        llm.headlines = [*HEADLINES, "Harbour Bridge will close"]
        page.get_by_role("button", name="Show others").click()
        expect(page.locator(".headsmith-text")).to_have_text(["Harbour Bridge will close"])
        llm.reset()
        post = publish(page)
        sent = [
            each.text() for each in answers if "headsmith" in each.url or "post-new" in each.url
        ]
        assert len(sent) > 3
        assert TOKEN not in "".join(sent)

        found = until(lambda: feedback_on(page, server, post))
        assert (found["headline"], found["brand"]) == (HEADLINES[1], "courier")
        page.set_extra_http_headers({"Authorization": "Bearer analyst"})
        page.goto(f"http://{server.http}/")
        expect(page.get_by_role("region", name="Latest picks")).to_contain_text(HEADLINES[1])
        expect(page.locator(".tiles .as_offered")).to_contain_text("1 of 1 article")


def test_publishing_goes_on_without_headsmith_and_the_pick_is_sent_later(site, headsmith_up):
    with signed_in(site, "administrator") as page:
        with headsmith_up() as server:
            suggest_for_a_new_draft(page)
            with page.expect_response(lambda response: "apply" in response.url):
                use(page, HEADLINES[0])
            server.process.terminate()  # So that it stores the generation.
            server.process.wait()
        page.get_by_role("textbox", name="Add title").fill(edited := f"{HEADLINES[0]} \\ <2 “now”")
        page.get_by_role("button", name="Show others").click()
        expect(page.locator(".headsmith .components-notice")).to_contain_text("still publish")
        post = publish(page)
        expect(page.locator(NOTICES)).to_contain_text("because Headsmith could not check it")
        until(lambda: site.php("echo get_option('headsmith_last_failure');"))
        page.goto(SETTINGS)
        page.get_by_role("button", name="Test the saved settings").click()
        expect(page.locator(".notice-error")).to_have_count(2)
        expect(page.locator(".notice-warning")).to_contain_text("1 pick waits to be sent")

        with headsmith_up() as server:
            sooner = """$hook = 'headsmith_send_picks';
                wp_unschedule_event(wp_next_scheduled($hook), $hook) or exit(1);
                wp_schedule_single_event(time(), $hook);"""
            refused = (
                "['id' => 'x', 'article_id' => '1', 'brand' => 'Not ours', 'editor_pick' => []]"
            )
            site.php(
                f"add_post_meta(1, '_headsmith_unsent', {refused});"
            )  # It holds back no other.
            site.php(sooner)  # As if the minute until the next attempt had passed.
            found = until(lambda: page.request.get("/") and feedback_on(page, server, post))
            assert (found["headline"], found["suggested"]) == (edited, True)
            site.php("delete_post_meta(1, '_headsmith_unsent');")
            page.get_by_role("button", name="Test the saved settings").click()
            expect(page.locator(".notice-success")).to_have_count(2)
            expect(page.locator(".notice-warning")).to_have_count(0)
            assert TOKEN not in page.content() + page.request.get("/wp-admin/options.php").text()


def test_markup_stays_text_and_only_those_who_may_edit_a_post_can_ask(site, headsmith_up, llm):
    llm.headlines = [text := "Bridge <script>window.ran = 1</script> &amp; ferry to close"]
    with headsmith_up() as server:
        with signed_in(site, "administrator") as page:  # WordPress does not filter their HTML.
            suggest_for_a_new_draft(page)
            shown = page.locator(".headsmith-text").inner_text()
            assert "<script>" in shown, text
            use(page, "Bridge")
            post = publish(page)
            assert until(lambda: feedback_on(page, server, post))["headline"] == shown
            assert page.evaluate("window.ran") is None
            page.goto(post["link"])
            expect(page.locator("h1.wp-block-post-title")).to_have_text(shown)
            assert page.evaluate("window.ran") is None
            nonce = page.request.get("/wp-admin/admin-ajax.php?action=rest-nonce").text()
            assert [page.evaluate(CALL, [post["id"], each]) for each in (nonce, "")] == [200, 401]
        for user in ("subscriber", "author"):
            with signed_in(site, user) as page:
                assert page.goto(SETTINGS).status == 403
                nonce = page.request.get("/wp-admin/admin-ajax.php?action=rest-nonce").text()
                assert page.evaluate(CALL, [post["id"], nonce]) == 403


def test_a_legal_risk_is_published_only_if_the_editor_insists(site, grader):
    with signed_in(site, "author") as page:
        question, title = page.get_by_role("dialog"), page.get_by_role("textbox", name="Add title")
        write_a_draft(page, GUILTY)
        grader.gate.clear()
        press_publish(page)
        expect(question).to_contain_text("Checking the title")
        assert not stored(site, page).startswith("publish")
        grader.gate.set()
        expect(question.locator(".headsmith-warning").first).to_contain_text("Legal risk: ")
        expect(question.locator(".headsmith-warning").first).to_contain_text(SENTENCE)
        expect(question.locator("mark", has_text="99")).not_to_have_text(GUILTY)

        press(page, "Go back")
        panel = page.locator(".editor-post-publish-panel")
        expect(panel.locator(".headsmith-legal")).to_contain_text(SENTENCE)
        panel.get_by_role("button", name="Cancel").click()
        page.evaluate("wp.data.dispatch('core/editor').autosave()")
        assert stored(site, page) == f"draft: {GUILTY}"
        title.fill(risky := f"{GUILTY} in May")
        grader.gate.clear()  # A draft waits for no check.
        press(page, "Save draft")
        until(lambda: stored(site, page) == f"draft: {risky}")
        grader.gate.set()

        press_publish(page)
        press(page, "Publish anyway")
        expect(page.get_by_text("is now live")).to_be_visible()
        assert stored(site, page) == f"publish: {risky}"
        assert "Harbour Bridge" in page.evaluate(
            "wp.data.select('core/editor').getCurrentPost().content"
        )

        # An update has no pre-publish panel. It asks about a new risk, and not the accepted one.
        press(page, "Close panel")
        page.evaluate("wp.data.dispatch('core/editor').editPost({slug: 'cables'})")
        with page.expect_response(
            lambda response: response.request.method == "POST" and "wp%2Fv2%2Fposts" in response.url
        ):
            press(page, "Update")
        title.fill("Mayor stole the cables")
        press(page, "Update")
        expect(question).to_contain_text(SENTENCE)
        page.keyboard.press("Escape")
        expect(page.locator(NOTICES)).to_contain_text("You went back")
        assert page.evaluate(TITLE) == "Mayor stole the cables"
        assert stored(site, page) == f"publish: {risky}"
        title.fill(HEADLINES[0])
        press(page, "Update")
        until(lambda: stored(site, page) == f"publish: {HEADLINES[0]}")
        expect(page.locator(NOTICES)).not_to_contain_text("No legal check")


def test_scheduling_asks_too_and_a_silent_headsmith_need_not_be_waited_for(site, grader):
    with signed_in(site, "author") as page:
        write_a_draft(page, GUILTY)
        page.evaluate("wp.data.dispatch('core/editor').editPost({date: '2099-01-01T09:00:00'})")
        press(page, "Schedule…")
        press(page, "Schedule")
        expect(page.get_by_role("dialog")).to_contain_text(SENTENCE)
        press(page, "Go back")
        grader.gate.clear()
        press(page, "Schedule")
        press(page, "Publish without the check")
        until(lambda: stored(site, page) == f"future: {GUILTY}")
        expect(page.locator(NOTICES)).to_contain_text("No legal check ran on this title")


def test_it_says_when_no_legal_check_ran_and_when_there_is_nothing_to_offer(site, grader):
    with signed_in(site, "author") as page:
        unchecked = page.locator(".headsmith").get_by_text("No legal check ran.")
        suggest_for_a_new_draft(page)
        expect(page.locator(".headsmith-headline").first).to_be_visible()
        expect(unchecked).to_have_count(0)

        grader.rewrite = with_nothing_to_offer
        press(page, "Suggest headlines")
        expect(page.locator(".headsmith")).to_contain_text("no headline good enough to offer")
        expect(page.locator(".headsmith-headline")).to_have_count(0)
        expect(page.get_by_role("button", name="Show others")).to_have_count(0)

        grader.rewrite = lambda _, answer: answer
        press(page, "Suggest headlines")
        expect(unchecked).to_have_count(1)
        press(page, "Check my title")
        expect(unchecked).to_have_count(2)
        publish(page)
        expect(page.locator(NOTICES)).to_contain_text("No legal check ran on this title.")
