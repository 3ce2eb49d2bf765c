"""A WordPress site with the plug-in's zip installed, and the Headsmith that it calls."""

import json
import shutil
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path
from urllib.request import Request, urlopen

from playwright.sync_api import expect

from tests.support.browser import browser_page
from tests.support.llm_stub import llm_stub
from tests.support.places import ROOT
from tests.support.processes import free_port, server_process, until
from tests.support.wordpress import wordpress
from tests.support.wordpress_editor import Editor
from tests.support.wordpress_relay import relay_to

TOKEN, SETTINGS = "the-plugins-secret", "/wp-admin/options-general.php?page=headsmith"


@contextmanager
def open_newsroom(folder):
    with ExitStack() as stack:
        newsroom = Newsroom(folder, stack)
        yield newsroom
        log = newsroom.site.log
        assert "plugins/headsmith" not in (log.read_text() if log.exists() else "")


class Newsroom:
    """The `site` calls the `relay`, which calls the `server`, whose writer is the stub `llm`."""

    def __init__(self, folder, stack):
        self._folder, self._stack, self._port = folder, stack, free_port()
        self.url = f"http://127.0.0.1:{self._port}"
        (folder / "tokens").write_text(f"analyst\n{TOKEN} suggest,record brands=Courier\n")
        self.llm = stack.enter_context(llm_stub())
        self._start_headsmith()
        self.relay = stack.enter_context(relay_to(self.url))
        self.site = stack.enter_context(wordpress(folder))
        stand_in = Path(__file__).with_name("wordpress_yoast.php")
        shutil.copy(stand_in, self.site.folder / "wp-content/mu-plugins")
        self._install_plugin()

    def reset(self):
        self.llm.reset()
        self.relay.reset()
        self.site.define()
        # Headsmith would not offer a headline that an earlier test has published.
        self.site.php("""$posts = ['post_type' => 'post', 'post_status' => 'publish'];
            $wpdb->update($wpdb->posts, ['post_status' => 'draft'], $posts);""")

    @contextmanager
    def editor(self, user, **window):
        with browser_page(self.site.address, **window) as page:
            editor = Editor(page, self.site)
            editor.sign_in(user)
            yield editor

    @contextmanager
    def headsmith_stopped(self):
        self.server.process.terminate()  # So that it stores its generations.
        self.server.process.wait()
        try:
            yield
        finally:
            self._start_headsmith()

    def picks_for(self, post, count):
        """Wait until Headsmith has so many of the post's picks, and return them by slot."""

        def feedback_for(query):
            token = {"Authorization": "Bearer analyst"}
            with urlopen(Request(f"{self.url}/v1/feedback{query}", headers=token)) as response:
                return json.load(response)["feedback"]

        def arrived():
            urlopen(f"http://{self.site.address}/wp-cron.php").close()  # As any visit would.
            queries = ("", "?slot=standfirst", "?slot=description")  # Sentences must be named.
            feedback = [each for query in queries for each in feedback_for(query)]
            found = {e["slot"]: e for e in feedback if e["article_id"] == str(post["id"])}
            return len(found) == count and found

        return until(arrived)

    def _start_headsmith(self):
        """It always has the same port and database."""
        flags = [f"--database={self._folder / 'db'}", f"--token-file={self._folder / 'tokens'}"]
        flags += [*self.llm.flags, f"--http-port={self._port}"]
        starting = server_process(*flags, serve=["up"], drain_log=True)
        self.server = self._stack.enter_context(starting)

    def _install_plugin(self):
        # Each newsroom has a zip of its own, since two test files may run at once.
        (self._folder / "integrations").symlink_to(ROOT / "integrations")
        (self._folder / "Makefile").symlink_to(ROOT / "Makefile")
        subprocess.run(["make", "wordpress"], cwd=self._folder, check=True, capture_output=True)
        with self.editor("administrator") as editor:
            page = editor.page
            page.goto("/wp-admin/plugin-install.php?tab=upload")
            page.set_input_files("#pluginzip", self._folder / "dist/headsmith.zip")
            editor.press("Install Now")
            page.get_by_role("link", name="Activate Plugin").click()
            page.locator("[data-slug=headsmith]").get_by_role("link", name="Settings").click()
            page.get_by_label("Address", exact=True).fill(self.relay.url)
            page.get_by_label("Token").fill(TOKEN)
            editor.press("Save only")
            expect(page.get_by_text("Settings saved")).to_be_visible()
