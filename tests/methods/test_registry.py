import json
import subprocess
import sys
from pathlib import Path

import pytest

import evfi_bench as eb
from evfi_bench.methods.registry import known_methods, select_methods
from tests.evaluation.workbench import empty_folder, forget, succeeds, write_method  # noqa: F401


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
