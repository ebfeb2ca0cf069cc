"""gpulin's models as ONNX graphs."""

from typing import Any, NoReturn

import numpy as np
from sklearn.base import is_regressor
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.preprocessing import Binarizer, Normalizer

from gpulin import text
from gpulin._losses.logistic import Logistic
from gpulin._losses.softmax import Softmax
from gpulin._storage.layer import Layer, layer_of, shift_and_scale
from gpulin.text._vectorizers.portable import portable_terms
from gpulin.text._weighting import Weighting

_OPERATORS = {"": 17, "com.microsoft": 1}
# The oldest format of files that has those operators, so that older runtimes open the graph.
_IR_VERSION = 8
_MAX_BYTES = 2**31
# Float32 rounds a term of this size by a few thousandths.
_FAR = 2**16


def to_onnx(model: Any) -> Any:
    """Return an `onnx.ModelProto` that gives the same scores. It needs the package `onnx`.

    Its input, `X`, is a vector of strings if the model starts with a vectorizer, and otherwise a
    float32 matrix; or float64, where float32 would lose a column's digits, as of timestamps.
    A classifier's outputs are `label`, `scores` and, for a logistic model or naive Bayes,
    `probabilities`. A regressor has only `scores`. A step or a setting that would give other
    scores in ONNX Runtime raises a `ValueError` that names it.

    Parameters
    ----------
    model : fitted estimator or pipeline
        A linear model, or thresholds on its scores. Before it may come a `CountVectorizer` or
        `TfidfVectorizer` of words, `FeatureSampler`, and scikit-learn's `StandardScaler`,
        `MaxAbsScaler`, `Normalizer` and `TfidfTransformer`.

    Examples
    --------
    >>> import gpulin
    >>> graph = gpulin.to_onnx(gpulin.LinearSVC().fit([[-1], [1]], [0, 1]))  # doctest: +SKIP
    >>> [output.name for output in graph.graph.output]  # doctest: +SKIP
    ['label', 'scores']
    """
    layer = layer_of(model, "to_onnx")
    steps = list(layer.transformers)
    if steps and type(steps[0]) in (text.CountVectorizer, text.TfidfVectorizer):
        graph = _Graph(np.float32, np.str_, [None])
        rows = _count(graph, steps.pop(0))
    else:  # float64 keeps the digits of columns that are far from zero
        width = getattr([*steps, layer.model][0], "n_features_in_", None)
        graph = _Graph(np.float64, np.float64 if _cancels(layer) else np.float32, [None, width])
        rows = graph.cast("X")
    for step in steps:
        rows = _transform(graph, step, rows)
    if layer.weights.size * np.dtype(graph.dtype).itemsize >= _MAX_BYTES:
        _refuse("weights of 2 GiB or more")
    scores = graph.add("Add", graph.add("MatMul", rows, layer.weights.T), layer.intercept)
    if not is_regressor(layer.model):
        _label(graph, layer, scores)
    graph.output("scores", scores, graph.dtype, [None, len(layer.intercept)])
    if hasattr(layer.model, "predict_proba") and not layer.has_thresholds:
        _probabilities(graph, layer, scores)
    return graph.model()


def _cancels(layer: Layer) -> bool:
    """Whether a column lies so far from zero that float32 would round its differences away."""
    if layer.transformers and (affine := shift_and_scale(layer.transformers[0])):
        return bool(np.any(np.abs(affine[0]) > _FAR * affine[1]))
    largest = np.abs(layer.weights).max(axis=1)
    return bool(np.any((np.abs(layer.intercept) > _FAR * np.maximum(largest, 1)) & (largest > 0)))


def _refuse(what: str) -> NoReturn:
    raise ValueError(f"ONNX cannot give the same scores with {what}.")


class _Graph:
    def __init__(self, dtype: type, input_type: type, shape: list[int | None]) -> None:
        import onnx

        self.dtype, self._onnx = dtype, onnx
        self._input = self._value("X", input_type, shape)
        self._nodes, self._constants, self._outputs = list[Any](), list[Any](), list[Any]()

    def _type(self, dtype: Any) -> int:
        return self._onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))

    def _value(self, name: str, dtype: Any, shape: list[int | None]) -> Any:
        return self._onnx.helper.make_tensor_value_info(name, self._type(dtype), shape)

    def _name(self, operand: Any) -> str:
        """A string names a node's result. Anything else is a constant."""
        if isinstance(operand, str):
            return operand
        array, name = np.asarray(operand), f"constant{len(self._constants)}"
        array = array.astype({"f": self.dtype, "U": object}.get(array.dtype.kind, array.dtype))
        self._constants.append(self._onnx.numpy_helper.from_array(array, name))
        return name

    def add(self, operator: str, *operands: Any, result: str = "", **attributes: Any) -> str:
        inputs, result = list(map(self._name, operands)), result or f"node{len(self._nodes)}"
        self._nodes.append(self._onnx.helper.make_node(operator, inputs, [result], **attributes))
        return result

    def cast(self, value: str, dtype: Any = None) -> str:
        return self.add("Cast", value, to=self._type(dtype or self.dtype))

    def output(self, name: str, value: str, dtype: Any, shape: list[int | None]) -> None:
        self._outputs.append(self._value(self.add("Identity", value, result=name), dtype, shape))

    def model(self) -> Any:
        make = self._onnx.helper
        graph = make.make_graph(
            self._nodes, "gpulin", [self._input], self._outputs, self._constants
        )
        domains = {node.domain for node in self._nodes}
        sets = [make.make_opsetid(*pair) for pair in _OPERATORS.items() if pair[0] in domains]
        return make.make_model(
            graph, opset_imports=sets, ir_version=_IR_VERSION, producer_name="gpulin"
        )


