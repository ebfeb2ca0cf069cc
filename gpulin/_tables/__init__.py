"""From a table's columns to features."""

from gpulin._tables.vectorizer import TableVectorizer

__all__ = ["TableVectorizer"]
