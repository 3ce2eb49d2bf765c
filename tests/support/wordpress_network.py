"""A network of WordPress sites with the plug-in, its users, and a server that notes their calls."""

import json
import re
import shutil
import threading
from contextlib import contextmanager
from http.cookiejar import CookieJar
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import urlencode
from urllib.request import (
    HTTPCookieProcessor,
    HTTPErrorProcessor,
    ProxyHandler,
    Request,
    build_opener,
)
from uuid import uuid4

from tests.support.places import ARTICLE, ROOT
from tests.support.wordpress import PASSWORD, wordpress

PLUGIN = "headsmith/headsmith.php"
ADMIN_CODE = "require_once ABSPATH . 'wp-admin/includes/admin.php';"
SETTINGS = "wp-admin/options-general.php?page=headsmith"

_MAKE_NETWORK = f"""
require ABSPATH . 'wp-admin/includes/upgrade.php';
activate_plugin('{PLUGIN}');
foreach ($wpdb->tables('ms_global') as $table => $name) {{
    $wpdb->$table = $name;
}}
install_network();
populate_network(1, $_SERVER['HTTP_HOST'], 'desk@example.org', 'Newsrooms', '/', false);
"""
_ADD_SITE = f"""{ADMIN_CODE}
activate_plugin('{PLUGIN}', '', true);
$local = ['user_login' => 'local', 'user_pass' => '{PASSWORD}', 'role' => 'administrator'];
$site = ['domain' => DOMAIN_CURRENT_SITE, 'path' => '/post/', 'title' => 'Post'];
wp_insert_site($site + ['user_id' => wp_insert_user($local)]);
"""
_RESET = """
foreach ([1, 2] as $site) {
    switch_to_blog($site);
    delete_option('headsmith');
    wp_clear_scheduled_hook('headsmith_send_picks');
    wp_delete_post(17, true);
    wp_insert_post(['import_id' => 17, 'post_title' => 'Draft', 'post_content' => 'A story.']);
}
"""


@contextmanager
def network(folder):
    """The sites / and /post/. The second is made after the plug-in's network activation.

    "administrator" runs the network, and "local" administers the two sites alone.
    """
    with wordpress(folder) as installed:
        plugins = installed.folder / "wp-content/plugins"
        shutil.copytree(ROOT / "integrations/wordpress/headsmith", plugins / "headsmith")
        installed.php(_MAKE_NETWORK)
        made = Network(installed)
        made.as_network()
        made.php(_ADD_SITE)
        yield made
        assert "plugins/headsmith" not in (
            installed.log.read_text() if installed.log.exists() else ""
        )


class Network:
    """WP-Cron runs only when a test asks, so that no call is made behind its back."""

    def __init__(self, installed):
        self._installed = installed
        self.php, self.folder = installed.php, installed.folder

    def as_network(self, **constants):
        self.as_single_site(
            MULTISITE=True,
            SUBDOMAIN_INSTALL=False,
            DOMAIN_CURRENT_SITE=self._installed.address,
            PATH_CURRENT_SITE="/",
            **constants,
        )

    def as_single_site(self, **constants):
        self._installed.define(DISABLE_WP_CRON=True, **constants)

    def reset(self):
        """Leave each site with no settings, and a draft whose id is 17."""
        self.as_network()
        self.php(_RESET)

    def store(self, path, settings=None, **meta):
        """Write settings and the meta of post 17, as an earlier release or an import does."""
        code = ""
        if settings:
            code += f"update_option('headsmith', {_as_php(settings)});"
        for name, value in meta.items():
            code += f"update_post_meta(17, '_headsmith_{name}', {_as_php(value)});"
        self.php(code, path=path)

    def stored(self, path, name):
        code = f"echo json_encode(get_post_meta(17, '_headsmith_{name}', true));"
        return json.loads(self.php(code, path=path))

    def user(self, name, path):
        return User(f"http://{self._installed.address}{path}", name)


