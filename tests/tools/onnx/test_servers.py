"""Runners that stay up."""

import subprocess
import sys

import pytest
from models import find, pad_pool_model, tool
from test_processes import RUNNERS, assert_no_process_stays, chain, command, faulty


def serving(name):
    return name.replace("cmd:", "serve:", 1)


def starts(folder):
    return len((folder / "starts").read_text().splitlines())


def test_it_is_started_once_and_again_for_the_last_failure_of_the_proof(tmp_path):
    runner = serving(faulty(tmp_path))
    run = find(tmp_path, chain(5, {3: "wrong"}), runner)
    assert (run.status, run.culprits, starts(tmp_path)) == (1, [["n3"]], 3)  # and once for each of the two samples
    assert "in a fresh process: 1 failed" in run.out
    assert_no_process_stays(tmp_path)

    find(tmp_path, chain(5, {3: "wrong"}), runner, "--repro", tmp_path / "bug")
    assert tool("run", tmp_path / "bug/1").returncode == 2
    assert tool("run", tmp_path / "bug/1", "--candidate", runner).returncode == 1
    script = [sys.executable, tmp_path / "bug/1/repro.py", "--serve", sys.executable, *runner.split()[1:]]
    assert "differs" in subprocess.run(script, capture_output=True, text=True).stdout


@pytest.mark.parametrize(("fault", "failure"), [("segfault", "crash"), ("error", "error")])
def test_it_is_started_again_after_it_dies(tmp_path, fault, failure):
    run = find(tmp_path, chain(3, {2: fault}), serving(faulty(tmp_path)))
    assert (run.culprits, run.report["culprits"][0]["failure"]) == ([["n2"]], failure)


@pytest.mark.parametrize("fault", ["stale", "tired"])
def test_a_node_that_fails_only_after_other_requests_is_not_blamed(tmp_path, fault):
    run = find(tmp_path, chain(5, {2: fault, 4: "wrong"}), serving(faulty(tmp_path)))
    assert run.culprits == [["n4"]]


def test_a_program_that_does_not_serve_is_bad_input(tmp_path):
    find(tmp_path, chain(2, {}), "serve:true").assert_refused("ended without an answer")
    find(tmp_path, chain(2, {}), "serve:false").assert_refused("fails on every model")


def test_the_shipped_runners_serve(tmp_path):
    assert find(tmp_path, chain(2, {}), serving(command(RUNNERS / "run_openvino.py"))).status == 0
    assert find(tmp_path, pad_pool_model(), serving(command(RUNNERS / "run_onnxruntime.py"))).culprits == [["b", "c"]]
