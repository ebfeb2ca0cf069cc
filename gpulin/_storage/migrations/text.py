"""Saved state of the vectorizers."""

from typing import Any

# How many features `FeatureCrosser` adds, tf-idf's weights, the setting of `set_output`, and two of
# tf-idf's settings as they were at the fit.
PRIVATE: dict[str, str] = {
    "added_columns": "_added",
    "idf": "_idf",
    "output": "_sklearn_output_config",
    "sublinear_and_norm": "_fitted_scaling",
}


def _keep_tokens(arguments: dict[str, Any], _state: dict[str, Any]) -> None:
    arguments.setdefault("all_scripts", False)


STEPS = [(3, "CountVectorizer HashingVectorizer TfidfVectorizer", _keep_tokens)]
