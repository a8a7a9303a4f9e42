from evfi_worker.frames import pad


class Adapter:
    def __init__(self, checkout):
        checkout.packages("model")
        from model.FLAVR_arch import UNet_3D_3D

        outputs = checkout.shape_of("outconv.1.bias")[0] // 3
        self.steps = outputs + 1
        self.network = checkout.load({f"FLAVR {self.steps}x": lambda: UNet_3D_3D("unet_18", 4, outputs)})

    def interpolate(self, window):
        wanted = window.steps_wanted(self.steps)
        before, after = window.outer
        # Upstream shrinks frames to a multiple of 8, which would blur what is scored.
        inputs = [pad(frame, 8, mode="replicate") for frame in (before, window.frame0, window.frame1, after)]
        frames = self.network(inputs)
        return [frames[step] for step in wanted]
