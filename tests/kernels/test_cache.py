import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pgterm
import pgterm.kernels
from pgterm.kernels.compiler import cache

# Prints a draw that depends on a constant in a helper, and how many kernels it had to compile.
PROGRAM = """
from pgterm.kernels import compile_listeners, rng
compiled = []
compile_listeners.append(compiled.append)
print(rng.substream(1, 2), len(compiled))
"""


def run(folder, **variables):
    variables = os.environ | {"PGTERM_CACHE": str(folder)} | variables
    draw, compiled = subprocess.check_output([sys.executable, "-c", PROGRAM], env=variables).split()
    return int(draw), int(compiled)


def test_a_damaged_file_is_compiled_again_and_mended(tmp_path):
    draw, compiled = run(tmp_path)
    assert compiled == 1
    (path,) = tmp_path.glob("*/*")
    sound = path.read_bytes()
    for damaged in (b"", sound[:-100], sound[:999] + bytes([sound[999] ^ 1]) + sound[1000:]):
        path.write_bytes(damaged)
        assert run(tmp_path) == (draw, 1)
    assert run(tmp_path) == (draw, 0)


def test_other_source_or_compiler_settings_never_reuse_code(tmp_path):
    shutil.copytree(Path(pgterm.__file__).parent, "pgterm")
    shutil.copytree(Path(pgterm.kernels.__file__).parent, "pgterm/kernels", dirs_exist_ok=True)
    draw, _ = run(tmp_path / "cache")
    assert run(tmp_path / "cache", NUMBA_BOUNDSCHECK="1") == (draw, 1)
    assert run(tmp_path / "cache", NUMBA_NUM_THREADS="1") == (draw, 0)
    with Path("pgterm/kernels/arrays.py").open("a") as another_file:
        another_file.write("# changed\n")
    assert run(tmp_path / "cache") == (draw, 1)


def test_kernels_run_where_no_cache_can_be_written(tmp_path):
    (tmp_path / "file").touch()
    assert run(tmp_path / "file" / "cache")[1] == 1


def test_a_compile_prunes_old_kernels_and_nothing_else(tmp_path, monkeypatch):
    def saved(version, name, days):
        monkeypatch.setattr(cache, "folder", lambda: tmp_path / (version * 16))
        cache.save(name := cache.name_for(name, ""), bytes(1000))
        os.utime(path := cache.folder() / name, (time.time() - days * 86_400,) * 2)
        return path

    prune = cache.prune.__wrapped__
    monkeypatch.setattr(cache, "prune", lambda: None)
    last_release, idle = saved("a", "gae", 31), saved("b", "gae", 31)
    recent, loaded, users = saved("b", "adam", 29), saved("b", "mlp", 400), saved("b", "notes", 0)
    users.write_text("named like a kernel")
    os.utime(users, (0, 0))
    assert cache.load(loaded.name) == bytes(1000)
    run(tmp_path)
    assert not (last_release.parent.exists() or idle.exists())
    assert recent.exists() and loaded.exists() and users.exists()

    (newest,) = tmp_path.glob("*/rng.*")
    monkeypatch.setattr(cache, "MOST_BYTES", newest.stat().st_size + 1500)
    prune()
    assert {*tmp_path.glob("*/*")} == {newest, loaded, users}


def test_the_folder_refuses_a_second_name():
    beside = Path(pgterm.kernels.__file__).parent.parent
    tried = subprocess.run(
        [sys.executable, "-c", "import kernels"], cwd=beside, capture_output=True
    )
    assert b"import this folder as pgterm.kernels" in tried.stderr
