"""Run commands as a user would: outside the checkout, and with none of the test run's own settings."""

import os
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]

# The tests that carry this mark stay on one xdist worker, so the installation that they share is made once.
shares_installation = pytest.mark.xdist_group("packaging")


def environment(**settings):
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("AFTERLABEL_") and name not in ("PYTHONPATH", "VIRTUAL_ENV")
    }
    # Compiling all of SciPy and scikit-learn to bytecode would take longer than these tests do.
    return inherited | {"PIP_COMPILE": "0"} | settings


def attempt(*command, cwd, **settings):
    return subprocess.run(
        command, cwd=cwd, env=environment(**settings), capture_output=True, text=True, timeout=600
    )


def run(*command, cwd, **settings):
    result = attempt(*command, cwd=cwd, **settings)
    assert result.returncode == 0, f"{command}\n{result.stdout}\n{result.stderr}"
    return result.stdout


def empty_environment(folder):
    """Make a virtual environment with nothing in it, and return its interpreter."""
    run(sys.executable, "-m", "venv", "--without-pip", folder, cwd=folder.parent)
    return folder / "bin/python"


def pip(python, *arguments):
    return run(sys.executable, "-m", "pip", "--python", python, *arguments, cwd=python.parents[1])


@contextmanager
def service(command, health_check, cwd, **settings):
    """Start a container's command, wait for its health check, and stop it as Docker does."""
    process = subprocess.Popen(command, cwd=cwd, env=environment(**settings))
    try:
        deadline = time.monotonic() + 90
        while (check := attempt(*health_check, cwd=cwd, **settings)).returncode != 0:
            assert process.poll() is None, f"{command} exited"
            assert time.monotonic() < deadline, f"{command} never became healthy: {check.stderr}"
            time.sleep(0.2)
        yield process
    finally:
        process.terminate()
        try:
            process.wait(30)
        finally:
            process.kill()
