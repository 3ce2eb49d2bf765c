"""Helpers that run the real command in a process of its own."""

import json
import os
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from types import SimpleNamespace
from urllib.request import urlopen

HEADSMITH = [sys.executable, "-m", "headsmith_cli"]
# The kernel gives out ports from 32768 up, and may repeat one that a server has not bound yet.
# These lie below, and each test process starts at its own place.
_PORTS = iter(range(10_000 + os.getpid() % 200 * 100, 32_768))


@contextmanager
def server_process(*flags, command=HEADSMITH, drain_log=False, serve=("serve", "generator")):
    arguments = [*command, *serve, "--port=0", "--http-port=0", *map(str, flags)]
    ready = "evaluating" if "evaluator" in serve else "serving"
    with subprocess.Popen(
        arguments, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            events, log = {}, []
            while ready not in events:
                line = process.stderr.readline()
                assert line.startswith("{"), line + process.stderr.read()
                events[json.loads(line)["event"]] = json.loads(line)
            if drain_log:  # A full pipe would stop the server.
                threading.Thread(target=_drain, args=[process.stderr, log], daemon=True).start()
            grpc, http = events["listening"]["grpc"], events["listening"]["http"]
            yield SimpleNamespace(process=process, grpc=grpc, http=http, log=log)
        finally:
            process.kill()


def evaluator_process(*flags):
    return server_process(*flags, drain_log=True, serve=("serve", "evaluator"))


def _drain(stream, lines):
    with suppress(ValueError):  # It was closed.
        lines.extend(stream)


def until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.05)
    return result


def metric(server, name):
    """Return a Prometheus metric summed over its labels, or None if it has no series."""
    with urlopen(f"http://{server.http}/metrics") as response:
        lines = response.read().decode().splitlines()
    values = [
        float(line.split()[-1]) for line in lines if line.startswith((f"{name} ", name + "{"))
    ]
    return sum(values) if values else None


def is_listening(port, host="127.0.0.1"):
    with socket.socket() as probe:
        return not probe.connect_ex((host, port))


def free_port():
    """Return a port that is free now and that this process has not been given before."""
    for port in _PORTS:
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise OSError("no port is free")


def headsmith(*arguments, **options):
    command = [*HEADSMITH, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
