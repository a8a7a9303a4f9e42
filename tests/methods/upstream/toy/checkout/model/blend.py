import torch

print("Upstream code prints while it loads.")


class Blend(torch.nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.gain = torch.nn.Parameter(torch.ones(channels, 1, 1).cuda())

    def forward(self, first, last, t):
        return self.gain * ((1 - t) * first + t * last)
