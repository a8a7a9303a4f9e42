import sys
from argparse import Namespace

import numpy as np
import torch
from support import bare, save, write_frames


def cotracker(checkout, scene):
    import hubconf

    predictor = hubconf.cotracker2(pretrained=False)
    save(predictor.model)
    # It needs five frames at least.
    video = torch.from_numpy(scene["frames"][[0, 1, 2, 3, 3]]).permute(0, 3, 1, 2)[None].float()
    positions, visible = predictor(
        video, torch.tensor(scene["queries"])[None].float(), backward_tracking=True
    )
    return positions[0, :4].transpose(0, 1), visible[0, :4].transpose(0, 1)


def tapir(checkout, scene, variant):
    """The steps of its PyTorch notebook, which cannot be run as it is."""
    import mediapy
    from tapnet.torch.tapir_model import TAPIR
    from tapnet.torch.utils import convert_grid_coordinates

    network = (
        TAPIR(pyramid_level=1) if variant == "boots" else TAPIR(pyramid_level=0, extra_convs=False)
    ).eval()
    save(network)
    count, height, width, _ = scene["frames"].shape
    video = torch.tensor(mediapy.resize_video(scene["frames"], (256, 256))).float() / 255 * 2 - 1
    raster = torch.tensor(scene["queries"][:, [0, 2, 1]] + [0, 0.5, 0.5]).float()
    queries = convert_grid_coordinates(raster, (count, height, width), (count, 256, 256), "tyx")
    found = network(video[None], queries[None])
    visible = (1 - found["occlusion"][0].sigmoid()) * (1 - found["expected_dist"][0].sigmoid()) > 0.5
    return convert_grid_coordinates(found["tracks"][0], (256, 256), (width, height)) - 0.5, visible


def raft(checkout, scene, size):
    sys.path.insert(0, str(checkout / "core"))
    import demo

    options = Namespace(small=size == "small", mixed_precision=False, model="weights.pth", path=".")
    save(demo.RAFT(options), prefix="module.")
    write_frames(scene["frames"][1:3])
    flows = []
    demo.DEVICE, demo.viz = "cpu", lambda _, flow: flows.append(flow)
    demo.demo(options)
    return [demo.InputPadder(scene["frames"].shape[1:3]).unpad(flows[0])[0].permute(1, 2, 0)]


def e_raft(checkout, scene):
    bare(checkout, "model", "utils", "loader")
    from loader.loader_dsec import Sequence, VoxelGrid
    from model.eraft import ERAFT

    network = ERAFT({"subtype": "standard"}, 15).eval()
    save(network, key="model")
    loader = Namespace(voxel_grid=VoxelGrid((15, *scene["frames"].shape[1:3]), normalize=True))
    columns = (scene["p"] + 1) // 2, scene["t"], scene["x"], scene["y"]
    earlier = scene["t"] <= scene["t0_us"]
    old, new = (
        Sequence.events_to_voxel_grid(loader, *(column[part] for column in columns))[None]
        for part in (earlier, np.logical_not(earlier))
    )
    return [network(image1=old, image2=new)[1][-1][0].permute(1, 2, 0)]
