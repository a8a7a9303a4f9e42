import torch
from evfi_worker.checkout import placeholders
from evfi_worker.inputs import event_work

BINS = 8
SURFACE_US = 200


class Adapter:
    def __init__(self, checkout):
        checkout.packages("tools")
        placeholders("tools.visualization_tools", "PIL", "tqdm")
        from model import FusionModel

        self.network = checkout.load(
            {"SuperFast": lambda: FusionModel({"Ts": 1, "tSample": 2 * BINS}, scaleRho=[1, 1, 10], channel=3)}
        )

    def interpolate(self, window):
        device = window.frame0.device
        bins = torch.tensor([BINS], device=device)
        for target_us, t in zip(window.targets_us, window.fractions):
            forwards, backwards, *maps = (
                part[None].to(device) for part in representations(window, target_us)
            )
            weight = torch.tensor([t], device=device)
            yield self.network(forwards, backwards, window.frame0, window.frame1, weight, bins, bins, *maps)


@event_work()
def representations(window, target_us):
    from tools.event import EventSequence
    from tools.representation import to_count_map, to_voxel_grid

    def sequence(start_us, end_us):
        return EventSequence(
            window.events.between(start_us, end_us).rows("xytp"), *window.size, start_us, end_us
        )

    sides = [sequence(0, target_us), sequence(target_us, window.duration_us)]
    grids = [to_voxel_grid(side, 5) for side in sides]
    forwards = torch.cat([to_count_map(side, BINS) for side in sides], -1)
    for side in sides:
        side.reverse()
    backwards = torch.cat([to_count_map(side, BINS) for side in reversed(sides)], -1)
    surface = to_count_map(sequence(target_us - SURFACE_US, target_us + SURFACE_US))
    return [forwards, backwards, surface, *grids]
