"""A progress bar for terminals and notebooks."""

import contextlib
import warnings
from collections.abc import Iterator
from typing import Any

from jaxelm.engine.run.epochs import Epoch, OnEpoch


def progress_bar(**options: Any) -> Any:
    """A tqdm bar that clears itself."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "IProgress not found")  # The text bar serves as well.
        from tqdm.auto import tqdm
    return tqdm(leave=False, **options)


@contextlib.contextmanager
def showing_progress(shown: bool) -> Iterator[OnEpoch]:
    """A watcher that draws a run's bar."""
    if not shown:
        yield lambda _: None
        return
    layout = "{desc} {percentage:3.0f}% of budget |{bar}| {elapsed}{postfix}"
    with progress_bar(total=100, desc="Compiling", bar_format=layout) as bar:

        def show(epoch: Epoch) -> None:
            minima = f"{len(epoch.energies):,} minima, lowest {epoch.energies[0]:.7g}"
            bar.set_description_str("Exploring", refresh=False)
            bar.set_postfix_str(f"{minima}, {epoch.steps:,} steps", refresh=False)
            bar.update(100 * epoch.spent - bar.n)

        yield show
