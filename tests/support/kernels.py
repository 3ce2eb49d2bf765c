"""The compiled kernels, which a machine without a compiler lacks."""

from headsmith_shared.cpu.library import FOLDER, suitable_builds
from tests.support.places import missing

BUILDS = suitable_builds()


def built(name):
    if not (FOLDER / f"{name}.so").exists():
        missing("the kernel library, which needs a C compiler,")
    return name


def best_build():
    return built(BUILDS[0] if BUILDS else "")
