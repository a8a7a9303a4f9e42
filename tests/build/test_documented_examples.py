import re
import sys
from pathlib import Path

from evfi_bench import sources
from tests.sources.miniatures import assert_holds, build, intervals, only, scene, write_hsergb, write_images

PAGE = (Path(__file__).parents[2] / "docs/adding-a-dataset.md").read_text(encoding="utf-8")
FRAMES, T_US, EVENTS = scene()


def example(language):
    return re.search(f"```{language}\n(.*?)```", PAGE, re.S)[1]


def test_the_example_recipe(tmp_path):
    (tmp_path / "sports.toml").write_text(example("toml"))
    dataset = build(tmp_path / "sports.toml", write_images(tmp_path / "footage", FRAMES), tmp_path)
    assert (dataset.name, dataset.manifest.label, only(dataset).t_us[1]) == ("sports", "Sports", 4167)
    assert [protocol.targets for protocol in dataset.manifest.protocols] == ["all", "middle"]


def test_the_example_reader(tmp_path, monkeypatch):
    folder = write_hsergb(tmp_path / "in/test/a", FRAMES, T_US, intervals(T_US, EVENTS), first_file=0)
    (folder / "images_corrected/timestamp.txt").rename(folder / "times.txt")
    (folder / "images_corrected").rename(folder / "rgb")
    (folder / "events_aligned").rename(folder / "dvs")
    (tmp_path / "example.py").write_text(example("python"))
    (tmp_path / "mine.toml").write_text('reader = "example"')
    monkeypatch.setattr(sources, "__path__", [*sources.__path__, str(tmp_path)])
    assert_holds(only(build(tmp_path / "mine.toml", tmp_path / "in", tmp_path)), FRAMES, T_US, EVENTS)
    del sys.modules["evfi_bench.sources.example"]
