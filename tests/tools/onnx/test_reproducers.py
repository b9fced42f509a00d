"""The folders that --repro writes."""

import json
import shutil
import subprocess
import sys

import numpy as np
import onnx
import pytest
from models import find, model, node, normal, overflow_nodes, pad_pool_model, softmax_model, tool, value
from test_processes import HERE, chain, faulty


def script(folder, *words):
    return subprocess.run([sys.executable, folder / "repro.py", *words], capture_output=True, text=True).returncode


def overflow_model():
    return model(overflow_nodes("x", "y"), [value("x", [8])], [value("y", [8])])


@pytest.mark.parametrize(
    ("source", "candidate"), [(pad_pool_model, "ort"), (overflow_model, "ort-fp16"), (softmax_model, "opencv")]
)
def test_a_reproducer_fails_elsewhere_until_the_bug_is_gone(tmp_path, source, candidate):
    assert "fails in a fresh process" in find(tmp_path, source(), candidate, "--repro", tmp_path / "bug").out
    moved = (tmp_path / "bug/1").rename(tmp_path / "moved away")
    (tmp_path / "model.onnx").unlink()
    onnx.checker.check_model(moved / "model.onnx", full_check=True)
    assert tool("run", moved).returncode == 1
    assert tool("run", moved, "--candidate", "ort-plain").returncode == 0
    assert script(moved, "ort-plain") == 0
    if candidate != "opencv":  # Python's OpenCV is another version
        assert script(moved) == 1


def test_names_stay_text_and_a_used_folder_is_kept(tmp_path):
    name = '../x"```\n</script>'
    nodes = [onnx.helper.make_node("Softmax", ["x"], [name], name), node("Tanh", name, "y")]
    source = model(nodes, [value("x", [1, 3, 4])], [value("y", [1, 3, 4])])
    assert find(tmp_path, source, "opencv", "--repro", tmp_path / "bug").culprits == [[name]]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["bug", "model.onnx", "report.json"]
    assert script(tmp_path / "bug/1", "ort-plain") == 0
    assert "\n````\n" in (tmp_path / "bug/1/report.md").read_text()
    find(tmp_path, source, "opencv", "--repro", tmp_path / "bug").assert_refused("in use")
    assert tool("run", tmp_path / "bug/1").returncode == 1


def test_a_stored_command_runs_only_when_it_is_named_again(tmp_path):
    find(tmp_path, chain(2, {2: "segfault"}), faulty(tmp_path), "--repro", tmp_path / "bug")
    (tmp_path / "runs.log").unlink()
    assert (tool("run", tmp_path / "bug/1").returncode, script(tmp_path / "bug/1")) == (2, 2)
    assert not (tmp_path / "runs.log").exists()
    assert tool("run", tmp_path / "bug/1", "--candidate", faulty(tmp_path)).returncode == 1
    assert tool("run", tmp_path / "bug/1", "--candidate", "cmd:false").returncode == 2
    assert (script(tmp_path / "bug/1", "/no/such/program"), script(tmp_path / "bug/1", "ort-fp16")) == (2, 2)


def test_two_outputs_cannot_share_a_path(tmp_path):
    find(tmp_path, softmax_model(), "ort", "--html", tmp_path / "report.json").assert_refused("clashes")


def test_the_stored_version_1_opens_and_damage_is_refused(tmp_path):
    stored = HERE.parents[1] / "fixtures/onnx-v1"
    assert (tool("run", stored).returncode, tool("run", stored, "--candidate", "ort-plain").returncode) == (1, 0)
    newer = json.dumps(json.loads((stored / "bundle.json").read_text()) | {"version": 2}).encode()
    for name, damage, word in [
        ("model.onnx", lambda data: data[:-9], "altered"),
        ("test_data_set_0/input_0.pb", lambda data: data[:-1] + bytes([data[-1] ^ 1]), "altered"),
        ("bundle.json", lambda data: data[:100], "cut short"),
        ("bundle.json", lambda data: newer, "newer"),
    ]:
        copy = shutil.copytree(stored, tmp_path / "copy", dirs_exist_ok=True)
        (copy / name).write_bytes(damage((stored / name).read_bytes()))
        done = tool("run", copy)
        assert (done.returncode, word in done.stderr) == (2, True)


@pytest.mark.parametrize(("folder", "samples"), [("one", ["1.npz"]), ("two", ["1.npz", "2.npz"])])
def test_a_stored_work_folder_resumes(tmp_path, folder, samples):
    stored = shutil.copytree(HERE.parents[1] / "fixtures/onnx-work-folder-v1", tmp_path / "stored")
    inputs = [word for name in samples for word in ("--inputs", stored / name)]
    (journal,) = (stored / folder).glob("*.jsonl")
    before = journal.read_text().count('"key"')
    run = find(tmp_path, stored / "model.onnx", "ort", *inputs, "--work-dir", stored / folder)
    assert run.culprits == [["b", "c"]] and f"resuming from {before} runs" in run.err
    assert journal.read_text().count('"key"') < 1.5 * before


@pytest.mark.parametrize(
    ("flags", "error"),
    [((), "a * 0.02"), (("--rtol", "0", "--atol", "1e-6"), "5e-4"), (("--rule", "nmse"), "a * 2e-3"), ((), "offset")],
)
def test_the_script_holds_a_runner_to_the_limits_of_the_search(tmp_path, flags, error):
    shift = -65 if error == "offset" else 0
    source = model(
        [node("Add", "x,shift", "y")], [value("x", [4, 64])], [value("y", [4, 64])], {"shift": np.float32(shift)}
    )
    for name, added in [("wrong.py", "(a + 65) * 0.02" if shift else error), ("right.py", "a * 2e-7")]:
        (tmp_path / name).write_text(
            "import sys, numpy as np\n"
            f"a = np.load(sys.argv[2] + '/0.npy') + np.float32({shift})\n"
            f"np.save(sys.argv[3] + '/0.npy', a + np.float32({added}))\n"
        )
    np.savez(tmp_path / "x.npz", x=normal(4, 64))
    wrong = f"cmd:{sys.executable} {tmp_path / 'wrong.py'}"
    run = find(tmp_path, source, wrong, *flags, "--inputs", tmp_path / "x.npz", "--repro", tmp_path / "bug")
    assert run.culprits == [["y"]] and "repro.py passes" not in run.err
    assert [script(tmp_path / "bug/1", sys.executable, tmp_path / name) for name in ("wrong.py", "right.py")] == [1, 0]
