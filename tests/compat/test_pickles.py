"""What a client stored with NVIDIA's packages opens with cuwire, and the reverse."""

import pickle
import pickletools

import numpy as np
import pytest

import cuwire
from support.build import IS_SANITIZED, ROOT, run_command, run_python
from support.reference import needs_numba, needs_reference

pytestmark = pytest.mark.slow

SOURCE = 'extern "C" __global__ void put(float* x, float value) { *x = value; }'
ON_REFERENCE = f"import sys; sys.path.append({str(ROOT / 'tests')!r}); from support.api import core\n"
WRITE = f"""
import pickle
from cuda import core
device = core.Device()
device.set_current()
options = core.ProgramOptions(arch=f"sm_{{device.arch}}", lineinfo=True, name="named")
code = core.Program({SOURCE!r}, "c++", options).compile("cubin", name_expressions=["put"])
with open("stored", "wb") as file:
    for protocol in 2, 5:
        pickle.dump((code, device.compute_capability), file, protocol)
"""
READ = """
import pickle
from cuda import core
core.Device().set_current()
with open("stored", "rb") as file:
    for _ in range(2):
        code, capability = pickle.load(file)
        assert type(code) is core.ObjectCode and type(code.get_kernel("put")) is core.Kernel
        assert (code.name, code.code_type, code.symbol_mapping["put"]) == ("named", "cubin", b"put")
        own = core.Device().compute_capability
        assert (type(capability), capability) == (type(own), own)
"""
CACHED = """
import numpy as np
from numba import cuda

@cuda.jit(cache=True, lineinfo=True)
def fill(x):
    x[cuda.threadIdx.x] = 7

x = cuda.to_device(np.zeros(4))
fill[1, 4](x)
print(x.copy_to_host().sum(), sum(fill.stats.cache_hits.values()))
"""


def on_reference(code, folder):
    return run_python(ON_REFERENCE + code, cwd=folder, CUWIRE_TEST_REFERENCE=1).stdout


def on_cuwire(code, folder):
    return run_command("run", "-c", code, cwd=folder).stdout


@needs_reference
@pytest.mark.parametrize(("write", "read"), [(on_reference, on_cuwire), (on_cuwire, on_reference)])
def test_object_code_crosses(tmp_path, write, read):
    if IS_SANITIZED and write is on_reference:
        pytest.skip("through the sanitizer's dlopen, the NVRTC that cuda.core loads can't find its builtins")
    write(WRITE, tmp_path)
    read(READ, tmp_path)


@pytest.mark.quick
def test_it_needs_no_cuwire_and_yet_keeps_the_parameters_types(tmp_path):
    on_cuwire(WRITE, tmp_path)
    with (tmp_path / "stored").open("rb") as file:
        words = [word for _, word, _ in pickletools.genops(file) if isinstance(word, str)]
    assert "cuda.core:ObjectCode" in words and not any(word.startswith("cuwire.") for word in words)
    launch = """
import cuwire, numpy
try: code.get_kernel("put")[1, 1](cuwire.zeros(1, numpy.int32), 2.0)
except TypeError as error: print(list(code.symbol_mapping), error)
"""
    output = on_cuwire(READ + launch, tmp_path)
    assert output.startswith("['put'] ") and "float" in output


@pytest.mark.parametrize("part", ["", ".put"])
def test_a_module_or_a_kernel_opens_without_the_switch(tmp_path, device, part):
    made = f"cuwire.compile({SOURCE!r}, arch='sm_{device.arch}'){part}"
    on_cuwire(f"import cuda.core, cuwire, pickle; open('stored', 'wb').write(pickle.dumps({made}))", tmp_path)
    loaded, x = pickle.loads((tmp_path / "stored").read_bytes()), cuwire.zeros(1, np.float32)
    (loaded if part else loaded.put)[1, 1](x, 2)
    assert x.to_numpy() == [2]


@needs_numba
@needs_reference
@pytest.mark.parametrize(("first", "second"), [(on_reference, on_cuwire), (on_cuwire, on_reference)])
def test_numbas_cache_crosses(tmp_path, first, second):
    (tmp_path / "cached.py").write_text(CACHED)
    assert [side("import cached", tmp_path) for side in (first, second)] == ["28.0 0\n", "28.0 1\n"]
