"""A Ray cluster on loopback that stands in for a user's own. It has Headsmith's safe settings."""

import os
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from headsmith_trainer.ray_session import ray_environment


@contextmanager
def ray_head(token):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    flags = f"--port={port} --node-ip-address=127.0.0.1 --include-dashboard=false --num-cpus=2"
    with ray_command(["start", "--head", "--block", *flags.split()], {"RAY_AUTH_TOKEN": token}):
        yield f"127.0.0.1:{port}"


@contextmanager
def ray_command(arguments, variables):
    with tempfile.TemporaryDirectory() as home:  # pytest's paths are too long for Ray's sockets.
        head = subprocess.Popen(
            [Path(sys.executable).with_name("ray"), *arguments, f"--temp-dir={home}"],
            env=os.environ | variables | ray_environment(Path(home), on_loopback=True),
            stdout=subprocess.PIPE,
            text=True,
            cwd=home,
        )
        try:
            assert any("Ray runtime started" in line for line in head.stdout)
            yield
        finally:
            children = psutil.Process(head.pid).children(recursive=True)
            head.kill()  # Asked to stop, it would first drain for 30 seconds.
            head.wait(60)
            for child in children:
                with suppress(psutil.NoSuchProcess):
                    child.kill()
