"""The only module that starts Ray or connects to it.

By default Ray contacts the cloud metadata addresses to learn where it is running, even with usage
statistics and the dashboard off. It skips that if its HOME holds a cluster configuration.
"""

import logging
import os
import signal
import socket
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from secrets import token_hex
from unittest.mock import patch

from headsmith_shared.errors import HeadsmithError, Reason, invalid_setting, needing_extra, shorten
from headsmith_shared.rpc.wire import is_loopback
from headsmith_shared.storage.home import home as headsmith_home

LOCAL = "local"


def ray_environment(home: Path, *, on_loopback: bool) -> dict[str, str]:
    """Make `home` Ray's private HOME, and return the variables that keep Ray from calling out."""
    (home / "ray_bootstrap_config.yaml").write_text("{}\n")
    cache = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"))
    variables = {
        "HOME": str(home),
        "RAY_USAGE_STATS_ENABLED": "0",
        # These two caches must still be found once HOME has changed.
        "HEADSMITH_HOME": str(headsmith_home()),
        "HF_HOME": os.environ.get("HF_HOME", str(cache / "huggingface")),
    }
    # These hold cloud credentials and the packages of `pip install --user`.
    for name in (".aws", ".azure", ".config", ".local"):
        if (Path.home() / name).exists():
            (home / name).symlink_to(Path.home() / name)
    if on_loopback:
        interface = "lo0" if sys.platform == "darwin" else "lo"
        variables |= dict.fromkeys(("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"), interface)
        variables["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
        # At Ray's default niceness of 15, any other program starves the workers.
        variables["RAY_worker_niceness"] = "0"
        variables["RAY_TRAIN_ENABLE_PREEMPTION_WATCHER"] = "0"  # Only a cloud needs this process.
    return variables


@contextmanager
def ray_session(address: str, cpus: int | None = None) -> Iterator[None]:
    """Start a private Ray of `cpus` cores if `address` is "local", or else join HOST:PORT.

    This changes the environment and needs the main thread, so library calls do it in a child
    process.
    """
    on_loopback = address == LOCAL or is_loopback(reachable_host(address))
    token = _token(address)
    with (
        tempfile.TemporaryDirectory(prefix="headsmith-ray-") as home,
        patch.dict(os.environ, ray_environment(Path(home), on_loopback=on_loopback), **token),
    ):
        with needing_extra("trainer"):
            import ray  # Imported late, since it reads some of those variables on import.
        # A supervisor stops a job by sending SIGTERM to all its processes. Ray's processes inherit
        # this mask, so they stay up while the workers save a checkpoint.
        handler = signal.getsignal(signal.SIGTERM)
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
        try:
            ray.init(
                address,
                num_cpus=cpus if address == LOCAL else None,
                include_dashboard=False,
                logging_level=logging.ERROR,
                log_to_driver=False,
            )
        except Exception as error:  # Ray raises many types for a refusal or a wrong version.
            raise _unreachable(address, error) from None
        finally:
            signal.signal(signal.SIGTERM, handler)  # Ray has replaced it with one that exits.
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        try:
            yield
        finally:
            ray.shutdown()


class RayOnDemand(ExitStack):
    """One session for all the training of a job. Ray starts when the first run needs it."""

    _home = ""

    @contextmanager
    def in_use(self, address: str, cpus: int) -> Iterator[None]:
        """Between runs, the job has its own HOME back."""
        own_home = str(Path.home())
        if not self._home:
            self.enter_context(ray_session(address, cpus))
            self._home = os.environ["HOME"]
        os.environ["HOME"] = self._home
        try:
            yield
        finally:
            os.environ["HOME"] = own_home

    @property
    def is_started(self) -> bool:
        return bool(self._home)


def _token(address: str) -> dict[str, str]:
    """Return the variables for Ray's token: a new one for a private Ray, or else the user's."""
    if address == LOCAL:
        return {"RAY_AUTH_TOKEN": token_hex()}
    usual = Path.home() / ".ray/auth_token"
    is_wanted = usual.exists() and "RAY_AUTH_TOKEN_PATH" not in os.environ
    return {"RAY_AUTH_TOKEN_PATH": str(usual)} if is_wanted else {}


def reachable_host(address: str) -> str:
    """Return the address's host if it accepts connections. Ray would retry for many minutes."""
    host, _, port = address.rpartition(":")
    if "/" in address or not host or not port.isdecimal() or int(port) > 65535:
        message = f"a Ray address is 'local' or the head's HOST:PORT, not {shorten(address, 60)!r}"
        raise invalid_setting(message)
    try:
        socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
    except (OSError, UnicodeError) as error:
        raise _unreachable(address, error) from None
    return host


def _unreachable(address: str, cause: Exception) -> HeadsmithError:
    return HeadsmithError(Reason.NOT_SERVING, f"cannot use Ray at {address}: {shorten(cause)}")
