"""Runs another `headsmith` command as one step of a longer job."""

import shlex
import signal
import subprocess
import sys

import typer

from headsmith_cli.terminal import report
from headsmith_shared.storage.filesystem import without_secrets


def run_step(*arguments: str) -> str:
    """Run a command in its own process, which frees the GPU's memory, and return its JSON."""
    report(without_secrets(shlex.join(arguments)))
    command = [sys.executable, "-m", "headsmith_cli", *arguments, "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as step:
        # The terminal sends Ctrl-C to the step too, but SIGTERM must be forwarded. After either,
        # this waits while the step saves a checkpoint.
        on_interrupt = signal.signal(signal.SIGINT, lambda *_: None)
        on_terminate = signal.signal(signal.SIGTERM, lambda *_: step.terminate())
        output, _ = step.communicate()
    signal.signal(signal.SIGINT, on_interrupt)
    signal.signal(signal.SIGTERM, on_terminate)
    if step.returncode:
        raise typer.Exit(step.returncode if step.returncode > 0 else 128 - step.returncode)
    return output
