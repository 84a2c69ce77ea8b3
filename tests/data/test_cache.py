import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from losslab.data.folder import folder
from losslab.data.images import Preprocessing
from losslab.errors import UserError
from tests.data.samples import noise, write_images

KILLED_MIDWAY = """
import itertools, os, signal, sys
from losslab.data import cache, folder

calls, digest = itertools.count(), cache.digest
cache.digest = lambda image: os.kill(os.getpid(), signal.SIGKILL) if next(calls) == 500 else digest(image)
cache.Path.open = lambda path, mode: open(path, mode, buffering=1000)
folder.folder(sys.argv[1], image_size=8)
"""


@pytest.fixture
def root(tmp_path):
    return write_images(tmp_path, {"a": 5, "b": 5}, size=(8, 8))


@pytest.fixture
def decoded(monkeypatch):
    """The files that have been decoded."""
    paths, decode = [], Preprocessing.decode
    monkeypatch.setattr(Preprocessing, "decode", lambda self, path: paths.append(path) or decode(self, path))
    return paths


def check(root):
    source = folder(root, image_size=8)
    files = [np.asarray(Image.open(root / name)) for name in source.ids]
    assert np.array_equal(source.pixels[np.arange(len(files))], files)
    return source


def test_only_new_and_changed_files_are_decoded(root, decoded):
    Image.fromarray(noise(1, 8, 8, 3)).save(root / "a/x.bmp")
    check(root)
    decoded.clear()
    before = (root / "a/x.bmp").stat()
    Image.fromarray(noise(2, 8, 8, 3)).save(
        root / "a/x.bmp"
    )  # the same size; the next line restores the time
    os.utime(root / "a/x.bmp", ns=(before.st_atime_ns, before.st_mtime_ns))
    Image.fromarray(noise(3, 8, 8, 3)).save(root / "b/new.png")
    (root / "a/0.png").unlink()
    assert len(check(root).ids) == 11
    assert sorted(decoded) == [str(root / "a/x.bmp"), str(root / "b/new.png")]


def test_a_killed_run_leaves_work_that_the_next_continues(tmp_path, decoded):
    write_images(tmp_path, {"a": 300, "b": 300}, size=(8, 8))
    assert subprocess.run([sys.executable, "-c", KILLED_MIDWAY, tmp_path], check=False).returncode == -9
    check(tmp_path)
    assert 100 <= len(decoded) < 200


def test_images_lost_to_a_power_cut_are_decoded_again(root, cache, decoded):
    check(root)
    next(cache.rglob("synced")).write_text("4")
    with next(cache.rglob("pixels")).open("r+b") as pixels:
        pixels.seek(8 * (32 * 32 + 8 * 8 * 3) - 50)
        pixels.write(bytes(50))
    check(root)
    assert len(decoded) == 10 + 3


def test_old_versions_are_cleared_without_harm_to_a_running_trial(root, cache):
    running = check(root)
    pixels = running.pixels[np.arange(10)]
    for version in range(4):
        for index, path in enumerate(root.glob("*/*")):
            Image.fromarray(noise([version, index], 8, 8, 3)).save(path)
        check(root)
    assert next(cache.rglob("pixels")).stat().st_size <= 2 * (pixels.size + 10 * 32 * 32)
    assert np.array_equal(running.pixels[np.arange(10)], pixels)


def test_runs_that_start_together_decode_once(root, decoded):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(check, [root] * 4))
    assert len(decoded) == 10


def test_a_cache_without_room_is_explained(root, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=100))
    with pytest.raises(UserError, match=r"GB free.*LOSSLAB_CACHE"):
        check(root)
    monkeypatch.setenv("LOSSLAB_CACHE", str(root / "a/0.png"))
    with pytest.raises(UserError, match=r"Cannot use the cache.*LOSSLAB_CACHE"):
        check(root)
