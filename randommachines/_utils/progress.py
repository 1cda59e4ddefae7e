"""A progress bar for terminals and notebooks."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

lazy import numba
lazy from tqdm.auto import tqdm

_FORMAT = "{desc}: {percentage:3.0f}%|{bar}| {elapsed} elapsed, {remaining} remaining"
_DELAY_SECONDS = 1.0
# Receives an increment of completed work. An increment of 0 only refreshes the times.
type ProgressCallback = Callable[[float], object]


@contextmanager
def show_progress(
    stage: str, total: float, progress: bool | str, *, elapsed: float = 0.0
) -> Iterator[ProgressCallback]:
    """Show a bar for `stage`. `elapsed` is the duration of earlier stages, in seconds."""
    if not progress:
        yield lambda _: None
        return

    # Local, because a base class at module level would import numba eagerly.
    class CompilationListener(numba.core.event.Listener):
        depth = 0  # compiling a function also compiles its callees

        def on_start(self, _: Any) -> None:
            self.depth += 1
            bar.set_description_str("Compiling, this once", refresh=False)

        def on_end(self, _: Any) -> None:
            self.depth -= 1
            if self.depth <= 0:
                bar.set_description_str(stage, refresh=False)
            bar.update(0)

    is_automatic = progress == "auto"
    bar = tqdm(
        desc=stage,
        total=total,
        bar_format=_FORMAT,
        disable=None if is_automatic else False,  # None disables it if stderr is redirected
        delay=max(_DELAY_SECONDS - elapsed, 0) if is_automatic else 0,
        leave=progress is True,
        miniters=0,
        smoothing=0,
    )
    with bar, numba.core.event.install_listener("numba:compile", CompilationListener()):
        yield bar.update
