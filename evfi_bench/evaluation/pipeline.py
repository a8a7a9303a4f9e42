"""Scores a stream of windows with one loaded method, and times the method alone."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from time import perf_counter
from typing import Any

from evfi_bench.evaluation import machine
from evfi_bench.evaluation.entrants import Loaded, foreign_code
from evfi_bench.evaluation.metrics import to_uint8
from evfi_bench.evaluation.predictions import SavedPredictions, frame_path, save_frame
from evfi_bench.evaluation.protocols import Plan, Window
from evfi_bench.evaluation.records import Run, WindowRecord
from evfi_bench.evaluation.tasks import TASKS, Problem, Task, quantise


def score_windows(
    loaded: Loaded, plan: Plan, run: Run, windows: Sequence[Window], save_to: Path | None = None
) -> Iterator[WindowRecord]:
    """The next window is read while this one is scored.

    On a GPU it is read during inference too. On a CPU that would take cores from the method being timed.
    """
    if not windows:
        return
    task = TASKS[plan.protocol.task](plan, run, loaded)
    device = loaded.identity.device
    with ThreadPoolExecutor(1) as reader:
        ahead = reader.submit(task.read, windows[0])
        for number, (window, following) in enumerate(zip(windows, [*windows[1:], None], strict=True)):
            with foreign_code(_place(window)):
                problem = ahead.result()
                _warm_up(task, window, problem)
                if number == 0:
                    machine.reset_peak_memory(device)
                if following and device != "cpu":
                    ahead = reader.submit(task.read, following)
                answer, cost = _timed(task, window, problem)
                if following and device == "cpu":
                    ahead = reader.submit(task.read, following)
                samples = task.score(window, answer, problem.truth)
            if save_to is not None:
                for index, frame in zip(window.targets, answer, strict=True):
                    saved = to_uint8(quantise(frame, run.scoring.quantisation))
                    save_frame(frame_path(save_to, window.sequence, index), saved)
            size = plan.dataset[window.sequence].size
            yield {
                "sequence": window.sequence,
                "start": window.start,
                "size": size,
                **cost,
                "samples": samples,
            }


def _warm_up(task: Task, window: Window, problem: Problem) -> None:
    """The first call at each frame size compiles kernels and fills caches, so it is made twice."""
    size = task.plan.dataset[window.sequence].size
    if size not in task.loaded.warm and not isinstance(task.loaded.method, SavedPredictions):
        _timed(task, window, problem)
        task.loaded.warm.add(size)


def _timed(task: Task, window: Window, problem: Problem) -> tuple[Any, dict[str, Any]]:
    method, device = task.loaded.method, task.loaded.identity.device
    arguments, options = problem.inputs()
    events_before = getattr(method, "event_seconds", None)
    machine.synchronise(device)
    started = perf_counter()
    answer = task.predict(window, *arguments, **options)
    machine.synchronise(device)
    seconds = perf_counter() - started
    cost = {
        "seconds": round(seconds, 7),
        "event_seconds": None if events_before is None else round(method.event_seconds - events_before, 7),
        "peak_bytes": machine.peak_memory(device),
        "hardware": machine.hardware(device),
    }
    return answer, dict.fromkeys(cost) if isinstance(method, SavedPredictions) else cost


def _place(window: Window) -> str:
    if window.targets:
        return f"{window.sequence}, frames {window.start} to {window.stop}"
    return window.sequence if window.stop else f"{window.sequence}, pair {window.start}"
