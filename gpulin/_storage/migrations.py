"""What turns an object of an older format into today's, and the names of saved private state."""

import functools
from typing import Any

from gpulin._arrays import NO_MOMENTS
from gpulin._state import _blank_v3

FORMAT_VERSION = 3

# From a key in files to the private attribute that it holds. The keys are part of the format, and
# outlive any renaming of the attributes. Fitted attributes need no row.
PRIVATE = {
    "duals": "_duals",
    "multilabel": "_multilabel",
    # The perceptron and SGD
    "averaged_steps": "_averaged_steps",
    "error_size": "_error_size",
    "origins": "_origins",
    "step_scale": "_scale",
    "unaveraged_weights": "_unaveraged_weights",
    # Transformers
    "columns": "_columns",
    "added_columns": "_added",  # how many features `FeatureCrosser` adds
    "idf": "_idf",
    "output": "_sklearn_output_config",  # the setting of `set_output`
    "sublinear_and_norm": "_fitted_scaling",  # two of tf-idf's settings, as they were at the fit
}
# The keys of the private attributes in pickles from before format 3.
_OLD_PICKLE_KEYS = {
    **{f"_{key}": key for key in ("averaged_steps", "columns", "duals", "error_size", "idf")},
    **{f"_{key}": key for key in ("multilabel", "unaveraged_weights")},
    "_added": "added_columns",
    "_fitted_scaling": "sublinear_and_norm",
    "_scale": "step_scale",
}


def upgrade(version: int, name: str, arguments: dict[str, Any], state: dict[str, Any]) -> None:
    """Edit the two dicts in place, before an object of the class `name` is made from them.

    `state` has the file's keys, and objects inside are made already. An argument that is still
    missing takes today's default.
    """
    if version < 3:
        _to_version_3(name, arguments, state)


def _to_version_3(name: str, arguments: dict[str, Any], state: dict[str, Any]) -> None:
    if name in ("CountVectorizer", "HashingVectorizer", "TfidfVectorizer"):
        arguments.setdefault("all_scripts", False)
    elif name in ("SGDClassifier", "SGDRegressor"):
        # The first SGD kept no means, so it goes on as if they had been zero.
        if len(state.get("step_scale") or ()) == 3:
            state["step_scale"] = (*state["step_scale"], *NO_MOMENTS)
    elif name == "ThresholdClassifier":
        # No confidence was the default, the later class was positive, and every row had its say.
        arguments.setdefault("confidence", None)
        if "classes_" in state:
            state["abstains_on_unknown_"] = False
            _add_positive_class(arguments, state, state["classes_"].tolist()[-1])
    elif name in ("LinearSVCCV", "LogisticRegressionCV", "RidgeClassifierCV"):
        # A class named 1 was the positive one, or else the later.
        if "classes_" in state:
            classes = state["classes_"].tolist()
            _add_positive_class(arguments, state, 1 if 1 in classes else classes[-1])
    elif name == "RidgeCV":
        # Five folds stood for no choice, so these arguments overrode them.
        is_asked = any(map(arguments.get, ("gcv_mode", "alpha_per_target", "store_cv_results")))
        if is_asked and isinstance(arguments.get("cv"), int):
            arguments["cv"] = None


def _add_positive_class(arguments: dict[str, Any], state: dict[str, Any], default: Any) -> None:
    given = arguments.get("pos_label")
    is_binary = len(state["classes_"]) == 2 and not state.get("multilabel")
    state["pos_label_"] = (default if given is None else given) if is_binary else None


def _blank(name: str) -> Any:
    """Pickles from before format 3 call this as `gpulin._blank`."""
    model = _blank_v3(name)
    vars(model)["_upgrade"] = functools.partial(_upgraded_pickle, name)
    return model


def _upgraded_pickle(name: str, held: dict[str, Any]) -> dict[str, Any]:
    arguments = {key: x for key, x in held.items() if key == key.strip("_")}
    state = {_OLD_PICKLE_KEYS.get(key, key): x for key, x in held.items() if key not in arguments}
    upgrade(2, name, arguments, state)
    return arguments | {PRIVATE.get(key, key): x for key, x in state.items()}
