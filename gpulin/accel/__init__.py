"""Have scikit-learn's own linear models and text vectorizers do their work in gpulin."""

from typing import Any

from gpulin import _validation as rules
from gpulin._arrays import output_backend

__all__ = ["install", "uninstall"]


def install(*, device: str = "auto", verbose: bool = False, force: bool = False) -> None:
    """Accelerate scikit-learn's classes, here and in the worker processes that start from here.

    They stay scikit-learn's classes, with its attributes, errors and objectives. Whatever gpulin
    would not answer alike, or would do more slowly, still runs in scikit-learn. It may be called
    before or after the classes are imported, and again to change the settings.

    Parameters
    ----------
    device : "auto", "cpu", "cuda" or "cuda:N", default="auto"
        Where gpulin trains. "auto" takes a GPU if the job is large and one works.
    verbose : bool, default=False
        Say on standard error where each call ran, and why.
    force : bool, default=False
        Use gpulin wherever it would answer alike, even if scikit-learn would be faster.

    Examples
    --------
    >>> import gpulin.accel
    >>> from sklearn.svm import LinearSVC
    >>> gpulin.accel.install()
    >>> LinearSVC().fit([[0, 2], [2, 0]], ["neg", "pos"]).predict([[3, 0]]).tolist()
    ['pos']
    >>> gpulin.accel.uninstall()
    """
    rules.require("verbose", verbose, rules.FLAG)
    rules.require("force", force, rules.FLAG)
    output_backend(device, 1)  # refuses a GPU that does not work
    from gpulin.accel import _calls, _patches

    _patches.apply(_calls.Settings(device, verbose, force))


def uninstall() -> None:
    """Put scikit-learn back as it was. Models that were fitted meanwhile go on working."""
    from gpulin.accel import _patches

    _patches.apply(None)


def load_ipython_extension(_shell: Any) -> None:
    install()


def unload_ipython_extension(_shell: Any) -> None:
    uninstall()
