import json
import os
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import HealthCheck, settings

from simulator.cli.main import run

settings.register_profile(
    "quick", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.register_profile("thorough", settings.get_profile("quick"), max_examples=3000)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))

ROOT = Path(__file__).resolve().parents[1]


def missing(reason):
    """Skip a test that needs something from outside the project, unless all must run."""
    (pytest.fail if os.environ.get("ARCHSIM_REQUIRE_ALL") else pytest.skip)(reason)


@pytest.fixture(scope="session")
def shared():
    """The folder of reference answers and public traces, beside the checkout."""
    folder = ROOT.parent / "shared"
    if not (folder / "reference").is_dir():
        missing("the reference data in ../shared is absent")
    return folder


class Finished(NamedTuple):
    status: int
    out: str
    err: str

    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def archsim(capsys):
    """Run a command line in this process."""

    def command(*arguments):
        status = run([str(argument) for argument in arguments])
        return Finished(status, *capsys.readouterr())

    return command
