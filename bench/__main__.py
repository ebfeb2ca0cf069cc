import importlib.metadata
import platform
import re
from pathlib import Path

import gpulin
from bench import (
    accel,
    certified,
    decisions,
    entrants,
    estimators,
    files,
    labels,
    models,
    resources,
    scaling,
    selection,
    sweep,
    tables,
    text,
)
from bench.options import parse_options

_SECTIONS = {
    "jobs": estimators.run_jobs,
    "race": certified.run,
    "corners": certified.run_corners,
    "sweep": sweep.run,
    "online": estimators.run_online,
    "cores": estimators.run_cores,
    "classes": estimators.run_many_classes,
    "labels": labels.run,
    "scoring": estimators.run_scoring,
    "resources": resources.run,
    "text": text.run,
    "selection": selection.run,
    "decisions": decisions.run,
    "models": models.run,
    "accel": accel.run,
    "files": files.run,
    "tables": tables.run,
    "scaling": scaling.run,
}


def _describe_machine() -> str:
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    distributions = importlib.metadata.packages_distributions()
    versions = [f"gpulin {gpulin.__version__}"]
    for name, module in {"NumPy": "numpy", "Numba": "numba", **entrants.PEERS}.items():
        found = distributions.get(module)
        versions.append(f"{name} {importlib.metadata.version(found[0]) if found else 'missing'}")
    processor = model[1] if model else platform.processor()
    python = platform.python_version()
    return f"{processor}, {entrants.CORES} cores. Python {python}, {', '.join(versions)}."


def main(arguments: list[str] | None = None) -> None:
    options = parse_options(arguments)
    print(_describe_machine())
    if options.device == "cuda":
        from bench import cuda

        cuda.run(options)
        return
    if options.data is None:
        print("No --data folder was given, so only the rows on generated data run.")
    for section in options.sections:
        _SECTIONS[section](options)


if __name__ == "__main__":
    main()
