"""Builds the native modules. Everything else about the package is in pyproject.toml."""

import os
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
# The caller's flags come again after ours, so that a debug or sanitized build can override them.
FLAGS = ["-O2", "-g0", "-fno-plt", "-DNDEBUG", *shlex.split(os.environ.get("CFLAGS", ""))]
# Tables of local symbols are a sixth of the modules' size, and serve only a build that asks for debug information.
IS_STRIPPED = [flag for flag in FLAGS if flag.startswith("-g")][-1] == "-g0"

extensions = [
    Extension(
        ".".join(source.relative_to(SOURCE).with_suffix("").parts),
        [str(source)],
        include_dirs=sorted({str(header.parent) for header in HEADERS}),
        depends=list(map(str, HEADERS)),
        extra_compile_args=FLAGS,
        extra_link_args=["-s"] if IS_STRIPPED else [],
    )
    for source in sorted(SOURCE.rglob("*.pyx"))
]

setup(
    ext_modules=cythonize(
        extensions,
        build_dir="build/cython",
        include_path=["src"],
        compiler_directives={"language_level": 3, "auto_pickle": False, "freethreading_compatible": True},
    ),
    options={"build_ext": {"parallel": os.cpu_count()}},
)
