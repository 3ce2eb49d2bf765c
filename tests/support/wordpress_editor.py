"""Someone at work in WordPress's block editor, of any version, with the plug-in's sidebar."""

import re

from playwright.sync_api import expect

from tests.support.places import ARTICLE
from tests.support.wordpress import PASSWORD

_IS_READY = """() => window.wp?.data?.select('core/editor')?.getCurrentPostId() && (
    document.querySelector('.editor-post-title, iframe[name=editor-canvas]'))"""
_IS_SAVED = """() => !wp.data.select('core/editor').isSavingPost()
    && !wp.data.select('core/editor').isEditedPostDirty()
    && !wp.data.select('core/edit-post').isSavingMetaBoxes()"""
_HAS_SIDEBAR = """() => wp.data.select('core/edit-post').getActiveGeneralSidebarName()
    === 'headsmith/headlines'"""
_PASTE = "(html) => wp.data.dispatch('core/block-editor').resetBlocks(wp.blocks.parse(html))"


def paragraphs(text):
    each = "<!-- wp:paragraph --><p>{}</p><!-- /wp:paragraph -->"
    return "".join(each.format(paragraph) for paragraph in text.split("\n\n"))


STORY = paragraphs(ARTICLE)


class Editor:
    def __init__(self, page, site):
        self.page, self._site = page, site
        page.set_default_timeout(60_000)
        self.sidebar = page.locator(".components-panel.headsmith")
        self.suggestions = self.sidebar.locator(".headsmith-headline:has(button)")
        self.error = self.sidebar.locator(".components-notice")

    def sign_in(self, user):
        form = {"log": user, "pwd": PASSWORD}
        self.page.request.post("/wp-login.php", form=form, max_redirects=0)

    @property
    def canvas(self):
        """Later versions have the post in a frame."""
        frame = self.page.locator("iframe[name=editor-canvas]")
        return frame.content_frame if frame.count() else self.page

    @property
    def title(self):
        return self.canvas.get_by_role("textbox", name="Add title")

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def press(self, name):
        self.button(name).click()

    def notice(self, text):
        return self.page.locator(".components-notice__content", has_text=text)

    def open(self, number=None):
        path = f"post.php?action=edit&post={number}" if number else "post-new.php"
        self.page.goto(f"/wp-admin/{path}")
        self.page.wait_for_function(_IS_READY)

    def write(self, title, blocks=STORY):
        """Start a post, and leave it unsaved."""
        self.open()
        self.title.fill(title)
        self.page.evaluate(_PASTE, blocks)

    def retype(self, old, new):
        paragraph = self.canvas.locator("p.rich-text", has_text=old)
        paragraph.fill(paragraph.inner_text().replace(old, new))

    def open_sidebar(self):
        """Through the menu, since a phone has no H button. It may be open from the last visit."""
        if not self.page.evaluate(_HAS_SIDEBAR):
            top_bar = self.page.get_by_role("region", name="Editor top bar")
            top_bar.get_by_role("button", name="Options", exact=True).click()
            self.page.get_by_role("menuitemcheckbox", name="Headsmith").click()
            if self.page.get_by_role("menu", name="Options").is_visible():
                self.page.keyboard.press("Escape")
        expect(self.sidebar).to_be_visible()

    def close_sidebar(self):
        self.page.get_by_role("button", name=re.compile("^Close (plugin|Headsmith)")).click()

    def choose(self, slot):
        self.sidebar.get_by_label("What to write").select_option(label=slot)

    def ask(self, name):
        """Press one of the sidebar's buttons, and wait for the answer."""
        with self.page.expect_response(re.compile(r"headsmith.*(suggest|check)(&|$)")):
            self.press(name)
        expect(self.sidebar.get_by_text("Asking Headsmith")).to_have_count(0)

    def suggest(self):
        self.open_sidebar()
        self.ask("Suggest headlines")
        expect(self.suggestions.first).to_be_visible()

    def use(self, text):
        button = self.suggestions.filter(has_text=text).get_by_role("button")
        button.click()
        expect(button).to_have_text("In use")

    def post(self):
        """As it was last saved."""
        return self.page.evaluate("wp.data.select('core/editor').getCurrentPost()")

    def stored(self):
        """The post's status and title in the database."""
        code = (
            f'$post = get_post({self.post()["id"]}); echo "$post->post_status: $post->post_title";'
        )
        return self._site.php(code)

    def save_draft(self):
        self.press("Save draft")
        self.page.wait_for_function(_IS_SAVED)

    def press_publish(self):
        self.press("Publish")
        panel = self.page.locator(".editor-post-publish-panel")
        panel.get_by_role("button", name="Publish", exact=True).click()

    def press_update(self):
        self.page.get_by_role("button", name=re.compile("^(Update|Save)$")).click()

    def publish(self):
        self.press_publish()
        expect(self.page.get_by_text("is now live")).to_be_visible()
        return self.post()
