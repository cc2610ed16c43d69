import subprocess
import sys
from pathlib import Path

import pytest

import autograd


@pytest.fixture
def run_program():
    """Run Python source in a new process, by default on the build under test, and return its standard output."""

    def run(source, directory=Path(autograd.__file__).parents[1], **options):
        command = [sys.executable, "-X", "faulthandler", "-c", source]
        return subprocess.check_output(command, cwd=directory, timeout=600, **options)

    return run
