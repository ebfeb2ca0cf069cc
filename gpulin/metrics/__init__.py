"""scikit-learn's metrics, computed where the arrays live, with sums in float64.

Scalars come back as Python numbers, and arrays in the library of the input.
"""

from gpulin import _state
from gpulin.metrics._information import information_criteria
from gpulin.metrics._losses import hinge_loss, log_loss
from gpulin.metrics._predictions import (
    accuracy_score,
    balanced_accuracy_score,
    confusion_matrix,
    f1_score,
    precision_score,
    recall_score,
)
from gpulin.metrics._rankings import (
    average_precision_score,
    precision_recall_curve,
    roc_auc_score,
    top_k_accuracy_score,
)
from gpulin.metrics._regression import mean_squared_error
from gpulin.metrics._top_k import label_propensities, ndcg_at_k, precision_at_k, recall_at_k

__all__ = [
    "accuracy_score",
    "average_precision_score",
    "balanced_accuracy_score",
    "confusion_matrix",
    "f1_score",
    "hinge_loss",
    "information_criteria",
    "label_propensities",
    "log_loss",
    "mean_squared_error",
    "ndcg_at_k",
    "precision_at_k",
    "precision_recall_curve",
    "precision_score",
    "recall_at_k",
    "recall_score",
    "roc_auc_score",
    "top_k_accuracy_score",
]

_state.publish_functions(globals())
