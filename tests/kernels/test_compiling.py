"""The CPU's loops compile once, and run whatever has become of numba's cache."""

import errno
import runpy

import numba
import pytest
from numba.core import caching

SOURCE = """
from quantscope.kernels.compiling import compiled

@compiled()
def doubled(value):
    return 2 * value
"""


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Gives the function as a new process would find it."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "loop.py").write_text(SOURCE, "utf-8")
    return lambda: runpy.run_path(tmp_path / "loop.py", run_name=__name__)["doubled"]


def compiles(function, value=4):
    assert repr(function(value)) == repr(2 * value)
    return bool(function.stats.cache_misses)


def test_only_the_first_run_compiles_and_one_after_damage(start, tmp_path):
    assert [compiles(start()), compiles(start())] == [True, False]
    for file in tmp_path.rglob("*.nb?"):
        file.write_bytes(b"")
    assert [compiles(start()), compiles(start())] == [True, False]


def test_code_for_other_types_is_not_used(start, tmp_path):
    assert compiles(start(), 4) and compiles(start(), 0.25)
    for_integers, for_floats = sorted(tmp_path.rglob("*.nbc"))
    for_floats.write_bytes(for_integers.read_bytes())
    assert compiles(start(), 0.25)


@pytest.mark.parametrize(
    ("owner", "method"),
    [(caching._CacheLocator, "ensure_cache_path"), (caching.IndexDataCacheFile, "save")],
    ids=["read-only", "full"],
)
def test_a_disk_that_takes_nothing(start, monkeypatch, owner, method):
    def refuse(*_):
        raise OSError(errno.ENOSPC, "No space left")

    monkeypatch.setattr(owner, method, refuse)
    assert compiles(start())
