"""The command line's grammar."""

import argparse
import dataclasses
import re
from collections.abc import Callable
from typing import Any, NoReturn

import gpulin
from gpulin._workflow import (
    CALIBRATIONS,
    FILE_FORMATS,
    MODEL_NAMES,
    SCORINGS,
    Evaluation,
    Prediction,
    Training,
)

_FIELDS = {
    x.name: x for kind in (Evaluation, Prediction, Training) for x in dataclasses.fields(kind)
}
_DATA = "a table, documents in a file or a folder, vectors, svmlight, or - for standard input"
_POSITIVE = "the class that matters, of two; default: the rarer, but 1 of 0 and 1"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}. See {self.prog} --help.\n")


class _Repeated(argparse.Action):
    """Keeps one column as it is, and several as a list."""

    def __call__(self, parser: Any, options: Any, value: Any, option_string: Any = None) -> None:
        earlier = getattr(options, self.dest, [])
        earlier = earlier if isinstance(earlier, list) else [earlier]
        setattr(options, self.dest, [*earlier, value] if earlier else value)


def _checked(convert: Callable[[str], Any], name: str) -> Callable[[str], Any]:
    """By the rule that the library has for the option of this name."""
    rule = _FIELDS[name].metadata["rule"]

    def parse(word: str) -> Any:
        try:
            if rule.accepts(value := convert(word)):
                return value
        except (ValueError, OverflowError):
            pass
        raise argparse.ArgumentTypeError(f"must be {rule.expected}, not {word!r}")

    return parse


def _limit(add: Callable[..., Any], *names: str) -> None:
    for name in names:
        add(
            f"--{name.replace('_', '-')}", type=_count, metavar="N", help=str(_FIELDS[name].default)
        )


def _lengths(word: str) -> tuple[int, int]:
    found = re.fullmatch(r"(?:([0-9]+)[-,])?([0-9]+)", word)
    if not found or not 1 <= int(found[1] or 1) <= int(found[2]):
        raise argparse.ArgumentTypeError(f"must be a length or a range, as 2 or 2-4, not {word!r}")
    return int(found[1] or 1), int(found[2])


def _column(word: str) -> str | int:
    if not word:
        raise argparse.ArgumentTypeError("must be a name or a number")
    return _count(word) - 1 if word.isdecimal() else word


def _cross(word: str) -> tuple[str | int, ...]:
    if "," not in word:
        raise argparse.ArgumentTypeError(f"must be two columns or more, as site,slot, not {word!r}")
    return tuple(_column(x.strip()) for x in word.split(","))


def _separator(word: str) -> str:
    if not word:
        raise argparse.ArgumentTypeError("must not be empty")
    return "\t" if word in (r"\t", "tab") else word


def _class_weight(word: str) -> tuple[str, float | None]:
    name, _, weight = word.rpartition("=")
    if word != "balanced" and not name:
        raise argparse.ArgumentTypeError(f"must be balanced or LABEL=WEIGHT, not {word!r}")
    return (name, _checked(float, "prune")(weight)) if name else (word, None)


_count = _checked(int, "epochs")
_delimiter = _checked(_separator, "delimiter")
_COLUMNS: dict[str, Any] = {"type": _column, "action": _Repeated, "metavar": "COLUMN"}


def parse_arguments(arguments: list[str] | None) -> dict[str, Any]:
    """Only those that are given, so that the library's defaults hold for the rest."""
    # An abbreviation would stop working when a later release adds an option.
    parser = _Parser("gpulin", description=gpulin.__doc__, allow_abbrev=False)
    parser.add_argument("--version", action="version", version=f"gpulin {gpulin.__version__}")
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(
            name,
            help=summary,
            description=summary,
            allow_abbrev=False,
            argument_default=argparse.SUPPRESS,
        )

    train = command("train", "train a model on a file, and save it")
    _add_training(train)
    predict = command("predict", "print a prediction for each row")
    evaluate = command("evaluate", "print accuracy, and precision, recall and F1 for each class")
    inspect = command("inspect", "describe a saved model")
    for each in (predict, evaluate, inspect):
        each.add_argument("path", metavar="MODEL")
    for each in (train, predict, evaluate, inspect):
        _limit(each.add_argument, "max_model_bytes")
    for each in (train, predict, evaluate):
        each.add_argument("data", metavar="DATA", nargs="+" if each is train else None, help=_DATA)
        _add_reading(each)
    predict.add_argument("--id", type=_column, metavar="COLUMN", help="print it before each answer")
    predict.add_argument("--scores", action="store_true", help="add each class's score, as CSV")
    add = predict.add_argument
    add("--probabilities", action="store_true", help="add each class's, under a line of names")
    add("--explain", action="store_true", help="add the features for and against the answer")
    best = "print the K best labels or classes; with --explain, K features a side, 5 by default"
    add("--top", type=_count, metavar="K", help=best)
    evaluate.add_argument("--json", action="store_true", help="print JSON")
    evaluate.add_argument("--plot", metavar="IMAGE", help="save precision against recall")
    add = evaluate.add_argument
    add("--reliability", metavar="IMAGE", help="save how often probabilities come true")
    add("--mistakes", metavar="FILE", help="list the 1,000 surest wrong answers, as CSV")
    add("--positive", metavar="LABEL", help=_POSITIVE)
    inspect.add_argument("--top", type=_count, metavar="N", help="features a class")
    demo = command("demo", "train and score models on digits and generated text")
    command("compile", "compile the CPU's kernels ahead, so that no later run waits for them")
    info = command("info", "say which devices work, and why one doesn't")
    info.add_argument("--check", action="store_true", help="test every GPU kernel against the CPU")
    for each in (train, demo):
        each.add_argument("--device", help="auto (the default), cpu, cuda or cuda:N")
    return vars(parser.parse_args(arguments))


