"""The command line's grammar. What a flag accepts comes from the library's option of its name."""

import argparse
import dataclasses
import functools
import re
from typing import Any, NoReturn

import gpulin
from gpulin._workflow import COLUMN, COLUMNS, Evaluation, Prediction, Training, flag

_KINDS = (Evaluation, Prediction, Training)
_FIELDS = {field.name: field for kind in _KINDS for field in dataclasses.fields(kind)}
_DATA = "a table, documents in a file or a folder, vectors, svmlight, or - for standard input"
_POSITIVE = "LABEL the class that matters, of two; default: the rarer, but 1 of 0 and 1"

# By section and option: the name of any value, and then the help. Without help, it lists choices.
_TRAINING = {
    "the model": {
        "output": "MODEL the file to write",
        "model": "NAME",
        "C": "X weight of the loss; default: 1, or less for a table of few rows",
        "cv": "FOLDS choose C by cross-validation, on 5 folds by default",
        "scoring": "NAME",
        "class_weight": "W balanced, or LABEL=WEIGHT, which may be repeated",
        "prune": "T drop the weights below T, 0.05 by default, for a small model",
        "device": "NAME auto (the default), cpu, cuda or cuda:N",
        "test": "DATA then evaluate on this",
        "test_labels": "FILE as --labels, for --test",
        "max_classes": "N 10,000, or 1,000,000 for several a row",
    },
    "decisions, from held-out scores": {
        "positive": _POSITIVE,
        "calibrate": "METHOD give it probabilities that can be trusted, by sigmoid or temperature",
        "min_precision": "P answer only what is this often right",
        "min_recall": "R set thresholds for this recall",
        "tune_thresholds": "set them for the best F1",
        "keep_top_label": "give each row a label or more",
        "confidence": "C that the aim is met; default: 0.95",
        "fallback": "NAME the answer for an unsure row; default: ?",
        "suspects": "FILE list the rows that are likely mislabelled, as CSV",
        "group": "COLUMN keep its values' rows in one fold",
        "time_order": "the rows are oldest first, so hold out later ones",
    },
    "files too large for memory, and updates": {
        "stream": "hash text, and train on chunks; the default model is then sgd",
        "epochs": "N passes over the stream; default: 5, and fewer above 500,000 rows",
        "checkpoint": "FOLDER stream, and let a stopped run go on from here",
        "from_": "MODEL update this model, in one pass",
    },
    "tables; a COLUMN option may be repeated": {
        "all_columns": "and not only a column of text",
        "numeric": "COLUMN read it as numbers",
        "categorical": "COLUMN read it as categories",
        "date": "COLUMN read it as dates",
        "ignore": "COLUMN leave it out",
        "cross": "A,B add a feature for each combination of their values",
        "max_rows": "N",
        "max_categories": "N",
    },
    "features": {
        "ngrams": "N runs of up to N words, or M-N; default: 2",
        "chars": "M-N character n-grams within words, in place of words; 2-5 by default",
        "min_count": "N rows that a term or category needs; default: 2",
        "hash_bits": "B hash terms and categories to 2**B columns",
    },
}
_PREDICTION = {
    "id": "COLUMN print it before each answer",
    "scores": "add each class's score, as CSV",
    "probabilities": "add each class's, under a line of names",
    "explain": "add the features for and against the answer",
    "top": "K print the K best labels or classes; with --explain, K features a side, 5 by default",
}
_EVALUATION = {
    "plot": "IMAGE save precision against recall",
    "reliability": "IMAGE save how often probabilities come true",
    "mistakes": "FILE list the 1,000 surest wrong answers, as CSV",
    "positive": _POSITIVE,
}
_READING = {
    "text": "COLUMN its name, or its number from 1; may be repeated",
    "label": "COLUMN likewise; repeat it for a column of 0 and 1 for each label",
    "labels": "FILE the labels of vectors, if they are in a second file",
    "weight": "COLUMN each row's weight, which is no feature",
    "label_separator": "S between several labels in a row",
    "format": "NAME",
    "encoding": "NAME such as utf-16 or cp1251",
    "delimiter": "D between a table's columns",
    "header": "whether a table has one",
    "quoted": "whether a table's fields may be in quotes",
    "sheet": "NAME of a spreadsheet",
    "decimal": "MARK whether 1,234 has a decimal . or ,",
    "day_first": "whether 01/02/2024 is in February",
    "zero_based": "whether svmlight's indices start at 0",
    "multilabel": "whether rows may have any number of labels",
} | dict.fromkeys(("max_index", "max_columns", "max_line_length", "max_expansion"), "N")
_MODEL_LIMIT = {"max_model_bytes": "N"}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}. See {self.prog} --help.\n")


