import pytest
import torch
from safetensors.torch import save_file

from evfi_bench.errors import EvfiError
from evfi_bench.models import lpips
from evfi_bench.models.lpips import Lpips, load_lpips


def waves(channels):
    y, x = torch.meshgrid(torch.arange(37), torch.arange(50), indexing="ij")

    def image(shift):
        planes = [
            torch.sin((x + shift) * (0.3 + 0.1 * k)) * torch.cos(y * (0.45 - 0.1 * k)) for k in range(3)
        ]
        return 0.5 + 0.5 * torch.stack(planes[:channels])

    return torch.stack([image(0)] * 3), torch.stack([image(0), image(1), image(5) * 0.5])


@pytest.fixture
def stand_in_heads(monkeypatch):
    heads = {key: value.abs() for key, value in Lpips().heads.state_dict().items()}
    monkeypatch.setattr(lpips, "_head_weights", lambda: heads)


@pytest.fixture
def backbone_folder(tmp_path):
    features = Lpips().features.state_dict(prefix="features.")
    save_file(features, tmp_path / "model.safetensors")
    return tmp_path


@pytest.mark.parametrize(
    # From lpips 0.1.4: LPIPS(net="vgg")(first, second, normalize=True).
    ("channels", "expected"),
    [(3, [0.0, 0.04698239, 0.47607252]), (1, [0.0, 0.02002165, 0.20742738])],
)
def test_equals_the_lpips_package(channels, expected):
    try:
        model = load_lpips()
    except EvfiError as error:
        pytest.skip(str(error))
    assert model.name == "LPIPS-VGG"
    assert model(*waves(channels)).tolist() == pytest.approx(expected, abs=1e-6)


def test_is_a_frozen_loss_that_leaves_the_seed_alone(stand_in_heads, backbone_folder):
    seed = torch.get_rng_state()
    model = load_lpips(backbone_folder)
    assert torch.equal(seed, torch.get_rng_state())
    assert not any(weight.requires_grad for weight in model.parameters())
    first, second = waves(3)
    first.requires_grad_()
    model(first, second).sum().backward()
    assert first.grad[0].abs().max() == 0
    assert first.grad[1:].abs().amax((1, 2, 3)).min() > 0


def test_gradient_is_finite_where_no_channel_fires():
    model = Lpips()
    model.features[28].bias.fill_(-1e3)
    first, second = waves(3)
    first.requires_grad_()
    model(first, second).sum().backward()
    assert first.grad.isfinite().all()


@pytest.mark.parametrize(
    ("first", "second", "cause"),
    [
        (torch.zeros(1, 3, 15, 32), torch.zeros(1, 3, 15, 32), "at least 16"),
        (torch.zeros(2, 3, 16, 16), torch.zeros(1, 3, 16, 16), "one shape"),
        (torch.zeros(1, 16, 16, 3), torch.zeros(1, 16, 16, 3), "one shape"),
        (torch.zeros(1, 3, 16, 16, dtype=torch.uint8), torch.zeros(1, 3, 16, 16), "floats"),
    ],
)
def test_bad_images_are_refused(first, second, cause):
    with pytest.raises(EvfiError, match=cause):
        Lpips()(first, second)


@pytest.mark.parametrize("content", [None, b"<html>", {"features.0.weight": torch.zeros(1)}])
def test_a_bad_backbone_is_named(stand_in_heads, tmp_path, monkeypatch, content):
    if isinstance(content, dict):
        save_file(content, tmp_path / "model.safetensors")
    elif content:
        (tmp_path / "model.safetensors").write_bytes(content)
    monkeypatch.setenv("EVFI_BENCH_VGG16", str(tmp_path))
    with pytest.raises(EvfiError, match=r"model\.safetensors: not the VGG-16 weights"):
        load_lpips()


def test_no_network_says_how_to_supply_the_backbone(stand_in_heads, monkeypatch):
    hub = pytest.importorskip("huggingface_hub")

    def offline(*_):
        raise ConnectionError

    monkeypatch.delenv("EVFI_BENCH_VGG16", raising=False)
    monkeypatch.setattr(hub, "try_to_load_from_cache", lambda *_: None)
    monkeypatch.setattr(hub, "hf_hub_download", offline)
    with pytest.raises(EvfiError, match="set EVFI_BENCH_VGG16"):
        load_lpips()


def test_a_missing_package_says_how_to_install_it(monkeypatch):
    monkeypatch.setattr(lpips, "find_spec", lambda _: None)
    with pytest.raises(EvfiError, match="pip install --no-deps lpips"):
        load_lpips()
