"""The caches of core.utils, their keys, and Program.compile(cache=...)."""

import io
import os
import pickle
import struct
import zlib
from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256

import pytest

from cuwire.bindings import nvvm
from cuwire.core._caching import folder
from support.api import core
from support.compilers import IR

SOURCE = 'extern "C" __global__ void k(short) { int unused; }\ntemplate <class T> __global__ void generic(T) {}'
INCLUDING = '#include "value.h"\nextern "C" __global__ void k(int* x) { *x = VALUE; }'

both = pytest.mark.both
pytestmark = pytest.mark.usefixtures("device")


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def users_cache():
    class UsersCache(core.utils.ProgramCacheResource):
        is_closed = False

        def __init__(self):
            self.held = {}

        def __getitem__(self, key):
            return self.held[key]

        def __setitem__(self, key, value):
            self.held[key] = value if isinstance(value, bytes) else bytes(value.code)

        def __delitem__(self, key):
            del self.held[key]

        def __len__(self):
            return len(self.held)

        def clear(self):
            self.held.clear()

        def close(self):
            self.is_closed = True

    return UsersCache()


def make(kind, **bound):
    if kind == "user's":
        return users_cache()
    if kind == "memory":
        return core.utils.InMemoryProgramCache(**bound)
    return core.utils.FileStreamProgramCache("cache", **bound)


built_in = pytest.mark.parametrize("kind", ["memory", "files"])
any_cache = pytest.mark.parametrize("kind", ["memory", "files", "user's"])


def options(**given):
    return core.ProgramOptions(**{"arch": "sm_80", **given})


def key(code=SOURCE, code_type="c++", target_type="ptx", names=(), extra=None, **given):
    return core.utils.make_program_cache_key(
        code=code,
        code_type=code_type,
        options=options(**given),
        target_type=target_type,
        name_expressions=names,
        extra_digest=extra,
    )


def ptx_of(source, cache, **given):
    return core.Program(source, "c++", options(**given)).compile("ptx", cache=cache).code


def sources():
    ptx = ptx_of(SOURCE, None).decode()
    ir = IR.format(*nvvm.ir_version(), body="define void @f() { ret void }")
    return [(SOURCE, "c++", "ptx"), (ptx, "ptx", "cubin"), (ir, "nvvm", "ptx")]


@pytest.fixture
def compiles(monkeypatch):
    """How often NVRTC has run since this was last asked."""
    from cuwire.core._compiling.nvrtc_unit import Unit

    runs, real = [], Unit.compile
    monkeypatch.setattr(Unit, "compile", lambda *arguments: runs.append(1) or real(*arguments))
    return lambda: (len(runs), runs.clear())[0]


@both
@built_in
def test_a_cache_is_like_a_dict(kind):
    with make(kind) as cache:
        assert (len(cache), cache.get("a"), cache.get("a", b"default")) == (0, None, b"default")
        cache["é"] = b"first"
        cache.update({"é".encode(): bytearray(b"second"), "../" * 200: memoryview(b"third")})
        cache.update([(b"", b"")])
        assert [cache[each] for each in ("é", "../" * 200, "")] == [b"second", b"third", b""]
        assert (len(cache), type(cache["é"])) == (3, bytes)
        del cache["é"]
        for use in cache.__getitem__, cache.__delitem__:
            with pytest.raises(KeyError):
                use("é")
            with pytest.raises(TypeError):
                use(1)
        with pytest.raises(TypeError):
            cache["a"] = "text"
    assert len(cache) == 2
    cache.clear()
    assert len(cache) == 0


@built_in
def test_in_asks_for_a_key(kind):
    cache = make(kind)
    cache["a"] = b""
    assert ("a" in cache, "b" in cache) == (True, False)


