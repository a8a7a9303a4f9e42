"""Progress bars and notices. They go to stderr, which leaves stdout to results."""

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)


def progress_bar(ticking: bool = True) -> Progress:
    """A bar that is not `ticking` starts no thread, and is redrawn only when asked."""
    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(elapsed_when_finished=True),
        console=console,
        auto_refresh=ticking,
    )
