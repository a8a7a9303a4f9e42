import hashlib
import shutil
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from evfi_bench.build.recipe import load_recipe
from evfi_bench.errors import EvfiError
from evfi_bench.recipe_files import bundled_recipes
from tests.sources.miniatures import build, only, write_lines, write_vimeo


@pytest.mark.parametrize("name", bundled_recipes("build"))
def test_every_bundled_recipe_loads_and_has_protocols(name):
    recipe = load_recipe(name)
    assert recipe.name == name
    assert recipe.description
    assert recipe.protocols


def test_a_recipe_can_extend_another(tmp_path):
    recipe = load_recipe(
        write_lines(tmp_path / "coarse.toml", ['extends = "gopro"', "simulator.c_pos = 0.5"])
    )
    assert (recipe.name, recipe.reader, recipe.label) == ("coarse", "gopro", "")
    assert (recipe.simulator.c_pos, recipe.simulator.c_neg, len(recipe.protocols)) == (0.5, 0.2, 2)


def test_a_recipe_can_extend_one_that_extends_another(tmp_path):
    recipe = load_recipe(write_lines(tmp_path / "mine.toml", ['extends = "vimeo-triplet"']))
    assert (recipe.name, recipe.reader) == ("mine", "vimeo")
    assert recipe.options == load_recipe("vimeo-triplet").options


@pytest.mark.parametrize(
    ("recipe", "overrides", "message"),
    [
        ("vimoe", {}, "Did you mean 'vimeo'"),
        ("nowhere.toml", {}, "expected a recipe file"),
        ("vimeo", {"simulater.c_pos": 1}, "simulater: unknown key"),
        ("vimeo", {"simulator.c_pos": 0}, "simulator.c_pos"),
        ("vimeo", {"simulator.c_neg": -0.2}, "simulator.c_neg"),
        ("vimeo", {"simulator.upsample": 100_000}, "simulator.upsample"),
        ("vimeo", {"simulator.upsampler": "os:system"}, "may not import code"),
        ("vimeo", {"reader": "os"}, "Unknown reader"),
        ("vimeo", {"reader": "tree"}, "Unknown reader"),
        ("vimeo", {"options.frames": "x"}, "frames: unknown key"),
        ("vimeo", {"protocols": [{"name": "a", "skip": 0}]}, "skip = 1 or more"),
        ("vimeo", {"protocols": [{"name": "a", "skip": 2, "targets": "middle"}]}, "no middle frame"),
        ("vimeo", {"protocols": [{"name": "a", "skip": 1}, {"name": "a", "skip": 3}]}, "same name"),
        ("video", {"options.fps": "0"}, "fps"),
        ("video", {"options.fps": "1/0"}, "fps"),
        ("video", {"options.fps": "fast"}, "fps"),
        ("video", {"options.fps": float("inf")}, "fps"),
        ("hsergb", {"simulator.c_pos": 0.3}, "its events are real"),
        ("recording", {"options.frames": "nowhere"}, "there is no nowhere"),
        ("recording", {"options.time_unit": "seconds"}, "time_unit"),
    ],
)
def test_a_bad_recipe_is_one_line_that_names_the_key(recipe, overrides, message):
    with pytest.raises(EvfiError, match=message) as raised:
        load_recipe(recipe, overrides)
    assert "\n" not in str(raised.value)


def test_a_missing_source_says_where_how_big_and_what_to_run(tmp_path):
    with pytest.raises(EvfiError, match=r"(?s)38 GB.*seungjunnah.*evfi-bench build gopro.*--download"):
        build("gopro", None, tmp_path)
    with pytest.raises(EvfiError, match="no public direct link"):
        build("bsergb", None, tmp_path, download=True)
    assert not (tmp_path / "data").exists()


@pytest.fixture
def served(tmp_path, monkeypatch):
    """The address and checksum of an archive on a loopback server."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    write_vimeo(tmp_path / "in", ["00001/0001"])
    shutil.make_archive(tmp_path / "site/vimeo_test", "zip", tmp_path / "in")
    with HTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path / "site")
    ) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        digest = hashlib.sha256((tmp_path / "site/vimeo_test.zip").read_bytes()).hexdigest()
        yield {"url": f"http://127.0.0.1:{server.server_port}/vimeo_test.zip", "sha256": digest}
        server.shutdown()


def test_download_fetches_once_and_builds(tmp_path, served):
    for _ in range(2):
        assert (
            len(only(build("vimeo", None, tmp_path, {"source.downloads": [served]}, download=True)).frames)
            == 3
        )
        (tmp_path / "site/vimeo_test.zip").unlink(missing_ok=True)


def test_a_wrong_checksum_or_a_dead_link_leaves_no_file(tmp_path, served):
    for change, message in (({"sha256": "0" * 64}, "SHA256"), ({"url": served["url"] + "x"}, "404")):
        with pytest.raises(EvfiError, match=f"did not download.*{message}"):
            build("vimeo", None, tmp_path, {"source.downloads": [served | change]}, download=True)
        assert not list((tmp_path / "data/raw").iterdir())
