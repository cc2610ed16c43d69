"""The loss history that `fit` returns, and its progress bar."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field


@dataclass
class History:
    """The losses that `fit` measured, one per epoch.

    `loss` is the mean over the training rows, each evaluated before its batch's update, and includes the penalty.
    `validation_loss` is the mean over the validation rows after the epoch, without the penalty.
    """

    loss: list[float] = field(default_factory=list)
    validation_loss: list[float] = field(default_factory=list)

    def __repr__(self) -> str:
        last_losses = "".join(f", {name}={losses[-1]:.6g}" for name, losses in vars(self).items() if losses)
        return f"History({len(self.loss)} epochs{last_losses})"


@contextmanager
def open_progress_bar(history: History, total_steps: int, enabled: bool | None) -> Iterator[Callable[[int], None]]:
    """Yield a function that advances the bar by a step count. If `enabled` is None, only interactive runs show it."""
    is_interactive = (sys.stderr is not None and sys.stderr.isatty()) or "ipykernel" in sys.modules
    if not (is_interactive if enabled is None else enabled):
        yield lambda step_count: None
        return
    from tqdm import tqdm

    with tqdm(total=total_steps, unit="batch", unit_scale=True, delay=0 if enabled else 2) as bar:

        def update_bar(step_count: int) -> None:
            if history.loss:
                bar.set_postfix(epochs=len(history.loss), loss=history.loss[-1], refresh=False)
            bar.update(step_count)

        yield update_bar