def _count(graph: _Graph, vectorizer: Any) -> str:
    pattern, terms = portable_terms(vectorizer, _refuse)
    documents, (low, high) = "X", map(int, vectorizer.ngram_range)
    if vectorizer.lowercase:
        documents = graph.add("StringNormalizer", "X", case_change_action="LOWER", locale="C.UTF-8")
    # A mark at each end, which is in no term, keeps a batch with no token from having no column.
    tokenizing: Any = {"tokenexp": pattern, "mark": 1, "mincharnum": 1, "pad_value": " "}
    tokens = graph.add("Tokenizer", documents, domain="com.microsoft", **tokenizing)
    by_length = [[x for x in terms if len(x) == n] for n in range(1, high + 1)]
    sizes = [n * len(own) for n, own in enumerate(by_length, 1)]
    counts = graph.add(
        "TfIdfVectorizer",
        tokens,
        mode="TF",
        min_gram_length=low,
        max_gram_length=high,
        max_skip_count=0,
        pool_strings=[word for own in by_length for term in own for word in term],
        ngram_counts=np.cumsum([0, *sizes[:-1]]).tolist(),
        ngram_indexes=[terms[term] for own in by_length for term in own],
    )
    if lacking := len(vectorizer.vocabulary_) - 1 - max(terms.values()):
        counts = graph.add("Pad", counts, np.array([0, 0, 0, lacking], np.int64))
    counts = graph.add("Min", counts, 1.0) if vectorizer.binary else counts
    return _weigh(graph, vectorizer._weighting(len(vectorizer.vocabulary_)), counts)


def _weigh(graph: _Graph, weighting: Weighting, rows: str) -> str:
    if weighting.sublinear:
        is_zero = graph.add("Equal", rows, 0.0)
        logs = graph.add("Log", graph.add("Add", rows, graph.cast(is_zero)))
        rows = graph.add("Add", logs, graph.cast(graph.add("Not", is_zero)))
    if weighting.idf is not None:
        rows = graph.add("Mul", rows, weighting.idf.astype(float))
    if weighting.norm == "max":
        _refuse('norm="max"')
    if weighting.norm:
        rows = graph.add("LpNormalization", rows, axis=1, p=int(weighting.norm[1]))
    return rows


def _transform(graph: _Graph, step: Any, rows: str) -> str:
    if affine := shift_and_scale(step):
        return graph.add("Div", graph.add("Sub", rows, affine[0]), affine[1])
    if type(step) is Normalizer:
        return _weigh(graph, Weighting(norm=step.norm), rows)
    if type(step) is TfidfTransformer:
        idf = step.idf_ if step.use_idf else None
        return _weigh(graph, Weighting(step.sublinear_tf, idf, step.norm), rows)
    if type(step) is Binarizer:
        return graph.cast(graph.add("Greater", rows, float(step.threshold)))
    if type(step) is text.FeatureSampler:
        return graph.add("Gather", rows, step.columns_.astype(np.int64), axis=1)
    _refuse(f"the step {step!r:.80}")


def _label(graph: _Graph, layer: Layer, scores: str) -> None:
    classes = np.array(layer.model.classes_.tolist())
    above = graph.cast(graph.add("Greater", scores, 0.0), np.int64)
    if layer.model._multilabel:
        graph.output("label", above, np.int64, [None, len(classes)])
        return
    if len(layer.intercept) == 1:
        codes = graph.add("Reshape", above, np.array([-1], np.int64))
    else:
        codes = graph.add("ArgMax", scores, axis=1, keepdims=0)
    if classes.dtype.kind not in "biuUf":
        _refuse(f"classes of type {classes.dtype}")
    dtype = graph.dtype if classes.dtype.kind == "f" else classes.dtype
    graph.output("label", graph.add("Gather", classes, codes), dtype, [None])


def _probabilities(graph: _Graph, layer: Layer, scores: str) -> None:
    outputs, multilabel = len(layer.intercept), layer.model._multilabel
    loss = layer.model._probability_loss(outputs)
    if isinstance(loss, Softmax):
        result = graph.add("Softmax", scores, axis=1)
    elif isinstance(loss, Logistic):
        if outputs == 1 and not multilabel:
            scores = graph.add("Mul", scores, np.array([-1.0, 1.0]))
        odds_against = graph.add("Exp", graph.add("Neg", scores))
        result = graph.add("Div", 1.0, graph.add("Add", odds_against, 1.0))
        result = result if multilabel else graph.add("LpNormalization", result, axis=1, p=1)
    else:
        return
    graph.output("probabilities", result, graph.dtype, [None, len(layer.model.classes_)])
