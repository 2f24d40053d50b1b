"""Settings for the whole suite."""

import signal

import pytest
from hypothesis import settings

import autograd_core as ac

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# A shell starts background jobs with Ctrl-C ignored, and some tests send it.
signal.signal(signal.SIGINT, signal.default_int_handler)

BUILD = "compiled" if ac.COMPILED else "plain"


def pytest_addoption(parser):
    parser.addoption(
        "--build", choices=["compiled", "plain"], help="stop unless this build is the one loaded"
    )


def pytest_configure(config):
    if config.getoption("--build") not in (None, BUILD):
        raise pytest.UsageError(f"the {BUILD} build was loaded, from {ac.__file__}")


def pytest_collection_modifyitems(config, items):
    if config.getoption("--build") == "plain":
        for item in items:
            if item.get_closest_marker("once"):
                item.add_marker(pytest.mark.skip(reason="runs on the compiled build"))
