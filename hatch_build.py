"""Compiles the CPU kernels into the wheel. Without a compiler the wheel is built all the same."""

import os
import platform
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

KERNELS = Path("shared/headsmith_shared/cpu/kernels")


class KernelsHook(BuildHookInterface):
    """The build step that compiles each variant of the kernels for this architecture."""

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        folder = Path(self.root, KERNELS)
        builds = tomllib.loads((folder / "builds.toml").read_text(encoding="utf-8"))
        for stale in folder.glob("*.so"):
            stale.unlink()
        for name, build in builds["for"].items():
            if (sys.platform, platform.machine()) != ("linux", build["machine"]):
                continue
            command = [
                *shlex.split(os.environ.get("CC", "cc")),
                *builds["flags"],
                *build["flags"],
                *sorted(folder.glob("*.c")),
                *("-lm", "-o", folder / f"{name}.so"),
            ]
            try:
                subprocess.run(command, check=True)
            except (OSError, subprocess.CalledProcessError) as error:
                self.app.display_warning(f"The {name} kernels were not built: {error}")
                continue
            build_data["artifacts"].append(f"/{KERNELS}/{name}.so")
            build_data["pure_python"] = False
            build_data["tag"] = f"py3-none-linux_{build['machine']}"
