"""Debian's WordPress on loopback, with MariaDB and PHP's own web server. It calls nothing else."""

import os
import signal
import subprocess
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

from tests.support.places import ROOT, missing, program
from tests.support.processes import free_port, is_listening, until

PACKAGE = ROOT / ".tools/debian/usr/share/wordpress"
PASSWORD = "a password for tests"

_CONFIG = """<?php
define('DB_NAME', 'test');
define('DB_USER', 'root');
define('DB_PASSWORD', '');
define('DB_HOST', '127.0.0.1:%(database)d');
define('DB_CHARSET', 'utf8mb4');
define('WP_HOME', 'http://%(address)s');
define('WP_SITEURL', WP_HOME);
define('WP_HTTP_BLOCK_EXTERNAL', true);
define('AUTOMATIC_UPDATER_DISABLED', true);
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
"""
_INSTALL = f"""
require ABSPATH . 'wp-admin/includes/upgrade.php';
wp_install('The Courier', 'administrator', 'desk@example.org', false, '', '{PASSWORD}');
foreach (['author', 'subscriber'] as $role) {{
    wp_insert_user(['user_login' => $role, 'user_pass' => '{PASSWORD}', 'role' => $role]);
}}
foreach (get_users() as $user) {{
    $preferences = ['core/edit-post' => ['welcomeGuide' => false], '_modified' => '2026-01-01'];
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
    (site / "wp-content/mu-plugins").mkdir()
    (site / "wp-content/mu-plugins/offline.php").write_text(_OFFLINE)

    def php(code, before=""):
        script = f"$_SERVER['HTTP_HOST'] = '{address}'; {before} require 'wp-load.php'; {code}"
        return subprocess.check_output([program("php"), "-r", script], cwd=site, text=True)

    (folder / "data/test").mkdir(parents=True)  # An empty database needs nothing more.
    options = ["--no-defaults", f"--datadir={folder / 'data'}", "--skip-grant-tables"]
    options += ["--bind-address=127.0.0.1", f"--port={database}"]
    options += ["--user=root"] * (os.geteuid() == 0)
    with ExitStack() as servers:
        servers.enter_context(_server([mariadbd, *options, "--socket=socket"], database))
        php(_INSTALL, "define('WP_INSTALLING', true);")
        serving = [program("php"), "-d", "opcache.enable_cli=1", "-S", address, "-t", site]
        servers.enter_context(_server(serving, int(address.partition(":")[2])))
        yield SimpleNamespace(address=address, php=php, log=site / "debug.log")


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
