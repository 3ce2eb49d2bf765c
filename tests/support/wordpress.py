"""Debian's WordPress on loopback, with MariaDB and PHP's own web server. It calls nothing else."""

import json
import os
import signal
import subprocess
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

from tests.support.places import ROOT, missing, program
from tests.support.processes import free_port, is_listening, until

# .ci/test-newest-wordpress unpacks another WordPress, and names its folder.
PACKAGE = Path(os.environ.get("TEST_WORDPRESS", ROOT / ".tools/debian"), "usr/share/wordpress")
PASSWORD = "a password for tests"

_CONFIG = """<?php
define('DB_NAME', 'test');
define('DB_USER', 'root');
define('DB_PASSWORD', '');
define('DB_HOST', '127.0.0.1:%(database)d');
define('DB_CHARSET', 'utf8mb4');
foreach (json_decode(file_get_contents(__DIR__ . '/constants.json')) as $name => $value) {
    define($name, $value);
}
if (!defined('MULTISITE')) {
    define('WP_HOME', 'http://%(address)s');
    define('WP_SITEURL', WP_HOME);
}
define('WP_HTTP_BLOCK_EXTERNAL', true);
define('AUTOMATIC_UPDATER_DISABLED', true);
define('AUTOSAVE_INTERVAL', 3600);
define('FS_METHOD', 'direct');
define('WP_DEBUG', true);
define('WP_DEBUG_DISPLAY', false);
define('WP_DEBUG_LOG', __DIR__ . '/debug.log');
$table_prefix = 'wp_';
require_once ABSPATH . 'wp-settings.php';
"""
_OFFLINE = """<?php
add_filter('pre_http_request', function ($answer, $arguments, $url) {
    $refusal = ['response' => ['code' => 503], 'headers' => [], 'body' => '', 'cookies' => []];
    return parse_url($url, PHP_URL_HOST) === '127.0.0.1' ? $answer : $refusal;
}, 10, 3);
add_filter('pre_wp_mail', '__return_false');
add_filter('pre_option_show_avatars', '__return_zero');
add_filter('should_load_remote_block_patterns', '__return_false');
add_filter('wp_auth_check_load', '__return_false'); // Its dialog would open on a timer.
"""
# WordPress 6.1 drops the colon from a site's domain, and a test has no port 80.
_KEEP_PORT = """<?php
add_filter('wp_normalize_site_data', fn ($site) => ['domain' => $_SERVER['HTTP_HOST']] + $site, 20);
"""
# The rewrite rule of a network whose sites are folders: /post/wp-admin/ runs /wp-admin/.
_ROUTER = """<?php
$path = parse_url($_SERVER['REQUEST_URI'], PHP_URL_PATH);
if (!preg_match('~^/[a-z]+(/wp-.*[.]php)$~', $path, $found)) {
    return false;
}
$_SERVER['SCRIPT_NAME'] = $_SERVER['PHP_SELF'] = $found[1];
$_SERVER['SCRIPT_FILENAME'] = __DIR__ . $found[1];
chdir(dirname($_SERVER['SCRIPT_FILENAME']));
require $_SERVER['SCRIPT_FILENAME'];
"""
_INSTALL = f"""
require ABSPATH . 'wp-admin/includes/upgrade.php';
wp_install('The Courier', 'administrator', 'desk@example.org', false, '', '{PASSWORD}');
foreach (['author', 'subscriber'] as $role) {{
    wp_insert_user(['user_login' => $role, 'user_pass' => '{PASSWORD}', 'role' => $role]);
}}
foreach (get_users() as $user) {{
    $preferences = ['core/edit-post' => ['welcomeGuide' => false], '_modified' => '2026-01-01'];
    $preferences['core'] = ['enableChoosePatternModal' => false];
    update_user_meta($user->ID, 'wp_persisted_preferences', $preferences);
}}
"""


@contextmanager
def wordpress(folder):
    """Each user is named for their role."""
    mariadbd = Path("/usr/sbin/mariadbd")
    if not (PACKAGE.exists() and mariadbd.exists()):
        missing("WordPress or MariaDB (.ci/install-tools)")
    site, database, address = folder / "site", free_port(), f"127.0.0.1:{free_port()}"
    # It fails only on links to files that are not needed, such as Apache's settings.
    subprocess.run(["cp", "--recursive", "--dereference", PACKAGE, site], capture_output=True)
    (site / "wp-config.php").write_text(_CONFIG % {"database": database, "address": address})
    (site / "router.php").write_text(_ROUTER)
    (site / "wp-content/mu-plugins").mkdir()
    (site / "wp-content/mu-plugins/keep-port.php").write_text(_KEEP_PORT)
    (site / "wp-content/mu-plugins/offline.php").write_text(_OFFLINE)

    def define(**constants):
        """Replace the constants that the test adds to wp-config.php."""
        (site / "constants.json").write_text(json.dumps(constants))

    def php(code, before="", path="/"):
        request = f"$_SERVER['HTTP_HOST'] = '{address}'; $_SERVER['REQUEST_URI'] = '{path}';"
        script = f"{request} {before} require 'wp-load.php'; {code}"
        return subprocess.check_output([program("php"), "-r", script], cwd=site, text=True)

    define()
    (folder / "data/test").mkdir(parents=True)  # An empty database needs nothing more.
    options = ["--no-defaults", f"--datadir={folder / 'data'}", "--skip-grant-tables"]
    options += ["--bind-address=127.0.0.1", f"--port={database}"]
    options += ["--user=root"] * (os.geteuid() == 0)
    with ExitStack() as servers:
        servers.enter_context(_server([mariadbd, *options, "--socket=socket"], database))
        php(_INSTALL, "define('WP_INSTALLING', true);")
        serving = [program("php"), "-d", "opcache.enable_cli=1", "-S", address, "-t", site]
        serving.append(site / "router.php")
        servers.enter_context(_server(serving, int(address.partition(":")[2])))
        yield SimpleNamespace(
            address=address, folder=site, define=define, php=php, log=site / "debug.log"
        )


@contextmanager
def _server(command, port):
    def has_started():
        assert process.poll() is None, f"{command[0]} ended"
        return is_listening(port)

    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    workers = os.environ | {"PHP_CLI_SERVER_WORKERS": "4"}  # WP-Cron calls its own server.
    with subprocess.Popen(command, env=workers, start_new_session=True, **quiet) as process:
        try:
            until(has_started)
            yield
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
