import json
import subprocess
import sys
from pathlib import Path

import pytest

import evfi_bench as eb
from evfi_bench.methods.registry import known_methods, select_methods
from tests.evaluation.workbench import empty_folder, forget, run_json, shaking_dataset, succeeds, write_method  # noqa: F401


def names(*arguments):
    return [spec.name for spec in select_methods(*arguments)]


def test_groups_expand_by_task_without_repeats():
    assert names(["blend", "ours", "dser"]) == ["blend", "dser", "timetracker"]
    assert names(["ours"], "flow") == ["timetracker"]
    assert {"repeat", "blend", "flow", "event-integral", "event-flow", "dser"} <= set(names(["all"]))
    assert "dis" in set(names(["all"], "tracking")) - set(names(["all"]))
    assert all(known_methods()[name].missing is None for name in names(["all"]))


def test_a_class_gets_only_the_arguments_it_declares():
    name = write_method("pass", extra="def __init__(self, weights='mine.pt'): self.weights = weights")
    Path("other.pt").touch()
    assert eb.load_method(name).weights == "mine.pt"
    assert eb.load_method(name, weights="other.pt").weights == Path("other.pt")


def test_entry_points_add_methods_and_a_broken_one_harms_no_other(tmp_path):
    write_method("pass", extra="input = 'frames'")
    (tmp_path / "lab-1.0.dist-info").mkdir()
    (tmp_path / "lab-1.0.dist-info/METADATA").write_text("Name: lab\nVersion: 1.0\n")
    (tmp_path / "lab-1.0.dist-info/entry_points.txt").write_text(
        "[evfi_bench.methods]\nlab = mine:Method\nbroken = nowhere:Method\nblend = mine:Method\n"
    )
    sys.path.append(str(tmp_path))
    forget("mine")
    listed = {item["name"]: item for item in json.loads(succeeds("list", "methods", "--json"))}
    assert (listed["lab"]["input"], listed["lab"]["available"]) == ("frames", True)
    assert "nowhere" in listed["broken"]["missing"]
    assert listed["blend"]["label"] == "Blend"


def test_listing_and_tables_load_no_heavy_library():
    script = (
        "import sys; from evfi_bench.cli.main import app\n"
        "for line in ('list methods', 'list recipes', 'list datasets', 'table --published'):\n"
        "    app(line.split(), standalone_mode=False)\n"
        "sys.exit(' '.join({'numpy', 'torch', 'pandas', 'matplotlib', 'h5py'} & set(sys.modules)) or 0)"
    )
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_loading_an_unknown_method_suggests_a_name():
    with pytest.raises(eb.EvfiError, match="Did you mean 'event-flow'"):
        eb.load_method("event_flow")


def test_the_method_in_the_docs_runs_and_uses_its_events():
    page = (Path(__file__).parents[2] / "docs/methods.md").read_text(encoding="utf-8")
    Path("my_method.py").write_text(page.partition("`my_method.py`:\n\n```python")[2].partition("```")[0])
    forget("my_method")
    shaking_dataset(names=["a"])
    Path("contrast.txt").write_text("0.05")
    arguments = "--method", "my_method:Brighten", "--skip", "3", "--weights", "contrast.txt"
    (with_events,), (without,) = run_json(*arguments), run_json(*arguments, "--perturb", "drop=1")
    assert with_events["label"] == "My method"
    assert with_events["psnr"] > without["psnr"] + 10
