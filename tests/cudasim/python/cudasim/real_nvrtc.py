"""CUDASIM_NVRTC=1: have NVIDIA's compiler accept each source too. It needs no GPU or driver."""

import ctypes
import functools
import importlib.util
import tempfile
from pathlib import Path

from cudasim import build, compiling, settings


@functools.cache
def _toolkit():
    """The library and header folder of the PyPI packages."""
    spec = importlib.util.find_spec("nvidia")
    for location in spec.submodule_search_locations if spec else ():
        root = Path(location, "cu13")
        if (root / "lib" / "libnvrtc.so.13").exists():
            for builtins in (root / "lib").glob("libnvrtc-builtins.so.13*"):
                ctypes.CDLL(str(builtins))
            return ctypes.CDLL(str(root / "lib" / "libnvrtc.so.13")), root / "include"
    raise build.BuildError(
        "CUDASIM_NVRTC=1 needs: pip install 'nvidia-cuda-nvrtc==13.*' 'nvidia-cuda-runtime==13.*'"
    )


_header_folder = functools.cache(tempfile.TemporaryDirectory)


def _sooner(folder):
    """The code is never run, so it needs no optimising, and CuPy's headers are parsed once."""
    return "-Ofc=max", "--pch", f"--pch-dir={folder}", "--pch-messages=false"


def check(source, options, name_expressions):
    """Raise BuildError with NVRTC's log if it rejects the source. Successes are cached."""
    nvrtc, include = _toolkit()
    options = [
        f"-I{include}" if option == f"-I{settings.INCLUDE}" else option for option in options
    ]

    def compile_once(_folder):
        program = ctypes.c_void_p()
        nvrtc.nvrtcCreateProgram(
            ctypes.byref(program), source.encode(), b"kernel.cu", 0, None, None
        )
        try:
            for expression in name_expressions:
                nvrtc.nvrtcAddNameExpression(program, expression.encode())
            given = [option.encode() for option in (*options, *_sooner(_header_folder().name))]
            if nvrtc.nvrtcCompileProgram(
                program, len(given), (ctypes.c_char_p * len(given))(*given)
            ):
                size = ctypes.c_size_t()
                nvrtc.nvrtcGetProgramLogSize(program, ctypes.byref(size))
                log = ctypes.create_string_buffer(size.value)
                nvrtc.nvrtcGetProgramLog(program, log)
                raise build.BuildError(
                    "The real NVRTC rejects this source:\n" + log.value.decode(errors="replace")
                )
        finally:
            nvrtc.nvrtcDestroyProgram(ctypes.byref(program))

    major, minor = ctypes.c_int(), ctypes.c_int()
    nvrtc.nvrtcVersion(ctypes.byref(major), ctypes.byref(minor))
    portable = [option for option in options if not option.startswith("-I")]
    headers = compiling.user_headers(
        source, [option for option in options if option != f"-I{include}"]
    )
    key = build.digest(
        major.value, minor.value, source, portable, headers, sorted(name_expressions)
    )
    build.cached(f"nvrtc-{key}", compile_once)
