"""What a run was measured on."""

import datetime
import importlib.metadata
import platform
import re
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_info

import gpulin
from bench.entrants import CORES, PEERS


def about() -> dict[str, Any]:
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    distributions = importlib.metadata.packages_distributions()
    modules = {"NumPy": "numpy", "Numba": "numba"} | {name: x[0] for name, x in PEERS.items()}
    versions = {"Python": platform.python_version(), "gpulin": gpulin.__version__}
    for name, module in modules.items():
        if found := distributions.get(module):
            versions[name] = importlib.metadata.version(found[0])
    blas: dict[str, Any] = next((x for x in threadpool_info() if x["user_api"] == "blas"), {})
    machine = {
        "processor": model[1] if model else platform.processor(),
        "cores": CORES,
        "system": platform.system(),
        "blas": f"{blas.get('internal_api', 'the system')} {blas.get('architecture', '')}".strip(),
    }
    return {"date": datetime.date.today().isoformat(), "machine": machine, "versions": versions}


def described(run: dict[str, Any]) -> str:
    machine = "{processor}, {cores} cores, {system}, BLAS: {blas}".format(**run["machine"])
    return f"{machine}. {', '.join(map(' '.join, run['versions'].items()))}."