def _as_php(value):
    return f"json_decode(hex2bin('{json.dumps(value).encode().hex()}'), true)"


class _AnyStatus(HTTPErrorProcessor):
    def http_response(self, request, response):
        return response


class User:
    """Someone who is signed in to one site, and sends what its pages would."""

    def __init__(self, site, name):
        self._site = site
        self._opener = build_opener(HTTPCookieProcessor(CookieJar()), ProxyHandler({}), _AnyStatus)
        self._post("wp-login.php", {"log": name, "pwd": PASSWORD})

    def get(self, path):
        with self._opener.open(self._site + path) as response:
            assert response.status == 200, (path, response.status)
            return response.read().decode()

    def save(self, **settings):
        """Send the settings form, with any fields at all. Return the page that follows."""
        form = {f"headsmith[{name}]": value for name, value in settings.items()}
        nonce = re.search(r'name="_wpnonce" value="(\w+)"', self.get(SETTINGS))[1]
        form |= {"option_page": "headsmith", "action": "update", "_wpnonce": nonce}
        assert self._post("wp-admin/options.php", form)[0] == 302
        return self.get(f"{SETTINGS}&settings-updated=true")

    def test_settings(self):
        """Open the page that "Save and test" leads to."""
        test = re.search(r"headsmith_test=\w+", self.get(SETTINGS))[0]
        return self.get(f"{SETTINGS}&{test}")

    def suggest(self, body=ARTICLE):
        answer = self._rest("/headsmith/v1/posts/17/suggest", content=body)
        if "receipt" in answer:
            self.note_shown(answer["receipt"], answer["signature"])
        return answer

    def note_shown(self, receipt, signature):
        return self._rest("/headsmith/v1/posts/17/shown", receipt=receipt, signature=signature)

    def publish(self, title):
        assert self._rest("/wp/v2/posts/17", title=title, status="publish")["status"] == "publish"

    def run_cron(self):
        self.get("wp-cron.php")

    def make_every_call(self):
        self.test_settings()
        self.suggest()
        self._rest("/headsmith/v1/posts/17/check", content=ARTICLE, text="Bridge to shut")
        self.publish(f"Bridge to shut {uuid4()}")
        self.run_cron()

    def _rest(self, route, **fields):
        nonce = self.get("wp-admin/admin-ajax.php?action=rest-nonce")
        return json.loads(self._post(f"?rest_route={route}", fields | {"_wpnonce": nonce})[1])

    def _post(self, path, form):
        with self._opener.open(Request(self._site + path, urlencode(form).encode())) as response:
            return response.status, response.read().decode()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        token = self.headers.get("Authorization", "").removeprefix("Bearer ")
        self.server.calls.append(SimpleNamespace(path=self.path, token=token, body=body))
        answer = {"model_version": "stub"}
        if self.path == "/v1/check":
            answer |= {"headline": body["headline"], "warnings": []}
        if self.path == "/v1/events":
            answer = {"stored": len(body["events"]), "duplicates": 0, "set_aside": []}
        if self.path == "/v1/generate":
            suggestion = {"id": str(uuid4()), "text": f"Headline {len(self.server.calls)}"}
            answer |= {"generation_id": str(uuid4()), "suggestions": [suggestion]}
            answer["article_id"] = body["article"]["id"]
        self.send_response(307 if self.server.moved_to else 200)
        if self.server.moved_to:
            self.send_header("Location", self.server.moved_to + self.path)
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    do_GET = do_POST

    def log_message(self, *_):
        pass


class Listener(ThreadingHTTPServer):
    """Answers as Headsmith does, or redirects to `moved_to`, and keeps the `calls`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.calls, self.moved_to = [], None

    @property
    def tokens(self):
        return {call.token for call in self.calls}

    @property
    def articles(self):
        return [call.body["article"] for call in self.calls if "article" in call.body]

    @property
    def events(self):
        return [event for call in self.calls for event in call.body.get("events", [])]


@contextmanager
def listener():
    with Listener() as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield server
        server.shutdown()
