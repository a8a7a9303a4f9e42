import numpy as np
import torch
from PIL import Image

SIDE = 256


class Adapter:
    def __init__(self, checkout):
        from tapnet.torch.tapir_model import TAPIR

        self.network = checkout.load(
            {"TAPIR": lambda: TAPIR(pyramid_level=0, extra_convs=False), "BootsTAPIR": TAPIR}
        )

    def track(self, frames, queries):
        pictures = (frames * 255).round().byte().permute(0, 2, 3, 1).cpu().numpy()
        resized = np.stack(
            [Image.fromarray(picture).resize((SIDE, SIDE), Image.LANCZOS) for picture in pictures]
        )
        video = torch.from_numpy(resized).to(frames.device).float() / 255 * 2 - 1
        # TAPIR puts the first pixel's centre at 0.5, and takes queries as frame, y, x.
        scale = SIDE / queries.new_tensor([frames.shape[3], frames.shape[2]])
        points = torch.cat([queries[:, :1], ((queries[:, 1:] + 0.5) * scale).flip(1)], 1)
        found = self.network(video[None], points[None])
        confidence = (-found["occlusion"][0]).sigmoid() * (-found["expected_dist"][0]).sigmoid()
        return found["tracks"][0] / scale - 0.5, confidence > 0.5
