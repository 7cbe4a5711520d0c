"""Builds the native modules. Everything else about the package is in pyproject.toml."""

import os
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

NATIVE = Path("src/cuwire/_native")

extensions = [
    Extension(
        f"cuwire._native.{source.stem}",
        [str(source)],
        include_dirs=[str(NATIVE)],
        depends=[str(header) for header in NATIVE.glob("*.h")],
        extra_compile_args=["-O2", "-g0", "-fno-plt", "-DNDEBUG"],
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
