"""The side of a wrapped baseline that runs in its own process. Adapters import it as `evfi_worker`.

It may run in an old environment without evfi-bench, so it keeps to Python 3.7, NumPy and PyTorch,
and imports nothing from outside this folder.
"""
