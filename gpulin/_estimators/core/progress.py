"""The progress bar."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


class Bar:
    """A solver's `Progress`, which may show nothing."""

    def __init__(self, shown: Any, measure: str) -> None:
        self._shown, self._measure = shown, measure

    def __call__(self, steps: int, value: float) -> None:
        if self._shown is not None:
            self._shown.set_postfix_str(f"{self._measure}={value:.3g}", refresh=False)
            self._shown.update(steps)

    def restart(self, total: int, unit: str) -> None:
        if self._shown is not None:
            self._shown.unit = f" {unit}"
            self._shown.reset(total)


@contextmanager
def progress_bar(verbose: int, title: str, measure: str, total: int | None) -> Iterator[Bar]:
    if not verbose:
        yield Bar(None, measure)
        return
    from tqdm.auto import tqdm

    with tqdm(desc=title, total=total) as shown:
        yield Bar(shown, measure)
