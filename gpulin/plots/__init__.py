"""Pictures of a model. Each function takes `ax` and returns it, and needs the `plot` extra."""

from gpulin.plots._figures import learning_curve, precision_recall, top_features, validation_curve

__all__ = ["learning_curve", "precision_recall", "top_features", "validation_curve"]

for _name in __all__:
    globals()[_name].__module__ = __name__
