"""From documents to features, and from a model back to words."""

from gpulin import _state
from gpulin.text._explain import top_features
from gpulin.text._transformers.crosser import FeatureCrosser
from gpulin.text._transformers.sampler import FeatureSampler
from gpulin.text._vectorizers.counts import CountVectorizer, TfidfVectorizer
from gpulin.text._vectorizers.dicts import DictVectorizer, FeatureHasher
from gpulin.text._vectorizers.hashing import HashingVectorizer

__all__ = [
    "CountVectorizer",
    "DictVectorizer",
    "FeatureCrosser",
    "FeatureHasher",
    "FeatureSampler",
    "HashingVectorizer",
    "TfidfVectorizer",
    "top_features",
]

_state.publish_functions(globals())
