"""Files that the first release wrote, which every later one must read. Never make those in formats/ again.

Each has PTX for compute_75 of the kernels `plain(short*)`, which stores 7, and `generic<short>`, which stores 8.
"""

import pickle
import shutil
from pathlib import Path

import pytest

import cuwire
from cuwire.core import ProgramOptions
from cuwire.core._caching import notes
from cuwire.core._caching.folder import Folder
from cuwire.core._compiling.cxx import Cxx
from cuwire.core.utils import FileStreamProgramCache
from support.build import run_command

FORMATS = Path(__file__).parent

pytestmark = pytest.mark.usefixtures("device")


def stored(kernel):
    out = cuwire.zeros((), "int16")
    kernel[1, 1](out)
    with pytest.raises(TypeError, match="expected int16"):
        kernel[1, 1](cuwire.zeros(1))
    return out.to_numpy()


@pytest.mark.filterwarnings("ignore::cuwire.CompilerWarning")
def test_a_pickled_module():
    module = pickle.loads((FORMATS / "module.v1.pickle").read_bytes())
    assert [stored(module[name]) for name in ("plain", "generic<short>", "generic<signed short>")] == [7, 8, 8]


@pytest.mark.parametrize("name", ["object_code", "object_code_of_a_file"])
def test_pickled_object_code(name):
    code = pickle.loads((FORMATS / f"{name}.v1.pickle").read_bytes())
    assert (code.name, code.code_type, code.code == "old.ptx") == ("old", "ptx", name.endswith("file"))
    assert [stored(code.get_kernel(name)) for name in ("plain", "generic<short>")] == [7, 8]


def test_object_code_pickled_under_the_switch():
    code = """if True:
        import pickle
        with open("object_code_under_the_switch.v1.pickle", "rb") as file:
            print(pickle.dumps(pickle.load(file).get_kernel("plain")).hex())
    """
    assert stored(pickle.loads(bytes.fromhex(run_command("run", "-c", code, cwd=FORMATS).stdout))) == 7


def test_a_cache_entry_and_its_note(tmp_path, monkeypatch):
    shutil.copytree(FORMATS, tmp_path / "cache")  # reading an entry marks it as used
    assert b".entry plain" in FileStreamProgramCache(tmp_path / "cache")["old"]

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Cxx, "setting", lambda _: ["0.1.0"])
    Path("value.h").write_text("#define VALUE 7\n")
    arguments = Folder("cache").read(b"old"), Cxx("", ProgramOptions()), "ptx", ["generic<short>"]
    found = notes.read(*arguments)
    assert [stored(found.code.get_kernel(name)) for name in ("plain", "generic<short>")] == [7, 8]
    assert '"unused" was declared' in found.log
    Path("first").mkdir()  # it was on the path, before the header's folder
    assert notes.read(*arguments) is None
