"""Times evfi-bench beside each installed peer and prints a Markdown table."""

import argparse
import os
import platform
import re
import tempfile
from pathlib import Path

import cv2

from tests.benchmarks import commands, kernels, storage
from tests.benchmarks.measure import HEADER

GROUPS = {
    "simulate": kernels.simulation_rows,
    "voxel": kernels.voxel_rows,
    "metrics": kernels.metric_rows,
    "models": kernels.model_rows,
    "storage": storage.rows,
    "build": commands.build_rows,
    "run": commands.run_rows,
    "training": commands.training_rows,
    "start": commands.start_rows,
}


def hardware(device):
    cpuinfo = Path("/proc/cpuinfo")
    named = cpuinfo.exists() and re.search(r"model name\s*: (.*)", cpuinfo.read_text())
    parts = [named[1] if named else platform.machine(), f"{cv2.getNumberOfCPUs()} cores"]
    if device.startswith("cuda"):
        import torch

        parts.append(torch.cuda.get_device_name(device))
    parts.append(f"Python {platform.python_version()}")
    return f"{', '.join(parts)}. Load before the run: {os.getloadavg()[0]:.1f}."


def main():
    parser = argparse.ArgumentParser("python -m tests.benchmarks", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=GROUPS, default=GROUPS, help="the CPU rows to run")
    parser.add_argument("--device", default="cpu", help="a torch device, to run the GPU rows instead")
    options = parser.parse_args()
    os.environ["PYTHONWARNINGS"] = "ignore:Motion is too large"
    print(hardware(options.device), "", HEADER, sep="\n", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        rows = (row for name in options.only for row in GROUPS[name](Path(scratch)))
        for row in rows if options.device == "cpu" else kernels.device_rows(options.device):
            print(row.markdown(), flush=True)


if __name__ == "__main__":
    main()
