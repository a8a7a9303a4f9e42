import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def samples():
    """The folder of real sample data, which is not part of the project."""
    folder = os.environ.get("EVFI_BENCH_SAMPLES")
    if not folder:
        pytest.skip("needs real samples: set EVFI_BENCH_SAMPLES to their folder")
    return Path(folder)
