"""Nothing leaks into what is sent, and nothing of the user's is lost."""

import os
import pickle
import shlex
import subprocess
import sys
import time

import numpy as np
import onnx
import pytest
from models import TOOL, find, model, node, normal, pad_pool_model, tool, value
from test_processes import chain, faulty
from test_verdicts import layers


def test_what_is_sent_holds_no_command_folder_metadata_or_stack_trace(tmp_path):
    home = tmp_path / "Secret Home"
    home.mkdir()
    (home / "run.py").write_text(
        "import shutil, sys\n"
        "if b'Cos' in open(sys.argv[-3], 'rb').read():\n"
        "    raise RuntimeError(f'no cosine for {sys.argv}')  # Secret line\n"
        "shutil.copy(sys.argv[-2] + '/0.npy', sys.argv[-1])\n"
    )
    source = model([node("Identity", "x", "a"), node("Cos", "a", "y")], [value("x", [4])], [value("y", [4])], ir=10)
    source.producer_name = source.doc_string = source.graph.name = source.graph.node[1].doc_string = "Secret"
    for holder in source, source.graph.node[1], source.graph.output[0]:
        holder.metadata_props.add(key="trace", value="Secret")
    onnx.save(source, home / "model.onnx")
    command = "cmd:" + shlex.join([sys.executable, str(home / "run.py"), "--token", "Secret-one", "KEY=Secret-two"])
    sent = tmp_path / "sent"
    sent.mkdir()
    run = find(sent, home / "model.onnx", command, "--repro", sent / "bug", "--html", sent / "page.html")
    assert run.culprits == [["y"]] and "no cosine" in (sent / "bug/1/report.md").read_text()
    for file in filter(os.path.isfile, sent.rglob("*")):
        assert [word for word in (b"Secret", b"Traceback", bytes(tmp_path)) if word in file.read_bytes()] == [], file


def test_files_are_written_when_the_output_is_closed(tmp_path):
    onnx.save(pad_pool_model(), tmp_path / "m.onnx")
    reading, writing = os.pipe()
    os.close(reading)
    words = [TOOL, "find", "m.onnx", "--candidate", "ort", "--json", "r.json", "--repro", "bug"]
    assert subprocess.run(words, stdout=writing, stderr=writing, cwd=tmp_path).returncode == 1
    assert (tmp_path / "r.json").exists() and (tmp_path / "bug/1/report.md").exists()


@pytest.mark.parametrize("flag", ["--html", "--dot", "--fixed"])
def test_only_a_file_of_culprits_own_is_replaced(tmp_path, flag):
    for _ in range(2):
        assert find(tmp_path, layers(), "ort-fp16", flag, tmp_path / "out").status == 0
    (tmp_path / "out").write_text("my notes")
    find(tmp_path, layers(), "ort-fp16", flag, tmp_path / "out").assert_refused("did not write it")
    assert (tmp_path / "out").read_text() == "my notes"


def test_a_work_folder_takes_nothing_of_the_users(tmp_path):
    (tmp_path / "smallest.json").write_text("{}")
    find(tmp_path, layers(), "ort", "--work-dir", tmp_path).assert_refused("would be replaced")
    find(tmp_path, layers(), "ort", "--work-dir", tmp_path / "d", "--repro", tmp_path / "d").assert_refused("clashes")


def test_every_sample_is_used_refused_or_named(tmp_path):
    (tmp_path / "in").mkdir()
    for name in "ab":
        np.savez(tmp_path / f"in/{name}.npz", x=normal(8, 16))
    (tmp_path / "in/c.pt").write_bytes(pickle.dumps({}, 2))
    assert "'c.pt'" in find(tmp_path, layers(), "ort", "--inputs", tmp_path / "in").report["warnings"][0]
    run = find(tmp_path, layers(), "ort", "--inputs", tmp_path / "in/a.npz", tmp_path / "in/b.npz")
    assert run.report["covered"].startswith("2 samples")
    (tmp_path / "in/d").mkdir()
    np.save(tmp_path / "in/d/misnamed.npy", normal(8, 16))
    find(tmp_path, layers(), "ort", "--inputs", tmp_path / "in").assert_refused("in/d")


@pytest.mark.parametrize(
    ("start", "words"),
    [
        (pickle.dumps({}, 2), "torch.save"),
        (b"\x10" + bytes(7) + b'{"x":{}}', "safetensors"),
        (b"\x14\0\0\0ORTM", ".ort"),
        (b"ir_version: 8\n", "as text"),
    ],
)
def test_a_file_of_another_kind_is_named_for_what_it_is(tmp_path, start, words):
    (tmp_path / "other").write_bytes(start)
    find(tmp_path, tmp_path / "other", "ort").assert_refused(words)
    find(tmp_path, layers(), "ort", "--inputs", tmp_path / "other").assert_refused(words)


def test_external_data_may_have_the_length_zero(tmp_path):
    source, file = layers(), tmp_path / "model.onnx"
    onnx.save(source, file, save_as_external_data=True, location="weights", size_threshold=0)
    next(entry for entry in source.graph.initializer[0].external_data if entry.key == "length").value = "0"
    file.write_bytes(source.SerializeToString())
    assert find(tmp_path, file, "ort").status == 0


def test_what_a_killed_hunt_spilled_is_cleared_by_the_next(tmp_path, monkeypatch):
    (tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    onnx.save(chain(20, {9: "hang"}, (64, 64)), tmp_path / "m.onnx")
    with subprocess.Popen(
        [TOOL, "find", tmp_path / "m.onnx", "--candidate", faulty(tmp_path), "--memory-limit", "99K"]
    ) as hunt:
        while hunt.poll() is None and not (tmp_path / "runs.log").exists():
            time.sleep(0.02)
        assert tool("find", tmp_path / "m.onnx", "--candidate", "ort").returncode == 0
        assert list((tmp_path / "tmp").glob("*/data/*"))
        hunt.kill()
    assert tool("find", tmp_path / "m.onnx", "--candidate", "ort").returncode == 0
    assert not list((tmp_path / "tmp").glob("*/data/*"))
