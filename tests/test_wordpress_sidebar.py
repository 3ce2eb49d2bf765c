"""The plug-in's sidebar, on real WordPress in a real browser. The tests share one newsroom."""

import json

import pytest
from playwright.sync_api import expect

from tests.support.llm_stub import HEADLINES
from tests.support.processes import until
from tests.support.wordpress_editor import STORY, paragraphs
from tests.support.wordpress_newsroom import open_newsroom

pytestmark = pytest.mark.system

OWN = "Council votes to close the Harbour Bridge to cars for two years after salt damage"
FILLED = {
    "web": "Harbour Bridge closure brings 11-mile detour",
    "standfirst": "The Harbour Bridge will shut on 3 March, and drivers face a detour of 11 miles.",
    "seo": "Harbour Bridge to close to cars for two years",
    "description": "The city council voted to close the Harbour Bridge to cars for two years.",
}
ALERT = "Bridge to shut on 3 March"
NOTHING_FLAGGED = "Nothing was flagged"
CHANGED = "The article has changed since"
SIGNED_OUT = "Your WordPress sign-in has expired"


@pytest.fixture(scope="module")
def opened(tmp_path_factory):
    with open_newsroom(tmp_path_factory.mktemp("newsroom")) as running:
        yield running


@pytest.fixture
def newsroom(opened):
    opened.reset()
    return opened


def add_post(site, **fields):
    fields = json.dumps({"post_author": 1, "post_status": "publish"} | fields).encode().hex()
    return int(site.php(f"echo wp_insert_post(json_decode(hex2bin('{fields}'), true));"))


def add_pattern(site, text):
    """The id of a new synced pattern, and the block that shows it."""
    number = add_post(site, post_type="wp_block", post_title="Facts", post_content=paragraphs(text))
    return number, f'<!-- wp:block {{"ref":{number}}} /-->'


def sent_picks(newsroom, post):
    """Wait for the title's pick, and return all that WordPress sent for the post."""
    newsroom.picks_for(post, 1)
    events = [e for request in newsroom.relay.requests("/v1/events") for e in request["events"]]
    by_id = {each["id"]: each for each in events}  # Two runs of WP-Cron may send the same one.
    return [each["editor_pick"] for each in by_id.values() if each["article_id"] == str(post["id"])]


