"""The command line."""

import argparse
import re
from dataclasses import dataclass
from pathlib import Path

from bench.data import GENERATED

SECTIONS = (
    "jobs",
    "race",
    "corners",
    "sweep",
    "online",
    "cores",
    "classes",
    "labels",
    "scoring",
    "resources",
    "text",
    "selection",
    "decisions",
    "models",
    "accel",
    "files",
    "tables",
    "scaling",
)


@dataclass(frozen=True)
class Options:
    data: Path
    device: str
    sections: list[str]
    rows: str
    repeats: int
    limit: float
    size: str
    chart: Path | None

    def wants(self, title: str, dataset: str = GENERATED) -> bool:
        """Whether a row was asked for, and has its data."""
        has_data = dataset == GENERATED or self.data is not None
        return has_data and re.search(self.rows, title, re.IGNORECASE) is not None


def parse_options(arguments: list[str] | None) -> Options:
    parser = argparse.ArgumentParser("python -m bench", description="Race gpulin and its peers.")
    add = parser.add_argument
    add("--data", type=Path, help="the data folder; without it, only generated data is used")
    add("--device", choices=("cpu", "cuda"), default="cpu", help="cuda needs no data files")
    add("--sections", nargs="+", choices=SECTIONS, default=list(SECTIONS), help="CPU tables to run")
    add("--rows", default="", help="run only the CPU rows that match this regular expression")
    add("--repeats", type=int, default=5, help="timed runs behind each median")
    add("--limit", type=float, default=60, help="seconds that one fit may take in the CPU race")
    add("--size", choices=("full", "tiny"), default="full", help="size of the CUDA problems")
    add("--chart", type=Path, help="save a chart of the race to this image file")
    options = Options(**vars(parser.parse_args(arguments)))
    if options.data is not None and not options.data.is_dir():
        parser.error(f"--data must be a folder, and {options.data} is not one")
    if options.repeats < 1:
        parser.error("--repeats must be at least 1")
    return options