def _add_training(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-o", "--output", required=True, metavar="MODEL", help="the file to write")
    add("--model", choices=MODEL_NAMES, help="default: svm, or sgd with --stream")
    strength = parser.add_mutually_exclusive_group().add_argument
    strength("--C", type=_checked(float, "C"), help="weight of the loss; default: 1")
    folds = {"nargs": "?", "const": True, "type": _checked(int, "cv"), "metavar": "FOLDS"}
    strength("--cv", **folds, help="choose C by cross-validation, on 5 folds by default")  # type: ignore[arg-type]
    add("--scoring", choices=SCORINGS, metavar="NAME", help="for --cv: %(choices)s")
    weights = "balanced, or LABEL=WEIGHT, which may be repeated"
    add("--class-weight", type=_class_weight, action="append", metavar="W", help=weights)
    small = "drop the weights below T, 0.05 by default, for a small model"
    add(
        "--prune",
        type=_checked(float, "prune"),
        nargs="?",
        const=True,
        metavar="T",
        help=small,
    )
    add("--test", metavar="DATA", help="then evaluate on this")
    add("--test-labels", metavar="FILE", help="as --labels, for --test")
    add("--max-classes", type=_count, metavar="N", help="10,000, or 1,000,000 for several a row")
    _add_decisions(parser.add_argument_group("decisions, from held-out scores"))
    large = parser.add_argument_group("files too large for memory").add_argument
    large("--stream", action="store_true", help="hash text, and train on chunks")
    large("--epochs", type=_count, metavar="N", help="passes over the stream; default: 5")
    large("--checkpoint", metavar="FOLDER", help="stream, and let a stopped run go on from here")
    large("--from", dest="from_", metavar="MODEL", help="update this model, in one pass")
    table = parser.add_argument_group("tables; a COLUMN option may be repeated").add_argument
    table("--all-columns", action="store_true", help="and not only a column of text")
    table("--numeric", **_COLUMNS, help="read it as numbers")
    table("--categorical", **_COLUMNS, help="read it as categories")
    table("--date", **_COLUMNS, help="read it as dates")
    table("--ignore", **_COLUMNS, help="leave it out")
    together = "add a feature for each combination of their values"
    table("--cross", type=_cross, action="append", metavar="A,B", help=together)
    _limit(table, "max_rows", "max_categories")
    text = parser.add_argument_group("features of text")
    units = text.add_mutually_exclusive_group().add_argument
    units("--ngrams", type=_lengths, metavar="N", help="runs of up to N words, or M-N; default: 2")
    by_character = "character n-grams within words, in place of words; 2-5 by default"
    units("--chars", type=_lengths, nargs="?", const=True, metavar="M-N", help=by_character)
    kept = text.add_mutually_exclusive_group().add_argument
    kept(
        "--min-count",
        type=_count,
        metavar="N",
        help="rows that a term or category needs; default: 2",
    )
    kept(
        "--hash-bits",
        type=_checked(int, "hash_bits"),
        metavar="B",
        help="hash terms and categories to 2**B columns",
    )


def _add_decisions(group: Any) -> None:
    add, share = group.add_argument, _checked(float, "min_precision")
    add("--positive", metavar="LABEL", help=_POSITIVE)
    methods = {"nargs": "?", "const": True, "choices": CALIBRATIONS}
    add("--calibrate", **methods, help="give it probabilities that can be trusted")
    aim = group.add_mutually_exclusive_group().add_argument
    aim("--min-precision", type=share, metavar="P", help="answer only what is this often right")
    aim("--min-recall", type=share, metavar="R", help="set thresholds for this recall")
    aim("--tune-thresholds", action="store_true", help="set them for the best F1")
    add("--keep-top-label", action="store_true", help="give each row a label or more")
    sure = "that the aim is met; default: 0.95"
    add("--confidence", type=_checked(float, "confidence"), metavar="C", help=sure)
    add("--fallback", metavar="NAME", help="the answer for an unsure row; default: ?")
    add("--suspects", metavar="FILE", help="list the rows that are likely mislabelled, as CSV")
    folds = group.add_mutually_exclusive_group().add_argument
    folds("--group", type=_column, metavar="COLUMN", help="keep its values' rows in one fold")
    in_order = "the rows are oldest first, so hold out later ones"
    folds("--time-order", action="store_true", help=in_order)


def _add_reading(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("reading, all found from the file by default").add_argument
    flag = argparse.BooleanOptionalAction
    add("--text", **_COLUMNS, help="its name, or its number from 1; may be repeated")
    add("--label", **_COLUMNS, help="likewise; repeat it for a column of 0 and 1 for each label")
    add("--labels", metavar="FILE", help="the labels of vectors, if they are in a second file")
    add("--weight", type=_column, metavar="COLUMN", help="each row's weight, which is no feature")
    add("--label-separator", type=_separator, metavar="S", help="between several labels in a row")
    add("--format", choices=FILE_FORMATS)
    add("--encoding")
    add("--delimiter", type=_delimiter, metavar="D", help="between a table's columns")
    add("--header", action=flag, help="whether a table has one")
    add("--quoted", action=flag, help="whether a table's fields may be in quotes")
    add("--sheet", metavar="NAME", help="of a spreadsheet")
    add("--decimal", choices=[".", ","], metavar="MARK", help="whether 1,234 has a decimal . or ,")
    add("--day-first", action=flag, help="whether 01/02/2024 is in February")
    add("--zero-based", action=flag, help="whether svmlight's indices start at 0")
    add("--multilabel", action=flag, help="whether rows may have any number of labels")
    _limit(add, "max_index", "max_columns", "max_line_length", "max_expansion")
