from types import SimpleNamespace

from evfi_worker import operators
from evfi_worker.checkout import provide
from evfi_worker.inputs import Unsupported


class Adapter:
    def __init__(self, checkout):
        operators.provide_timm()
        provide("cupy_module.adacof", FunctionAdaCoF=SimpleNamespace(apply=operators.adacof))
        checkout.notes["operators"] = operators.NOTE
        from model import VFIT_B, VFIT_S

        self.network = checkout.load({"VFIT-B": VFIT_B.UNet_3D_3D, "VFIT-S": VFIT_S.UNet_3D_3D})

    def interpolate(self, window):
        # Halving again would need midpoints from the neighbouring windows.
        if window.even_parts() != 2:
            raise Unsupported("it gives only the midpoint")
        before, after = window.outer
        return [self.network([before, window.frame0, window.frame1, after])]