class _Repeated(argparse.Action):
    """Keeps one column as it is, and several as a list."""

    def __call__(self, parser: Any, options: Any, value: Any, option_string: Any = None) -> None:
        earlier = getattr(options, self.dest, [])
        earlier = earlier if isinstance(earlier, list) else [earlier]
        setattr(options, self.dest, [*earlier, value] if earlier else value)


def parse_arguments(arguments: list[str] | None) -> dict[str, Any]:
    """Only those that are given, so that the library's defaults hold for the rest."""
    # An abbreviation would stop working when a later release adds an option.
    parser = _Parser("gpulin", description=gpulin.__doc__, allow_abbrev=False)
    parser.add_argument("--version", action="version", version=f"gpulin {gpulin.__version__}")
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, summary: str, options: dict[str, str]) -> argparse.ArgumentParser:
        shared: dict[str, Any] = {"allow_abbrev": False, "argument_default": argparse.SUPPRESS}
        own = commands.add_parser(name, help=summary, description=summary, **shared)
        _add_options(own, options)
        return own

    train = command("train", "train a model on a file, and save it", {})
    for title, options in _TRAINING.items():
        _add_options(train.add_argument_group(title), options)
    predict = command("predict", "print a prediction for each row", _PREDICTION)
    evaluate = command("evaluate", "print accuracy and other figures, also by class", _EVALUATION)
    evaluate.add_argument("--json", action="store_true", help="print JSON")
    inspect = command(
        "inspect", "describe a saved model", {"top": "N features a class"} | _MODEL_LIMIT
    )
    for each in (predict, evaluate, inspect):
        each.add_argument("path", metavar="MODEL")
    for each in (train, predict, evaluate):
        each.add_argument("data", metavar="DATA", nargs="+" if each is train else None, help=_DATA)
        reading = each.add_argument_group("reading, all found from the file by default")
        _add_options(reading, _READING | _MODEL_LIMIT)
    device = {"device": _TRAINING["the model"]["device"]}
    command("demo", "train and score models on digits and generated text", device)
    command("compile", "compile the CPU's kernels ahead, so that no later run waits for them", {})
    info = command("info", "say which devices work, and why one doesn't", {})
    info.add_argument("--check", action="store_true", help="test every GPU kernel against the CPU")
    return vars(parser.parse_args(arguments))


def _add_options(section: Any, options: dict[str, str]) -> None:
    groups: dict[str, Any] = {}
    for names in Training._exclusive:
        if names[0] in options:
            groups |= dict.fromkeys(names, section.add_mutually_exclusive_group())
    for name, text in options.items():
        field, (value, _, summary) = _FIELDS[name], text.partition(" ")
        rule, on = field.metadata.values()
        how: dict[str, Any] = {"help": summary or str(field.default or rule.expected)}
        if value.isupper():
            how |= {"metavar": value, "type": functools.partial(_value, name)}
            how |= {"nargs": "?", "const": True} if on not in (None, True) else {}
            repeats = {"class_weight": "append", "cross": "extend"}.get(name)
            how["action"] = _Repeated if rule is COLUMNS else repeats
        else:
            is_open = on is None and field.default is None
            action = argparse.BooleanOptionalAction if is_open else "store_true"
            how = {"help": text, "action": action}
        flags = ["-o", "--output"] if name == "output" else [flag(name)]
        groups.get(name, section).add_argument(*flags, dest=name, required=name == "output", **how)


def _value(name: str, word: str) -> Any:
    """What a word means for the option of this name."""
    field = _FIELDS[name]
    value: Any
    expected, accepts = rule = field.metadata["rule"]
    try:
        if rule in (COLUMN, COLUMNS):
            expected, value = "a name, or a number from 1", _column(word)
        elif name == "cross":
            expected = "two columns or more, as site,slot"
            value = [tuple(map(_column, word.split(",")))]
        elif name == "class_weight":
            expected, (label, _, weight) = "balanced or LABEL=WEIGHT", word.rpartition("=")
            value = {label: float(weight)} if label else word
        elif name in ("ngrams", "chars"):
            expected, lengths = "a length or a range, as 2 or 2-4", re.split("[-,]", word)
            value = (1, int(word)) if len(lengths) == 1 else tuple(map(int, lengths))
        elif name in ("delimiter", "label_separator"):
            value = "\t" if word in (r"\t", "tab") else word
        else:
            kinds = getattr(field.type, "__args__", [field.type])
            value = kinds[0](word) if kinds[0] in (int, float) else word
        if accepts(value):
            return value
    except (ValueError, OverflowError):
        pass
    raise argparse.ArgumentTypeError(f"must be {expected}, not {word!r}")


def _column(word: str) -> str | int:
    return int(word) - 1 if word.isdecimal() else word