@pytest.mark.parametrize("width", [1280, 390])
def test_an_editor_steers_and_fills_every_field(newsroom, width):
    newsroom.site.define(WITH_YOAST=True)
    llm, relay = newsroom.llm, newsroom.relay
    clipboard = ["clipboard-read", "clipboard-write"]
    with newsroom.editor("author", width=width, permissions=clipboard) as editor:
        page, sidebar = editor.page, editor.sidebar
        keyword, length = sidebar.get_by_label("Keyword"), sidebar.get_by_label("Max. length")
        editor.write(OWN.replace("two", "five"))
        page.evaluate("wp.data.dispatch('yoast-seo/editor').setFocusKeyword('Harbour Bridge')")
        editor.open_sidebar()
        expect(keyword).to_have_value("Harbour Bridge")

        editor.ask("Improve mine")
        expect(sidebar.locator(".headsmith-own mark")).to_contain_text("five")
        expect(editor.suggestions).to_contain_text(["Harbour Bridge"] * 2)
        assert relay.last("/v1/generate")["headline"] == OWN.replace("two", "five")
        editor.close_sidebar()
        editor.title.fill(OWN)
        editor.open_sidebar()
        expect(sidebar.locator(".headsmith-own")).to_have_count(0)

        editor.ask("Shorten to fit")  # A title has no limit, so it loses a third.
        asked = relay.last("/v1/generate")
        assert (asked["headline"], asked["rules"]["max_chars"]) == (OWN, 54)
        length.fill("38")
        editor.ask("Shorten to fit")
        expect(editor.suggestions).to_contain_text([HEADLINES[0]])
        expect(editor.suggestions).to_contain_text("37 characters")
        length.fill("10")
        editor.ask("Shorten to fit")
        expect(editor.error).to_contain_text("would take 14 characters, and the limit is 10")
        length.fill("sixty")
        editor.ask("Suggest headlines")
        expect(editor.error).to_contain_text("The length must be a number")
        length.fill("")

        editor.choose(
            "SEO title"
        )  # Yoast's template stands for the title, which is over the limit.
        llm.headlines = [FILLED["seo"], OWN]
        editor.ask("Shorten to fit")
        asked = relay.last("/v1/generate")
        assert (asked["slot"], asked["headline"]) == ("seo", OWN)
        assert "max_chars" not in asked["rules"]
        expect(editor.suggestions).to_have_count(1)
        editor.use(FILLED["seo"])

        editor.choose("Title")
        sidebar.get_by_label("Instructions").fill("Lead on the detour")
        llm.headlines = [FILLED["web"]]
        editor.ask("Suggest headlines")
        asked = relay.last("/v1/generate")
        assert (asked["instructions"], asked.get("headline")) == ("Lead on the detour", None)
        expect(editor.suggestions.locator(".headsmith-about")).to_contain_text("Leads on ")
        editor.use(FILLED["web"])

        for label, slot in [("Excerpt", "standfirst"), ("Meta description", "description")]:
            editor.choose(label)
            llm.headlines = [FILLED[slot]]
            editor.ask("Suggest sentences")
            asked = relay.last("/v1/generate")
            assert (asked["slot"], asked["rules"]["require"]) == (slot, ["Harbour Bridge"])
            assert asked["article"]["lead"] == ""  # Headsmith's own excerpt is no evidence.
            editor.use(FILLED[slot])

        editor.choose("Push alert")
        expect(keyword).to_have_value("")
        llm.headlines = [ALERT]
        editor.ask("Suggest headlines")
        editor.press("Copy")
        expect(editor.button("Copied")).to_be_visible()
        assert page.evaluate("navigator.clipboard.readText()") == ALERT
        assert sidebar.evaluate("(each) => each.scrollWidth <= each.clientWidth")

        editor.close_sidebar()
        post = editor.publish()
        picks = newsroom.picks_for(post, 4)
        assert {slot: pick["headline"] for slot, pick in picks.items()} == FILLED
        assert (post["title"], post["excerpt"]) == (FILLED["web"], FILLED["standfirst"])
        meta = json.loads(newsroom.site.php(f"echo json_encode(get_post_meta({post['id']}));"))
        assert meta["_yoast_wpseo_title"] == [FILLED["seo"]]
        assert meta["_yoast_wpseo_metadesc"] == [FILLED["description"]]


def test_what_a_model_cannot_do_is_off_and_says_why(newsroom):
    newsroom.relay.model = {"takes_instructions": False}
    with newsroom.editor("author") as editor:
        editor.write(OWN)
        editor.suggest()
        expect(editor.sidebar).to_contain_text("cannot follow instructions")
        expect(editor.sidebar.get_by_label("Instructions")).to_be_disabled()
        expect(editor.button("Improve mine")).to_be_disabled()
        expect(editor.button("Shorten to fit")).to_be_disabled()
        editor.choose("Excerpt")
        expect(editor.button("Suggest sentences")).to_be_disabled()
        editor.choose("SEO title")  # Without Yoast, it is copied.
        editor.ask("Suggest headlines")
        expect(editor.suggestions.first.get_by_role("button")).to_have_text("Copy")


def test_no_finding_outlives_the_text_that_it_is_about(newsroom):
    newsroom.llm.headlines = [title := "Council votes 31 to 12 for bridge & cable work"]
    with newsroom.editor("author") as editor:
        sidebar = editor.sidebar
        editor.write("Working title", STORY + paragraphs("Maps & fares are online."))
        editor.suggest()
        editor.use(title)
        editor.save_draft()  # For an author, WordPress stores "&" as "&amp;".
        assert "&amp;" in editor.stored()
        expect(editor.button("In use")).to_be_visible()
        editor.open(number := editor.post()["id"])
        editor.open_sidebar()
        expect(editor.button("In use")).to_be_visible()
        editor.ask("Check my title")
        expect(sidebar.get_by_text(NOTHING_FLAGGED)).to_be_in_viewport()

        editor.retype("31 to 12", "31 to 7")
        expect(sidebar.get_by_text(CHANGED)).to_have_count(2)
        expect(sidebar).not_to_contain_text(NOTHING_FLAGGED)
        expect(sidebar.get_by_text("Evidence")).to_have_count(0)
        expect(editor.suggestions).to_have_count(0)
        editor.save_draft()
        editor.open(number)
        editor.open_sidebar()
        expect(sidebar.get_by_text(CHANGED)).to_have_count(1)
        editor.ask("Check them again")
        expect(editor.suggestions.locator("mark")).to_contain_text("12")

        editor.retype("31 to 7", "31 to 12")
        editor.press("Publish")
        panel = editor.page.locator(".editor-post-publish-panel")
        expect(panel).to_contain_text(NOTHING_FLAGGED)
        editor.retype("31 to 12", "31 to 8")
        expect(editor.page.get_by_text(NOTHING_FLAGGED)).to_have_count(0)


