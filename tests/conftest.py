import os
from pathlib import Path

import pytest

# As the command does: on a busy machine, spinning torch threads would stall the tests.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")


@pytest.fixture(scope="session")
def samples():
    """The folder of real sample data, which is not part of the project."""
    folder = os.environ.get("EVFI_BENCH_SAMPLES")
    if not folder:
        pytest.skip("needs real samples: set EVFI_BENCH_SAMPLES to their folder")
    return Path(folder)


@pytest.fixture(scope="session", autouse=True)
def no_added_baselines(tmp_path_factory):
    """Keeps the baselines that a developer has added out of `all`."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("EVFI_BENCH_BASELINES", str(tmp_path_factory.mktemp("baselines")))
        yield
