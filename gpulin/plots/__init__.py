"""Pictures of a model. Each function takes `ax` and returns it, and needs the `plot` extra."""

from gpulin import _state
from gpulin.plots._figures import (
    learning_curve,
    precision_recall,
    reliability,
    top_features,
    validation_curve,
)

__all__ = ["learning_curve", "precision_recall", "reliability", "top_features", "validation_curve"]

_state.publish_functions(globals())
