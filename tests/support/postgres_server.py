"""A real PostgreSQL server on loopback."""

import os
import shutil
import subprocess
import tempfile
import uuid
from contextlib import contextmanager
from pathlib import Path

import psycopg

from tests.support.places import program
from tests.support.processes import free_port, is_listening, until


class Postgres:
    """A PostgreSQL server that a test can start, crash and create databases on."""

    def __init__(self, folder, primary=None, host="127.0.0.1", port=None):
        """With a `primary`, it is a standby of that."""
        debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
        self._bin = Path(debian[-1] if debian else program("initdb")).resolve().parent
        self._folder, self._host, self.port = folder, host, port or free_port()
        self._user = "nobody" if os.geteuid() == 0 else None  # It refuses to run as root.
        if self._user:
            shutil.chown(folder, self._user)
        if primary:
            self._run(
                "pg_basebackup",
                "-R",
                "-c",
                "fast",
                "-d",
                f"postgresql://desk@127.0.0.1:{primary.port}",
            )
            return
        self._run("initdb", "-U", "desk", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync")

    def start(self):
        options = f"-h {self._host} -p {self.port} -k ''"
        self._run("pg_ctl", "start", "--wait", "-l", "log", "-o", options)

    def crash(self):
        self._run("pg_ctl", "stop", "--wait", "-m", "immediate")

    def add_owner(self, user, password):
        """As the postgres image does: a user who needs a password, with a database of that name."""
        with psycopg.connect(self.new_database(), autocommit=True) as connection:
            connection.execute(f"CREATE USER {user} PASSWORD '{password}'")
            connection.execute(f"CREATE DATABASE {user} OWNER {user}")
            rules = self._folder / "data/pg_hba.conf"
            rules.write_text(f"host all {user} all scram-sha-256\n{rules.read_text()}")
            connection.execute("SELECT pg_reload_conf()")

    def promote(self):
        self._run("pg_ctl", "promote", "--wait")

    def become_standby(self):
        """As an old primary comes back after a failover: at its address, and read-only."""
        self._run("pg_ctl", "stop", "--wait", "-m", "fast")
        (self._folder / "data/standby.signal").touch()
        self.start()

    def new_database(self, options=""):
        name, server = f"db_{uuid.uuid4().hex[:8]}", f"postgresql://desk@{self._host}:{self.port}"
        with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name} {options}")
        return f"{server}/{name}"

    def new_database_on(self, folder):
        """A database whose tables are in a folder of another disk."""
        (tables := folder / "tables").mkdir()
        if self._user:
            shutil.chown(tables, self._user)
        with psycopg.connect(self.new_database(), autocommit=True) as connection:
            connection.execute(f"CREATE TABLESPACE other LOCATION '{tables}'")
        return self.new_database("TABLESPACE other")

    def dump(self, url):
        """As plain statements that any version takes: no comments, settings or psql commands."""
        command = [self._bin / "pg_dump", "--inserts", "--no-owner", url]
        lines = subprocess.check_output(command, encoding="utf-8").splitlines(keepends=True)
        return "".join(each for each in lines if not each.startswith(("--", "SET ", "\\", "\n")))

    def _run(self, name, *arguments):
        command = [self._bin / name, "-D", self._folder / "data", *arguments]
        subprocess.run(command, user=self._user, cwd=self._folder, check=True, capture_output=True)


@contextmanager
def postgres_server(**options):
    # pytest's temporary folders are closed to other users, such as "nobody".
    with tempfile.TemporaryDirectory() as folder:
        server = Postgres(Path(folder), **options)
        server.start()
        try:
            yield server
        finally:
            server.crash()


@contextmanager
def pgbouncer(postgres):
    """Yields the port of a PgBouncer in transaction mode, which rotates its server connections."""
    with tempfile.TemporaryDirectory() as folder:
        port, folder = free_port(), Path(folder)
        folder.chmod(0o755)
        (folder / "pgbouncer.ini").write_text(f"""
[databases]
* = host=127.0.0.1 port={postgres.port} user=desk
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = any
pool_mode = transaction
server_round_robin = 1
""")
        user = ["--user=nobody"] * (os.geteuid() == 0)
        command = [program("pgbouncer"), "--quiet", *user, folder / "pgbouncer.ini"]
        with subprocess.Popen(command) as process:
            try:
                until(lambda: is_listening(port), 20)
                yield port
            finally:
                process.kill()
