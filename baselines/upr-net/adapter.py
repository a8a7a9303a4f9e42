from math import ceil, log2
from types import SimpleNamespace

from evfi_worker import operators
from evfi_worker.checkout import provide
from evfi_worker.frames import pad, swap_red_blue


class Adapter:
    def __init__(self, checkout):
        checkout.packages("core", "core.models", "core.models.softsplat", "core.utils")
        provide("cupy", memoize=lambda **_: lambda function: function)
        provide(
            "core.utils.correlation",
            FunctionCorrelation=lambda tenFirst, tenSecond: operators.correlation(tenFirst, tenSecond),
        )
        from core.models import upr_base, upr_large, upr_llarge
        from core.models.softsplat import softsplat

        softsplat._FunctionSoftsplat = SimpleNamespace(apply=operators.splat)
        checkout.notes["operators"] = operators.NOTE
        self.network = checkout.load(
            {"UPR-Net": upr_base.Model, "UPR-Net-L": upr_large.Model, "UPR-Net-LL": upr_llarge.Model}
        )

    def interpolate(self, window):
        # The demo's rule, which gives the benchmarks' 3 levels on Vimeo90k and 5 on SNU-FILM.
        levels = max(1, ceil(log2(window.size[1] / 448) + 3))
        first, last = (
            pad(swap_red_blue(frame), 2 ** (levels + 1), value=0.5)
            for frame in (window.frame0, window.frame1)
        )
        return [swap_red_blue(self.network(first, last, t, pyr_level=levels)[0]) for t in window.fractions]
