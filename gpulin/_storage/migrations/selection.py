"""Saved state of searches, thresholds and calibration."""

from typing import Any


def _thresholds(arguments: dict[str, Any], state: dict[str, Any]) -> None:
    """No confidence was the default, the later class was positive, and every row had its say."""
    arguments.setdefault("confidence", None)
    if "classes_" in state:
        state["abstains_on_unknown_"] = False
        _positive_class(arguments, state, state["classes_"].tolist()[-1])


def _searches(arguments: dict[str, Any], state: dict[str, Any]) -> None:
    """A class named 1 was the positive one, or else the later."""
    if "classes_" in state:
        names = state["classes_"].tolist()
        _positive_class(arguments, state, 1 if 1 in names else names[-1])


def _positive_class(arguments: dict[str, Any], state: dict[str, Any], default: Any) -> None:
    given = arguments.get("pos_label")
    is_binary = len(state["classes_"]) == 2 and not state.get("multilabel")
    state["pos_label_"] = (default if given is None else given) if is_binary else None


def _leave_one_out(arguments: dict[str, Any], _state: dict[str, Any]) -> None:
    """Five folds stood for no choice, so these arguments overrode them."""
    is_asked = any(map(arguments.get, ("gcv_mode", "alpha_per_target", "store_cv_results")))
    if is_asked and isinstance(arguments.get("cv"), int):
        arguments["cv"] = None


PRIVATE: dict[str, str] = {}
STEPS: list[tuple[int, str, Any]] = [
    (3, "ThresholdClassifier", _thresholds),
    (3, "LinearSVCCV LogisticRegressionCV RidgeClassifierCV", _searches),
    (3, "RidgeCV", _leave_one_out),
]
