"""A real disk that is small enough to fill."""

import errno
import os
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support.places import missing


@contextmanager
def small_disk():
    """Yields a folder on a file system of 32 MiB. Mounting it needs root, or sudo."""
    sudo = [] if os.geteuid() == 0 else ["sudo", "--non-interactive"]
    with tempfile.TemporaryDirectory() as folder:
        try:
            subprocess.run(
                [*sudo, "mount", "-t", "tmpfs", "-o", "size=32m", "x", folder], check=True
            )
        except (OSError, subprocess.CalledProcessError):
            missing("a way to mount a small disk")
        try:
            yield Path(folder)
        finally:
            subprocess.run([*sudo, "umount", "--lazy", folder], check=True)


def fill(disk):
    """Returns the file that has taken all the free space."""
    filler = disk / "filler"
    with pytest.raises(OSError, match=os.strerror(errno.ENOSPC)):
        filler.write_bytes(bytes(40 * 2**20))
    return filler
