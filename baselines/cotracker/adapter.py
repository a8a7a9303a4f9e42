import torch


class Adapter:
    def __init__(self, checkout):
        from cotracker.predictor import CoTrackerPredictor

        self.window = window = checkout.shape_of("time_emb")[1]
        self.predictor = CoTrackerPredictor(checkpoint=None, v2=True, window_len=window)
        checkout.load({"CoTracker" if window == 8 else "CoTracker 2.1": lambda: self.predictor.model})

    def track(self, frames, queries):
        # On half a window of frames or fewer it tracks nothing and returns zeros.
        count = len(frames)
        frames = torch.cat([frames, *[frames[-1:]] * (self.window // 2 + 1 - count)])
        # Its backward pass fills only the frames before each query.
        backwards = bool(queries[:, 0].max() > 0)
        positions, visible = self.predictor(frames[None] * 255, queries[None], backward_tracking=backwards)
        return positions[0, :count].transpose(0, 1), visible[0, :count].transpose(0, 1)
