from evfi_worker.checkout import placeholders
from evfi_worker.inputs import event_work

BINS = 5


class Adapter:
    def __init__(self, checkout):
        placeholders("torchvision", "pkg_resources", "scipy.ndimage", "PIL", "tqdm")
        from timelens.attention_average_network import AttentionAverage

        self.network = checkout.load({"TimeLens": AttentionAverage})

    def interpolate(self, window):
        for target_us, t in zip(window.targets_us, window.fractions):
            before, backwards, after = (
                grid[None].to(window.frame0.device) for grid in grids(window, target_us)
            )
            example = {
                "before": {
                    "rgb_image_tensor": window.frame0,
                    "voxel_grid": before,
                    "reversed_voxel_grid": backwards,
                },
                "middle": {"weight": [t]},
                "after": {"rgb_image_tensor": window.frame1, "voxel_grid": after},
            }
            yield self.network.run_fast(example)[0]


@event_work()
def grids(window, target_us):
    from timelens.common.event import EventSequence
    from timelens.common.representation import to_voxel_grid

    earlier, later = window.split(target_us)
    before = EventSequence(earlier.rows("xytp"), *window.size, 0, target_us)
    after = EventSequence(later.rows("xytp"), *window.size, target_us, window.duration_us)
    backwards = before.copy()
    backwards.reverse()
    return [to_voxel_grid(events, BINS) for events in (before, backwards, after)]
