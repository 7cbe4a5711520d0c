"""Builds the native modules. Everything else about the package is in pyproject.toml."""

import os
import re
import runpy
import shlex
import sys
import sysconfig
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

if sysconfig.get_config_var("Py_GIL_DISABLED") and sys.version_info < (3, 14):
    sys.exit("cuwire can't be built for free-threaded Python 3.13: use 3.14 or later, or a Python with the GIL.")

SOURCE = Path("src")
HEADERS = sorted(SOURCE.glob("cuwire/_*/*.h"))
FLAGS = ["-O2", "-g0", "-fno-plt", "-DNDEBUG"]
# These come again after ours, so that a debug or sanitized build can override them.
CALLERS_FLAGS = shlex.split(os.environ.get("CFLAGS", ""))
# Tables of local symbols are a sixth of the modules' size, and serve only a build that asks for debug information.
IS_STRIPPED = [flag for flag in FLAGS + CALLERS_FLAGS if flag.startswith("-g")][-1] == "-g0"

# The simulator's loops over a warp's lanes must vectorize, and its arithmetic must round exactly where it says.
EXECUTOR_FLAGS = [
    *("-O3", "-fno-math-errno", "-fno-trapping-math", "-ffp-contract=off"),
    *("-fno-strict-aliasing", "-fvisibility=hidden", "-Wno-psabi"),
]


def driver_symbols() -> str:
    """Those that the simulated libcuda.so.1 exports, as a C string. Libraries look for first versions too."""
    description = runpy.run_path(str(SOURCE / "cuwire/bindings/_api/driver.py"))
    tables = (description[name] for name in ("FUNCTIONS", "OLDER_FORMS", "EARLIER"))
    symbols = {described[0] for table in tables for described in table.values()}
    return '"' + ",".join(sorted(symbols | {re.sub(r"_v\d$", "", symbol) for symbol in symbols})) + '"'


def extension(source: Path) -> Extension:
    """C files beside a module are part of it. Only the simulator's executor has any."""
    c_files = sorted(source.parent.glob("*.c"))
    headers = sorted(source.parent.glob("*.h")) if c_files else HEADERS
    return Extension(
        ".".join(source.relative_to(SOURCE).with_suffix("").parts),
        list(map(str, [source, *c_files])),
        include_dirs=sorted({str(header.parent) for header in headers}),
        depends=list(map(str, headers)),
        define_macros=[("DRIVER_SYMBOLS", driver_symbols())] if source.stem == "_driver_library" else [],
        extra_compile_args=[*FLAGS, *EXECUTOR_FLAGS * bool(c_files), *CALLERS_FLAGS],
        extra_link_args=["-s"] if IS_STRIPPED else [],
        libraries=["m"] * bool(c_files),
    )


setup(
    ext_modules=cythonize(
        [extension(source) for source in sorted(SOURCE.rglob("*.pyx"))],
        build_dir="build/cython",
        include_path=["src"],
        compiler_directives={"language_level": 3, "auto_pickle": False, "freethreading_compatible": True},
    ),
    options={"build_ext": {"parallel": os.cpu_count()}},
)
