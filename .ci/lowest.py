"""Print the lowest version that pyproject.toml allows of each library that gpulin runs on."""

import tomllib
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text())["project"]
extras = project["optional-dependencies"]
for requirement in (*project["dependencies"], *extras["dask"], *extras["plot"], *extras["onnx"]):
    print(requirement.replace(">=", "=="))
