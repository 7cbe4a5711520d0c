"""Builds the native modules. Everything else about the package is in pyproject.toml."""

import os
import shlex
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

NATIVE = Path("src/cuwire/_native")
# The caller's flags come again after ours, so that a debug or sanitized build can override them.
FLAGS = ["-O2", "-g0", "-fno-plt", "-DNDEBUG", *shlex.split(os.environ.get("CFLAGS", ""))]
# Tables of local symbols are a sixth of the modules' size, and serve only a build that asks for debug information.
IS_STRIPPED = [flag for flag in FLAGS if flag.startswith("-g")][-1] == "-g0"

extensions = [
    Extension(
        f"cuwire._native.{source.stem}",
        [str(source)],
        include_dirs=[str(NATIVE)],
        depends=[str(header) for header in NATIVE.glob("*.h")],
        extra_compile_args=FLAGS,
        extra_link_args=["-s"] if IS_STRIPPED else [],
    )
    for source in sorted(NATIVE.glob("*.pyx"))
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
