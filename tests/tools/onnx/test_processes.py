"""Runtimes behind commands, processes that die, and hunts that are interrupted."""

import os
import random
import resource
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from models import TOOL, find, model, node, pad_pool_model, softmax_model, tool, value

HERE = Path(__file__).parent
RUNNERS = HERE.parents[2] / "examples/onnx/runners"


def command(*words):
    return "cmd:" + shlex.join(map(str, [sys.executable, *words]))


def faulty(folder):
    return command(HERE / "runner.py", folder / "runs.log")


def chain(length, faults, shape=(1, 4)):
    nodes = [node("Sin", f"n{i}", f"n{i + 1}", fault=faults.get(i + 1, "")) for i in range(length)]
    return model(nodes, [value("n0", shape)], [value(f"n{length}", shape)])


def processes_that_mention(text):
    def mentions(entry):
        try:
            return str(text).encode() in (entry / "cmdline").read_bytes()
        except OSError:
            return False

    return [entry.name for entry in Path("/proc").glob("[0-9]*") if mentions(entry)]


def assert_no_process_stays(folder):
    deadline = time.monotonic() + 20
    while processes_that_mention(folder) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert processes_that_mention(folder) == []


@pytest.mark.parametrize(
    ("fault", "failure", "words", "flags"),
    [
        ("segfault", "crash", "SIGSEGV", []),
        ("error", "error", "status 1: cannot lower this", []),
        ("launched", "error", "status 1: workspace too small", []),
        ("silent", "error", "0.npy cannot be read", []),
        ("hang", "timeout", "no answer within 4 s", ["--timeout", 4]),
        ("hoard", "crash", "more than 600 MiB", ["--worker-memory", "600M"]),
    ],
)
def test_a_command_that_dies_is_blamed_and_leaves_nothing(tmp_path, monkeypatch, fault, failure, words, flags):
    (tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    run = find(tmp_path, chain(2, {2: fault}), faulty(tmp_path), *flags)
    assert (run.status, run.culprits, run.report["culprits"][0]["failure"]) == (1, [["n2"]], failure)
    assert words in run.out
    assert list((tmp_path / "tmp").iterdir()) == []
    assert processes_that_mention(tmp_path) == []


def test_not_supported_is_no_blame_and_a_broken_command_is_bad_input(tmp_path):
    run = find(tmp_path, chain(2, {2: "unsupported"}), faulty(tmp_path))
    assert (run.status, run.culprits) == (3, [])
    run = find(tmp_path, chain(3, {2: "unsupported", 3: "wrong"}), faulty(tmp_path))
    assert (run.status, run.culprits) == (1, [["n3"]])
    find(tmp_path, chain(2, {}), "cmd:/no/such/program").assert_refused("/no/such/program")
    find(tmp_path, chain(30, {}), "cmd:false").assert_refused("every model")


def test_a_command_that_is_told_to_stop_blames_nothing_and_the_hunt_goes_on_after_it(tmp_path):
    source, flags = chain(4, {2: "stopped"}), ["--work-dir", tmp_path / "work"]
    (tmp_path / "stop").touch()
    find(tmp_path, source, faulty(tmp_path), *flags).assert_refused("told to stop")
    (tmp_path / "stop").unlink()
    assert find(tmp_path, source, faulty(tmp_path), *flags).culprits == [["n2"]]


def test_a_filter_chooses_the_failure_and_jobs_change_no_answer(tmp_path):
    source = chain(5, {2: "segfault", 4: "error"})
    assert find(tmp_path, source, faulty(tmp_path), "--jobs", 3).culprits == [["n2"], ["n4"]]
    assert find(tmp_path, source, faulty(tmp_path), "--check-str", "cannot lower").culprits == [["n4"]]


def test_the_runner_for_onnx_runtime_finds_its_fusion(tmp_path):
    assert find(tmp_path, pad_pool_model(), command(RUNNERS / "run_onnxruntime.py")).culprits == [["b", "c"]]


def test_openvino_agrees_on_a_sound_model_and_convicts_another_runtime(tmp_path):
    openvino = command(RUNNERS / "run_openvino.py")
    assert find(tmp_path, softmax_model(), openvino).report["verdict"] == "clean"
    assert find(tmp_path, softmax_model(), "opencv", "--reference", openvino).culprits == [["b"]]


def test_a_hunt_that_is_killed_at_random_ends_with_the_same_answer(tmp_path):
    source = chain(8, {3: "wrong", 6: "error"})
    straight = find(tmp_path, source, faulty(tmp_path))
    log = tmp_path / "runs.log"
    runs = len(log.read_text().splitlines())
    log.write_text("")

    flags = ["--work-dir", tmp_path / "work"]
    dice = random.Random(1)
    signals = [signal.SIGKILL, signal.SIGINT, signal.SIGKILL, signal.SIGTERM]
    for number in signals:
        line = [TOOL, "find", tmp_path / "model.onnx", "--candidate", faulty(tmp_path), *flags]
        hunt = subprocess.Popen(line, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        wanted = len(log.read_text().splitlines()) + dice.randint(1, 2)
        while hunt.poll() is None and len(log.read_text().splitlines()) < wanted:
            time.sleep(0.01)
        time.sleep(dice.uniform(0, 0.2))
        hunt.send_signal(number)
        assert hunt.wait() in (-number, 128 + number, 1)
        assert_no_process_stays(tmp_path)

    resumed = find(tmp_path, source, faulty(tmp_path), *flags)
    assert resumed.culprits == straight.culprits == [["n3"], ["n6"]]
    assert "resuming" in resumed.err
    # Only the probe that each signal cut short is made again, and one for each culprit; each has two samples.
    assert len(log.read_text().splitlines()) <= runs + 2 * (len(signals) + 2)
    assert tool("run", tmp_path / "work/smallest", "--candidate", faulty(tmp_path)).returncode == 1
    assert "the tolerance" in find(tmp_path, source, faulty(tmp_path), *flags, "--rtol", 0.1, "--max-probes", 1).err


def test_a_full_disk_blames_nothing_and_the_hunt_goes_on_after_it(tmp_path):
    nodes = [node("Relu", "x", "a"), node("Softmax", "a", "b"), node("Tanh", "b", "y")]
    source = model(nodes, [value("x", [1, 300, 400])], [value("y", [1, 300, 400])])
    (tmp_path / "model.onnx").write_bytes(source.SerializeToString())
    flags = ["--work-dir", tmp_path / "work"]
    done = tool(
        *["find", tmp_path / "model.onnx", "--candidate", "opencv", *flags],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000)),
    )
    assert (done.returncode, done.stdout) == (2, "")
    assert "cannot write" in done.stderr
    assert find(tmp_path, source, "opencv", *flags).culprits == [["b"]]


def peak_megabytes(*arguments):
    """The exit status, and the resident peak of the largest of the tool's processes."""
    child = subprocess.Popen([TOOL, *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    child.returncode = os.waitstatus_to_exitcode(status)
    return child.returncode, usage.ru_maxrss / 1024


def test_values_of_ten_times_the_limit_stay_within_it(tmp_path):
    limit, length = 40, 200

    def hunt(shape, *flags):
        nodes = [node("Softmax" if i == 120 else "Neg", f"n{i}", f"n{i + 1}") for i in range(length)]
        source = model(nodes, [value("n0", shape)], [value(f"n{length}", shape)])
        (tmp_path / "model.onnx").write_bytes(source.SerializeToString())
        return peak_megabytes("find", tmp_path / "model.onnx", "--candidate", "opencv", *flags)

    shape = [1, 512, 1024]
    assert length * np.prod(shape) * 4 == 10 * limit << 20
    _, without_values = hunt([1, 2, 4])
    status, peak = hunt(shape, "--memory-limit", f"{limit}M", "--repro", tmp_path / "bug")
    assert status == 1
    assert "n121 = Softmax" in (tmp_path / "bug/1/report.md").read_text()
    assert peak - without_values <= limit