def test_suggestions_that_an_earlier_release_stored_open_and_can_be_checked_again(newsroom):
    number = add_post(newsroom.site, post_title="Old", post_content=STORY, post_status="draft")
    old = {"id": "s", "text": HEADLINES[3], "warnings": [], "evidence": []}
    stored = json.dumps({number: [{"generation_id": "g", "suggestions": [old]}]})
    newsroom.site.php(f"""
        add_post_meta({number}, '_headsmith_generations', json_decode('{stored}', true));
        add_post_meta({number}, '_headsmith_applied', 's');""")
    with newsroom.editor("administrator") as editor:
        editor.open(number)
        editor.open_sidebar()
        expect(editor.sidebar).to_contain_text(HEADLINES[3])
        editor.ask("Check them again")
        expect(editor.suggestions.locator("mark")).to_have_text("77 years")
        editor.use(HEADLINES[3])


def test_a_check_sees_all_that_a_reader_sees_of_the_story_and_no_other_post(newsroom):
    add_post(newsroom.site, post_title="Zoo has 707 penguins")
    pattern, synced = add_pattern(newsroom.site, "The tunnel takes 303 buses.")
    picture = add_post(newsroom.site, post_type="attachment", post_excerpt="A queue of 606 vans.")
    blocks = f"""
        <!-- wp:image --><figure class="wp-block-image"><img src="/a.png" alt=""/>
        <figcaption class="wp-element-caption">FILE - Some 101 divers. (AP Photo/A. Lens)
        </figcaption></figure><!-- /wp:image -->{STORY}
        <!-- wp:pullquote --><figure class="wp-block-pullquote"><blockquote>
        <p>We will lose 202 jobs</p><cite>Ottoline Varga</cite></blockquote></figure>
        <!-- /wp:pullquote -->{synced}
        <!-- wp:shortcode -->[caption width="9"]<img src="/b.png"> All 404 lamps.[/caption]
        <!-- /wp:shortcode -->
        <!-- wp:html --><aside>It has 505 rivets.</aside><!-- /wp:html -->
        <!-- wp:latest-posts /-->"""
    with newsroom.editor("administrator") as editor:
        title = "Varga: 101 divers, 202 jobs, 303 buses, 404 lamps, 505 rivets, 606 vans, "
        title += "707 penguins, 808 bolts"
        editor.write(title, blocks)
        change = "(edits) => wp.data.dispatch('core/editor').editPost(edits)"
        footnotes = json.dumps([{"id": "a", "content": "It has 808 bolts."}])
        editor.page.evaluate(change, {"featured_media": picture, "meta": {"footnotes": footnotes}})
        expect(editor.canvas.get_by_text("The tunnel takes 303 buses.")).to_be_visible()
        editor.open_sidebar()
        editor.ask("Check my title")
        flagged = editor.sidebar.locator("mark")
        expect(flagged).to_contain_text(["707"])
        expect(flagged).to_have_count(1)
        body = newsroom.relay.last("/v1/check")["article"]["body"]
        assert body.index("The city council") < body.index("101 divers")

        # A change to the pattern counts before it is saved.
        change = """([id, content]) => wp.data.dispatch('core').editEntityRecord(
            'postType', 'wp_block', id, {content, blocks: wp.blocks.parse(content)})"""
        editor.page.evaluate(change, [pattern, paragraphs("The tunnel takes 30 buses.")])
        expect(editor.sidebar).to_contain_text(CHANGED)
        editor.ask("Check my title")
        expect(flagged).to_contain_text(["303", "707"])


@pytest.mark.parametrize("undo", ["Undo: back to “Harbour Bridge to close”", "Undo"])
def test_an_undone_suggestion_is_not_reported_as_edited(newsroom, undo):
    """The first button is the sidebar's, and the second is WordPress's."""
    number = add_post(
        newsroom.site, post_title="Harbour Bridge to close", post_content=STORY, post_status="draft"
    )
    with newsroom.editor("administrator") as editor:
        editor.open(number)
        editor.suggest()
        editor.use(HEADLINES[0])
        editor.press(undo)
        expect(editor.title).to_have_text("Harbour Bridge to close")
        editor.title.fill("Harbour Bridge to close in March")
        [pick] = sent_picks(newsroom, editor.publish())
        assert pick["published_headline"] == "Harbour Bridge to close in March"
        assert "suggestion_id" not in pick