@both
@built_in
def test_object_code_is_stored_as_its_bytes(kind, tmp_path):
    (tmp_path / "a.ptx").write_bytes(b"// in a file")
    cache = make(kind)
    cache.update({"bytes": core.ObjectCode.from_ptx(b"// here"), "file": core.ObjectCode.from_ptx("a.ptx")})
    (tmp_path / "a.ptx").unlink()
    assert (cache["bytes"], cache["file"]) == (b"// here", b"// in a file")


@both
def test_a_users_cache_needs_five_methods():
    with pytest.raises(TypeError, match="abstract"):
        core.utils.ProgramCacheResource()
    with users_cache() as cache:
        cache.update({b"a": b"1"})
        assert (cache.get(b"a"), cache.get(b"b"), cache.is_closed) == (b"1", None, False)
    assert cache.is_closed


@both
@built_in
def test_a_bound_is_kept(kind):
    for bound in 0, -1:
        with pytest.raises(ValueError, match="max_size_bytes"):
            make(kind, max_size_bytes=bound)
    cache = make(kind, max_size_bytes=100)
    cache.update({name: bytes(40) for name in "abc"})
    assert len(cache) == 2
    cache["whole"] = bytes(100)
    cache["whole"] = bytes(101)
    assert cache.get("whole") is None


@built_in
def test_the_least_recently_used_go_and_an_oversized_entry_displaces_none(kind):
    cache = make(kind, max_size_bytes=100)
    cache.update({"a": bytes(40), "b": bytes(40)})
    cache.get("a")
    cache.update({"c": bytes(40), "d": bytes(101)})
    assert [name for name in "abcd" if name in cache] == ["a", "c"]


@both
@built_in
def test_threads_share_a_cache(kind):
    cache = make(kind, max_size_bytes=5000)

    def work(number):
        for turn in range(30):
            cache[str(turn % 7)] = bytes([number]) * 1000
            found = cache.get(str(turn % 5))
            assert found is None or found == found[:1] * 1000

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    cache["last"] = bytes(1000)
    assert 1 <= len(cache) <= 5


def test_the_default_folder_is_below_the_users_cache(monkeypatch, tmp_path):
    monkeypatch.delenv("CUWIRE_CACHE_DIR")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    core.utils.FileStreamProgramCache()["a"] = b"1"
    assert core.utils.FileStreamProgramCache(tmp_path / "cuwire/programs")["a"] == b"1"


def test_a_file_has_the_documented_format(tmp_path):
    cache, name = make("files"), b"key"
    checksum = sha256(b"".join(sha256(part).digest() for part in (name, b"value", b""))).digest()
    cache[name] = b"value"
    (path,) = (tmp_path / "cache").iterdir()
    assert path.name == sha256(name).hexdigest() + ".v1"
    assert path.read_bytes() == b"value" + struct.pack("<Q32sI", 0, checksum, 1) + b"\0cuwire\0"


def test_no_damage_goes_unnoticed(tmp_path):
    cache = make("files")
    cache["other"] = b"other"
    (other,) = (tmp_path / "cache").iterdir()
    cache["a"] = b"value"
    (path,) = set((tmp_path / "cache").iterdir()) - {other}
    good = path.read_bytes()
    flipped = [good[:at] + bytes([good[at] ^ 1]) + good[at + 1 :] for at in range(len(good))]
    for bad in [*flipped, *(good[:size] for size in range(len(good))), good + b"\0", other.read_bytes()]:
        path.write_bytes(bad)
        assert (cache.get("a"), len(cache)) == (None, 1)


def test_other_formats_only_count_towards_the_bound_and_other_files_are_left(tmp_path, monkeypatch):
    cache = make("files", max_size_bytes=100)
    (tmp_path / "cache/notes.txt").write_bytes(bytes(500))
    with monkeypatch.context() as patch:
        patch.setattr(folder, "FORMAT", 2)
        cache["a"] = bytes(60)
    assert (cache.get("a"), len(cache), len(os.listdir("cache"))) == (None, 0, 2)
    cache["b"] = bytes(60)
    assert (len(cache), len(os.listdir("cache"))) == (1, 2)
    cache.clear()
    assert os.listdir("cache") == ["notes.txt"]


