"""Blocks of svmlight lines as arrays: by a kernel if large and regular, or else in Python."""

import math
import re
from typing import NamedTuple

import numpy as np

from gpulin import _jit
from gpulin.io._text_file import TextFile, split_lines

MIN_COMPILED_CHARACTERS = 500_000

NUMBER = r"[-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
_LABELS = re.compile(f"{NUMBER}(?:,{NUMBER})*")
_PAIR = re.compile(f"([0-9]{{1,40}}):({NUMBER})")
_QUERY = re.compile("qid:([0-9]{1,18})")


class Rows(NamedTuple):
    lines: np.ndarray
    queries: np.ndarray
    """-1 for a row with none."""
    label_counts: np.ndarray
    lengths: np.ndarray
    labels: np.ndarray
    indices: np.ndarray
    values: np.ndarray

    def split(self, count: int) -> tuple["Rows", "Rows"]:
        labels, entries = int(self.label_counts[:count].sum()), int(self.lengths[:count].sum())
        cuts = list(zip(self, (count,) * 4 + (labels, entries, entries), strict=True))
        return Rows(*(x[:cut] for x, cut in cuts)), Rows(*(x[cut:] for x, cut in cuts))

    def line_of(self, entry: int) -> int:
        return int(self.lines[np.searchsorted(self.lengths.cumsum(), entry, side="right")])


def looks_like_svmlight(sample: str) -> bool:
    lines = [line.partition("#")[0].split() for line in split_lines(sample[:100_000] + "\n")[:1000]]
    lines = [tokens for tokens in lines if tokens and "|" not in tokens[0]]  # or Vowpal Wabbit's
    regular = [x for x in lines if len(x) > 1 and _PAIR.fullmatch(x[-1]) and ":" in x[1]]
    regular = [x for x in regular if _LABELS.fullmatch(x[0]) or _PAIR.fullmatch(x[0]) or len(x) > 2]
    bare = [x for x in lines if len(x) == 1 and (_LABELS.fullmatch(x[0]) or _PAIR.fullmatch(x[0]))]
    return bool(regular) and 2 * (len(regular) + len(bare)) >= len(lines)


def parse_block(file: TextFile, first: int, block: bytes, highest: int, dtype: np.dtype) -> Rows:
    compiled = len(file.sample) >= MIN_COMPILED_CHARACTERS and _jit.available()
    rows = _parse_compiled(first, block, highest) if compiled else None
    rows = rows or _parse_in_python(file, first, block.decode(), highest)
    with np.errstate(all="ignore"):
        values = rows.values.astype(dtype)
    if not np.isfinite(values).all():
        line = rows.line_of(int(np.argmin(np.isfinite(values))))
        raise file.error(line, f"a value is too large for {dtype}.")
    return rows._replace(values=values)


def _parse_compiled(first: int, text: bytes, highest: int) -> Rows | None:
    from gpulin.io._svmlight_kernel import parse_svmlight

    line_count, pairs = text.count(b"\n"), len(text) // 4 + 1
    rows, labels = np.empty((line_count, 4), np.int64), np.empty(len(text) // 2 + 1)
    indices, values, unread = np.empty(pairs, np.int32), np.empty(pairs), np.empty((pairs, 3), int)
    outputs = (rows, labels, indices, values, unread)
    count, left = parse_svmlight(np.frombuffer(text, np.uint8), highest, *outputs)
    if count <= 0:
        return None
    for entry, start, stop in unread[:left].tolist():
        values[entry] = float(text[start:stop])
    lines, queries, label_ends, ends = rows[:count].T
    counts = (np.diff(label_ends, prepend=0), np.diff(ends, prepend=0))
    filled = (labels[: label_ends[-1]].copy(), indices[: ends[-1]].copy(), values[: ends[-1]])
    return Rows(lines + first, queries, *counts, *filled)


def _parse_in_python(file: TextFile, first: int, block: str, highest: int) -> Rows:
    rows, labels, indices, values = [], [], [], []
    for number, line in enumerate(split_lines(block), first):
        tokens = line.partition("#")[0].split()
        if not tokens:
            continue
        own = list(map(float, tokens.pop(0).split(","))) if _LABELS.fullmatch(tokens[0]) else []
        if not all(map(math.isfinite, own)):
            raise file.error(number, "a label is too large.")
        query, entries = -1, dict[int, float]()
        for token in tokens:
            if query < 0 and (found := _QUERY.fullmatch(token)):
                query = int(found[1])
                continue
            if not (found := _PAIR.fullmatch(token)):
                expected = "index:value" if own or entries else "a numeric label, or index:value"
                raise file.error(number, f"expected {expected}, but found {token[:40]!r}.")
            index = int(found[1])
            if index > highest:
                message = f"the feature index {index} is above the limit of {highest:,}"
                raise file.past_limit(number, message, "max_index")
            if index in entries:
                raise file.error(number, f"the feature index {index} occurs twice.")
            entries[index] = float(found[2])
        rows.append((number, query, len(own), len(entries)))
        labels += own
        indices += sorted(entries)
        values += [entries[index] for index in sorted(entries)]
    lines, queries, label_counts, lengths = np.array(rows, np.int64).reshape(-1, 4).T
    filled = (np.array(labels, float), np.array(indices, np.int32), np.array(values, float))
    return Rows(lines, queries, label_counts, lengths, *filled)
