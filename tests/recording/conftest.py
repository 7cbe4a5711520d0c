import json
import os
import textwrap

import pytest

from recording import library
from support import build


@pytest.fixture(scope="session")
def sweep(tmp_path_factory):
    """A function that calls a library's functions in a new process, after some `setup` code, and gives the findings."""
    pytest.importorskip("clang.cindex")
    from codegen.model import GeneratorError
    from codegen.releases import RELEASES

    try:
        for release in RELEASES:
            release.include_dirs()
    except GeneratorError as error:
        pytest.skip(str(error))
    root = tmp_path_factory.mktemp("recording")

    def run(name, major, per_thread=False, setup="", **options):
        library.make(root, "driver", major)
        for each in {major, 13}:
            library.make(root, name, each, per_thread)
        code = textwrap.dedent(setup) + f"\nimport sys; sys.path.append({str(build.ROOT / 'tests')!r})\n"
        code += "from recording import sweep\n"
        code += f"sweep.main({str(root)!r}, {name!r}, {major}, {per_thread}, **{options})"
        done = build.run_python(
            code,
            OPENBLAS_NUM_THREADS=1,  # its buffers would count against the limit on memory
            ASAN_OPTIONS=os.getenv("ASAN_OPTIONS", "") + ":max_allocation_size_mb=4096:allocator_may_return_null=1",
            CUWIRE_CUDA_MAJOR=major,
            CUWIRE_SIMULATE=None,
            CUDA_PYTHON_CUDA_PER_THREAD_DEFAULT_STREAM=int(per_thread),
        )
        return json.loads(done.stdout)

    return run