@both
def test_a_key_covers_what_decides_the_result():
    variants = [
        key(),
        key(SOURCE + " "),
        key(target_type="cubin"),
        key(arch="sm_90"),
        key(name="other"),
        key(define_macro="A"),
        key(define_macro=["A", "B"]),
        key(define_macro=["B", "A"]),
        key(names=["generic<int>"]),
        key(names=[b"generic<int>"]),
        key(extra=b""),
        key(extra=b"1"),
    ]
    assert len(set(variants)) == len(variants)
    assert {(type(each), len(each)) for each in variants} == {(bytes, 32)}
    assert key() == key(code_type="C++", target_type="PTX", include_path=[])
    assert key(names=["a", "b"]) == key(names=("b", "a"))


@both
def test_the_keys_of_ptx_and_ir():
    _, ptx, ir = sources()
    assert key(*ptx) == key(*ptx, names=["a"], std="c++17") != key(*ptx, max_register_count=32)
    assert key(*ir) == key(ir[0].encode(), *ir[1:], names=["a"]) != key(*ir, ftz=True)
    assert key(*ir, extra_sources=[("a", "1")]) != key(*ir, extra_sources=[("a", "2")])
    assert key(*ir, extra=b"1") != key(*ir, extra=b"1", use_libdevice=True)


@both
def test_what_a_key_cannot_cover_is_refused():
    for given in {"include_path": "a"}, {"pre_include": "a"}, {"pch": True}, {"use_pch": "a"}, {"name": "a/b.cu"}:
        with pytest.raises(ValueError, match="extra_digest"):
            key(**given)
        assert key(extra=b"1", **given) != key(extra=b"1")
    for name in "time", "create_pch", "fdevice_time_trace":
        with pytest.raises(ValueError, match=name):
            key(extra=b"1", **{name: "a"})
        with pytest.raises(ValueError, match=name):
            ptx_of(SOURCE, make("memory"), **{name: "a"})
    for bad in {"code_type": "c"}, {"target_type": "fatbin"}, {"code_type": "nvvm", "target_type": "cubin"}:
        with pytest.raises(ValueError, match=next(reversed(bad.values()))):
            key(**bad)
    for bad in {"code": b""}, {"names": [1]}, {"names": [bytearray()]}, {"extra": "text"}:
        with pytest.raises(TypeError):
            key(**bad)
    with pytest.raises(TypeError, match="ProgramCacheResource"):
        ptx_of(SOURCE, {})


def test_a_key_covers_the_headers_beside_the_source(tmp_path):
    keys = [key(INCLUDING)]
    for name, text in ("value.h", '#include "value.h"\n#include "deep.h"'), ("deep.h", "1"), ("deep.h", "2"):
        (tmp_path / name).write_text(text)
        keys.append(key(INCLUDING))
    assert len(set(keys)) == 4
    for source in "#include NAME", "auto made = __DATE__;":
        with pytest.raises(ValueError, match="extra_digest"):
            key(source)


@both
@any_cache
def test_the_key_gives_the_plain_binary(kind):
    cache = make(kind)
    for code, code_type, target in sources():
        made, found = (core.Program(code, code_type, options(name="a")).compile(target, cache=cache) for _ in range(2))
        assert cache[key(code, code_type, target, name="a")] == made.code == found.code
        assert (found.code_type, found.name) == (target, "a")
    assert kind == "user's" or len(cache) == 3


@both
@any_cache
def test_what_the_user_stored_is_a_hit(kind):
    cache = make(kind)
    cache[key()] = b"// mine"
    assert ptx_of(SOURCE, cache) == b"// mine"


