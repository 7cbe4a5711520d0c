"""The caches are their user's alone, and hold only data."""

import os
import pickle
import stat
import zlib

import pytest

import cuwire
from cuwire.bindings import nvrtc
from cuwire.core import CUDAWarning, Program
from cuwire.core._caching import default, folder
from cuwire.core._compiling.nvrtc_unit import Unit
from cuwire.core.utils import FileStreamProgramCache, InMemoryProgramCache, make_program_cache_key

SOURCE = 'extern "C" __global__ void k(int* x) { *x = 7001; }'
OPTIONS = {"arch": "compute_80"}
STRANGER = 54321
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("CUWIRE_CACHE_DIR", str(tmp_path / "a/b"))
    monkeypatch.setattr(default, "_warned", set())
    return tmp_path / "a/b"


def compiled():
    return cuwire.object_code(cuwire.compile(SOURCE, **OPTIONS)).code


@pytest.mark.parametrize("umask", [0, 0o002, 0o077])
def test_whatever_the_umask_only_the_user_has_access(tmp_path, umask):
    previous = os.umask(umask)
    try:
        compiled()
        FileStreamProgramCache()["key"] = FileStreamProgramCache(tmp_path / "c/d")["key"] = b"value"
    finally:
        os.umask(previous)
    modes = sorted(stat.filemode(path.stat().st_mode) for path in tmp_path.rglob("*"))
    assert modes == ["-rw-------"] * 3 + ["drwx------"] * 6


def test_nvrtcs_own_headers_are_private_too(home):
    if nvrtc.nvrtcVersion()[1:] < (13, 3):
        pytest.skip("needs NVRTC 13.3")
    (home / "nvrtc-headers").mkdir(parents=True)
    (home / "nvrtc-headers").chmod(0o777)
    with pytest.raises(PermissionError, match="can write to it"):
        cuwire.compile(SOURCE, use_bundled_headers=True, **OPTIONS)


def linked(path):
    path.symlink_to(path.rename(path.with_name("elsewhere")))


def piped(path):
    path.unlink()
    os.mkfifo(path)


@pytest.mark.parametrize(
    "spoil",
    [
        pytest.param(lambda path: path.chmod(0o620), id="the group can write"),
        pytest.param(lambda path: path.chmod(0o602), id="all can write"),
        pytest.param(lambda path: os.chown(path, STRANGER, -1), id="another's", marks=as_root),
        linked,
        piped,
    ],
)
def test_an_entry_that_another_user_could_have_written_is_a_miss(home, spoil, monkeypatch):
    cache, good = FileStreamProgramCache(), compiled()
    cache["key"] = b"value"
    for path in list(home.glob("*/*")):
        spoil(path)
    runs, real = [], Unit.compile
    monkeypatch.setattr(Unit, "compile", lambda *arguments: runs.append(1) or real(*arguments))
    assert cache.get("key") is None
    assert (compiled(), compiled(), len(runs)) == (good, good, 1)
    cache["key"] = b"new"
    assert cache["key"] == b"new"
    assert not any(path.read_bytes().startswith(b"new") for path in home.glob("*/elsewhere"))


def anothers_link(path):
    linked(path)
    os.lchown(path, STRANGER, -1)


@pytest.mark.parametrize(
    "spoil",
    [
        pytest.param(lambda path: path.chmod(0o777), id="all can write"),
        pytest.param(lambda path: os.chown(path, STRANGER, -1), id="another's", marks=as_root),
        pytest.param(anothers_link, marks=as_root),
    ],
)
@pytest.mark.parametrize("name", ["kernels", "programs"])
def test_a_folder_that_is_not_private_gets_nothing(home, spoil, name):
    (home / name).mkdir(parents=True)
    spoil(home / name)
    message = f"another user owns {home / name} or can write to it"
    if name == "kernels":
        with pytest.warns(CUDAWarning, match=message):
            assert b"7001" in compiled()
    else:
        with pytest.raises(PermissionError, match=message):
            FileStreamProgramCache()
    assert not os.listdir(home / name)


def test_the_users_own_link_is_followed(home):
    (home / "kernels").mkdir(0o700, parents=True)
    linked(home / "kernels")
    compiled()
    assert len(os.listdir(home / "elsewhere")) == 1


class Witness:
    """Its pickle makes a folder when it is loaded."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def test_a_planted_pickle_is_never_loaded(home, tmp_path, monkeypatch):
    planted, good = pickle.dumps(Witness(tmp_path / "loaded")), compiled()
    key = make_program_cache_key(code=SOURCE, code_type="c++", options=OPTIONS, target_type="ptx")
    for cache in FileStreamProgramCache(), InMemoryProgramCache():
        cache[key] = planted
        assert Program(SOURCE, "c++", OPTIONS).compile("ptx", cache=cache).code == planted
    (path,) = (home / "kernels").iterdir()
    path.write_bytes(planted)
    assert compiled() == good
    for note in planted, zlib.compress(planted):  # as if the checksum were right
        monkeypatch.setattr(folder, "_decode", lambda key, data, note=note: folder.Entry(planted, note))
        assert compiled() == good
    assert not (tmp_path / "loaded").exists()
    pickle.loads(planted)
    assert (tmp_path / "loaded").exists()
