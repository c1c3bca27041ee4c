"""The cache gives nothing stale or damaged, and shows nothing to other users."""

import os
import stat
import subprocess

import pytest

from qcompiler import UsageError
from qcompiler.batch.cache import Cache, Entry
from qcompiler.support.digests import file_digest
from tests.batch.support import build, contents, project, statuses
from tests.processes import COMMAND, plugin

JOB = '[[job]]\nmodel = "models/a.onnx"\nno_verify = true\n'


def modes(folder):
    return {stat.S_IMODE(path.stat().st_mode) for path in (folder, *folder.rglob("*"))}


def test_no_flipped_bit_changes_a_record_nor_does_it_serve_another_key(tmp_path):
    (tmp_path / "m").write_bytes(b"model")
    cache, entry = Cache(tmp_path), Entry({"m": file_digest(tmp_path / "m")}, {}, {"y": 31.5}, ["noisy"])
    cache.add("key", entry, tmp_path)
    record = cache.folder("jobs") / "key.json"
    whole = record.read_bytes()
    record.with_stem("other").write_bytes(whole)
    assert (cache.find("key"), cache.find("other")) == (entry, None)
    for bit in range(8 * len(whole)):
        record.write_bytes((int.from_bytes(whole) ^ 1 << bit).to_bytes(len(whole)))
        assert cache.find("key") in (entry, None)


def test_it_is_private_unless_shared_and_outputs_are_ordinary(tmp_path):
    file, cache, output = project(tmp_path, JOB + 'calib = "data.npz"'), tmp_path / "cache", tmp_path / "a.int8.tflite"
    assert build(file, "--cache-dir", cache)[0] == 0
    assert modes(cache) == {0o700, 0o600} and contents(cache / "v1/statistics")
    output.unlink()
    assert statuses(build(file, "--cache-dir", cache, "--share-cache")[1]) == ["cached"]
    assert (
        modes(output) == modes(file) and modes(cache / "v1") == {0o2770, 0o660} and cache.stat().st_mode & stat.S_IXGRP
    )
    file.write_text(f"share_cache = true\n{file.read_text()}\ncalib_samples = 5")
    assert statuses(build(file, "--cache-dir", cache)[1]) == ["built"]
    assert modes(cache / "v1") == {0o2770, 0o660}
    Cache(cache).open()
    assert modes(cache / "v1") == {0o700, 0o600}


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a folder away")
def test_another_users_cache_is_used_only_on_purpose(tmp_path):
    Cache(tmp_path, shared=True).open()
    os.chown(tmp_path / "v1", 1, -1)
    Cache(tmp_path, shared=True).open()
    with pytest.raises(UsageError, match="belongs to another user"):
        Cache(tmp_path).open()


def test_what_a_plugin_reads_counts_though_nothing_lists_it(tmp_path):
    file = project(tmp_path, JOB + 'target = "custom"')
    emit = "lambda *_: Artifact([__import__('unlisted').TEXT, Path('table').read_bytes()])"
    env = plugin(tmp_path, f"replace(FLOAT, emit={emit})") | {"PYTHONDONTWRITEBYTECODE": "1"}

    def built(module, table):
        (tmp_path / "site/unlisted.py").write_text(f"TEXT = b'{module}'")
        (tmp_path / "table").write_text(table)
        status = subprocess.check_output([*COMMAND, "build", file], env=env, text=True).split()[0]
        return status, (tmp_path / "a.custom").read_text()

    builds = [built(*texts) for texts in ("ax", "ax", "bx", "by")]
    assert builds == [("built", "ax"), ("cached", "ax"), ("built", "bx"), ("built", "by")]


def test_a_cached_job_replaces_its_own_header_but_not_the_users(tmp_path):
    file = project(tmp_path, JOB + 'target = "tflite-micro"\ncalib = "data.npz"\noutput = "net.cc"')
    assert build(file)[0] == 0
    header = (tmp_path / "net.h").read_text()
    (tmp_path / "net.h").write_text(header.replace("ARENA_SIZE ", "ARENA_SIZE 1"))
    assert statuses(build(file)[1]) == ["cached"] and (tmp_path / "net.h").read_text() == header
    (tmp_path / "net.h").write_text("void run(void);")
    assert build(file)[0] == 2 and (tmp_path / "net.h").read_text() == "void run(void);"


def test_a_file_that_only_the_compile_names_spares_other_jobs_inputs(tmp_path):
    file = project(tmp_path, JOB + 'target = "custom"\n' + JOB + 'target = "onnx"\neval = "data.npz"')
    emit = "lambda *_: Artifact([], layout=lambda name: {'data.npz': [b'weights'], name: [b'model']})"
    before = (tmp_path / "data.npz").read_bytes()
    env = plugin(tmp_path, f"replace(FLOAT, emit={emit})")
    done = subprocess.run([*COMMAND, "build", file], env=env, capture_output=True, text=True)
    assert "data.npz is an input of this build" in done.stderr and (tmp_path / "data.npz").read_bytes() == before
