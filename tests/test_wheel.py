"""The package as it is installed: away from the checkout, and with no compiler to be found."""

import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

from hatchling.builders.wheel import WheelBuilder

SCRIPT = """
import numpy as np, evfi_bench as eb
frames = np.arange(40, 180, 20, dtype=np.uint8)[:, None, None].repeat(8, 1).repeat(8, 2)
events = eb.simulate(frames, range(7))
models = map(eb.load_method, ("dser", "timetracker"))
middles = [model.interpolate(*frames[::6], events, 0, 6, [3])[0] for model in models]
print(eb.__file__, len(events), *(middle.shape for middle in middles), sep="|")
"""


def test_the_wheel_simulates_and_has_its_weights_recipes_adapters_and_published_figures(tmp_path):
    (wheel,) = WheelBuilder(str(Path(__file__).parents[1])).build(
        directory=str(tmp_path), versions=["standard"]
    )
    zipfile.ZipFile(wheel).extractall(site := tmp_path / "site é")

    def python(*arguments):
        environment = os.environ | {"PYTHONPATH": str(site), "PATH": "", "PYTHONUTF8": "1"}
        command = [sys.executable, *arguments]
        return subprocess.check_output(command, cwd=tmp_path, env=environment, encoding="utf-8").strip()

    def listed(kind):
        return {item["name"] for item in json.loads(python("-m", "evfi_bench", "list", kind, "--json"))}

    # From 40 to 160, each of the 64 pixels crosses floor(ln 4 / 0.2) thresholds.
    assert python("-c", SCRIPT).split("|") == [
        str(site / "evfi_bench/__init__.py"),
        "384",
        "(8, 8)",
        "(8, 8)",
    ]
    assert {"vimeo", "dser-compact"} <= listed("recipes")
    assert "rife" in listed("methods")
    assert (site / "evfi_bench/_bundled/baselines/rife/adapter.py").is_file()
    assert "Quoted from the DSER paper" in python("-m", "evfi_bench", "table", "--published")