@any_cache
def test_signatures_names_and_the_log_survive(kind, compiles):
    cache = make(kind)
    for expected_compiles in 1, 0:
        log = io.StringIO()
        code = core.Program(SOURCE, "c++").compile("cubin", ["generic<int>", b"generic<char>"], log, cache=cache)
        assert compiles() == expected_compiles
        assert code.symbol_mapping == {"generic<int>": b"_Z7genericIiEvT_", b"generic<char>": b"_Z7genericIcEvT_"}
        assert '"unused" was declared' in log.getvalue()
        with pytest.raises(OverflowError, match=r"argument 1 \(short\)"):
            code.get_kernel("k")[1, 1](2**15)


@built_in
def test_signatures_survive_in_code_that_the_user_stored(kind, compiles):
    cache, arch = make(kind), f"sm_{core.Device().arch}"
    cache[key(target_type="cubin", arch=arch)] = core.Program(SOURCE, "c++").compile("cubin")
    with pytest.raises(OverflowError, match=r"argument 1 \(short\)"):
        core.Program(SOURCE, "c++").compile("cubin", cache=cache).get_kernel("k")[1, 1](2**15)
    assert compiles() == 1


@any_cache
@pytest.mark.parametrize("where", [".", "include"])
def test_a_changed_header_is_never_missed(kind, where, tmp_path, compiles):
    cache, given = make(kind), {"include_path": where} if where != "." else {}
    (tmp_path / where).mkdir(exist_ok=True)
    for value in b"1234", b"4321":
        (tmp_path / where / "value.h").write_bytes(b"#define VALUE " + value)
        assert value in ptx_of(INCLUDING, cache, **given)
        assert value in ptx_of(INCLUDING, cache, **given)
        assert compiles() == 1


def test_a_users_cache_that_loses_or_damages_things_only_costs_a_compile(tmp_path, compiles):
    (tmp_path / "value.h").write_text("#define VALUE 1234")
    cache = users_cache()
    good = ptx_of(INCLUDING, cache)
    note, binary = cache.held
    for name, value in (note, b""), (note, b"junk"), (note, zlib.compress(b"[]")), (binary, b"junk"):
        cache.held[name] = value
        compiles()
        assert (ptx_of(INCLUDING, cache), compiles()) == (good, 1)


@pytest.mark.parametrize("kind", ["c++", "ptx"])
def test_an_options_file_is_read_each_time(kind, tmp_path):
    source = INCLUDING.replace('#include "value.h"', "#define VALUE 1")
    source, cache, made = source if kind == "c++" else ptx_of(source, None).decode(), make("memory"), set()
    for level in "03":
        (tmp_path / "flags").write_text(f"-O{level}")
        program = core.Program(source, kind, options(ptxas_options="-optf=flags", no_cache=True))
        made.add(program.compile("cubin", cache=cache).code)
    assert (len(made), len(cache)) == (2, 0)
    with pytest.raises(ValueError, match=r"ptxas_options.*extra_digest"):
        key(source, kind, "cubin", ptxas_options="-optf=flags")


def test_nothing_is_stored_of_a_program_whose_handle_was_given_out():
    cache = make("memory")
    for source, kind, target in sources():
        program = core.Program(source, kind, options())
        assert int(program.handle)
        program.compile(target, cache=cache)
    assert len(cache) == 0


def test_a_bounded_folder_is_listed_ever_more_seldom(tmp_path, monkeypatch):
    from cuwire.core._caching.folder import Folder
    from cuwire.core.utils import FileStreamProgramCache

    listed, real = [], Folder.files
    monkeypatch.setattr(Folder, "files", lambda folder: listed.append(len(found := real(folder))) or found)
    cache = FileStreamProgramCache(tmp_path, max_size_bytes=10_000)
    for number in range(2000):  # it is full for the second half
        cache[str(number)] = bytes(10)
        assert cache["0"] == bytes(10)
    assert sum(listed) < 40 * 2000
    copy = pickle.loads(pickle.dumps(cache))
    assert (len(copy), "1000" in copy, "1001" in copy) == (1000, False, True)