def test_a_cancelled_request_is_not_reported_as_rejected(newsroom):
    relay = newsroom.relay
    with newsroom.editor("author") as editor:
        editor.write(OWN)
        editor.open_sidebar()
        relay.gate.clear()
        editor.press("Suggest headlines")
        until(lambda: editor.page.title() and relay.requests("/v1/generate"))
        editor.press("Cancel")
        expect(editor.sidebar.get_by_text("Asking Headsmith")).to_have_count(0)
        relay.gate.set()
        post = editor.publish()
        meta = json.loads(newsroom.site.php(f"echo json_encode(get_post_meta({post['id']}));"))
        assert [key for key in meta if "headsmith" in key] == []
        expect(editor.suggestions).to_have_count(0)


def test_a_synced_pattern_is_never_taken_for_the_post(newsroom):
    pattern, synced = add_pattern(newsroom.site, "The tunnel takes 303 buses.")
    with newsroom.editor("administrator") as editor:
        page = editor.page
        editor.write("Working title", synced + STORY)
        editor.suggest()
        # WordPress 6.1 has no "Edit original", so there the test changes the editor's post itself.
        has_button = newsroom.site.php("echo version_compare($wp_version, '6.5', '>=');")
        switch = """([type, id]) => wp.data.dispatch('core/editor').setupEditorState(
            wp.data.select('core').getEntityRecord('postType', type, id))"""
        number = editor.post()["id"]
        expect(editor.canvas.get_by_text("The tunnel takes 303 buses.")).to_be_visible()
        if has_button:
            editor.canvas.locator("[data-type='core/block']").click()
            editor.press("Edit original")
        else:
            page.evaluate(switch, ["wp_block", pattern])
        until(lambda: editor.post()["id"] == pattern)
        editor.open_sidebar()
        expect(editor.sidebar).to_contain_text("Go back to the post")
        expect(editor.button("Use as title")).to_have_count(0)

        if has_button:
            editor.press("Back")
        else:
            page.evaluate(switch, ["post", number])
        until(lambda: editor.post()["id"] == number)
        editor.open_sidebar()
        editor.use(HEADLINES[0])
        expect(editor.title).to_have_text(HEADLINES[0])
        name = (
            "(id) => wp.data.select('core').getEditedEntityRecord('postType', 'wp_block', id).title"
        )
        assert page.evaluate(name, pattern) == "Facts"

        page.goto(f"/wp-admin/post.php?action=edit&post={pattern}")
        assert page.evaluate("window.headsmith") is None


def test_an_expired_sign_in_is_named_and_loses_nothing(newsroom):
    with newsroom.editor("author") as editor:
        editor.write("Working title")
        editor.suggest()
        editor.page.context.clear_cookies()
        editor.use(HEADLINES[0])
        editor.title.fill(edited := f"{HEADLINES[0]} from March")
        editor.press("Check my title")
        expect(editor.error).to_contain_text(SIGNED_OUT)
        expect(editor.error.get_by_role("link", name="Sign in")).to_be_visible()
        editor.press_publish()
        expect(editor.notice(f"Publishing failed. {SIGNED_OUT}")).to_be_visible()

        editor.sign_in("author")
        panel = editor.page.locator(".editor-post-publish-panel")
        panel.get_by_role("button", name="Publish", exact=True).click()
        expect(editor.page.get_by_text("is now live")).to_be_visible()
        [pick] = sent_picks(newsroom, editor.post())
        assert pick["published_headline"] == edited
        assert pick["suggestion_id"]


def test_a_draft_is_read_ahead_while_the_sidebar_is_open_and_again_when_it_changes(newsroom):
    relay = newsroom.relay
    with newsroom.editor("administrator") as editor:
        editor.write(OWN)
        editor.open_sidebar()
        until(lambda: relay.requests("/v1/read-ahead"))
        editor.retype("two years", "seven years")
        until(lambda: "seven years" in relay.last("/v1/read-ahead")["article"]["body"])
        editor.ask("Suggest headlines")
        assert relay.last("/v1/read-ahead")["article"] == relay.last("/v1/generate")["article"]
