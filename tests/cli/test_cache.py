"""`cuwire cache`."""

import json

import pytest

from support.build import run_command, run_python


@pytest.mark.slow
def test_it_shows_and_clears_the_cache_and_nothing_else(tmp_path):
    run_python(
        "import cuwire\nfor name in 'ab': cuwire.compile('__global__ void %s() {}' % name)", CUWIRE_CACHE_DIR=tmp_path
    )
    entries = list((tmp_path / "kernels").iterdir())
    size = sum(path.stat().st_size for path in entries)
    (tmp_path / "kernels/notes.txt").write_text("the user's own")
    shown = json.loads(run_command("cache", "--json", CUWIRE_CACHE_DIR=tmp_path, CUWIRE_CACHE_SIZE="1M").stdout)
    assert shown == {"path": str(tmp_path / "kernels"), "is_on": True, "entries": 2, "size": size, "limit": 2**20}
    assert "Entries  2\n" in run_command("cache", CUWIRE_CACHE_DIR=tmp_path).stdout
    assert run_command("cache", "clear", CUWIRE_CACHE_DIR=tmp_path).stdout.startswith("Removed 2 entries")
    assert [path.name for path in (tmp_path / "kernels").iterdir()] == ["notes.txt"]


def test_a_cache_that_is_off_and_was_never_used(tmp_path):
    output = run_command("cache", CUWIRE_CACHE_DIR=tmp_path / "new", CUWIRE_CACHE=0).stdout
    assert "Entries  0\n" in output and "turned off" in output
    assert run_command("cache", "clear", CUWIRE_CACHE_DIR=tmp_path / "new").stdout.startswith("Removed 0 entries")
    assert not (tmp_path / "new").exists()


def test_a_bad_setting_is_explained():
    assert run_command("cache", returncode=1, CUWIRE_CACHE_SIZE="big").stderr.startswith(
        "cuwire cache: CUWIRE_CACHE_SIZE"
    )


def test_a_file_in_the_folders_place_is_explained(tmp_path):
    (tmp_path / "file").touch()
    assert "Not a directory" in run_command("cache", returncode=1, CUWIRE_CACHE_DIR=tmp_path / "file").stderr


def test_a_path_that_the_terminal_cannot_show(tmp_path):
    assert "caf\\xe9" in run_command("cache", CUWIRE_CACHE_DIR=tmp_path / "café", PYTHONIOENCODING="ascii").stdout
