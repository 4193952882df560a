"""A progress bar for terminals and notebooks."""

import warnings
from typing import Any


def progress_bar(**options: Any) -> Any:
    """A tqdm bar that clears itself."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "IProgress not found")  # The text bar serves as well.
        from tqdm.auto import tqdm
    return tqdm(leave=False, **options)
