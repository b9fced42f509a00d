"""Hunts through srun, on a real Slurm cluster whose one node is this machine. It needs root."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from models import find, tool
from test_processes import chain, faulty


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def output_of(*words):
    return subprocess.run(words, capture_output=True, text=True).stdout.strip()


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return result


@pytest.fixture(scope="module", autouse=True)
def cluster():
    with tempfile.TemporaryDirectory() as name, pytest.MonkeyPatch.context() as patch:
        home, host = Path(name), socket.gethostname().split(".")[0]
        (home / "key").write_bytes(os.urandom(128))
        (home / "key").chmod(0o600)
        (home / "slurm.conf").write_text(f"""
            ClusterName=test
            SlurmctldHost={host}(127.0.0.1)
            SlurmctldPort={free_port()}
            SlurmdPort={free_port()}
            SlurmUser=root
            AuthInfo=socket={home}/munge
            StateSaveLocation={home}
            SlurmdSpoolDir={home}
            SlurmctldPidFile={home}/controller.pid
            SlurmdPidFile={home}/node.pid
            ProctrackType=proctrack/linuxproc
            SelectType=select/linear
            SlurmdParameters=config_overrides
            MpiDefault=none
            NodeName={host} NodeAddr=127.0.0.1 CPUs=1
            PartitionName=all Nodes=ALL Default=YES State=UP
        """)
        patch.setenv("SLURM_CONF", str(home / "slurm.conf"))
        patch.setenv("PATH", os.environ["PATH"] + ":/usr/sbin")
        files = [f"--{kind}-file={home}/munge.{kind}" for kind in ("pid", "seed")]
        daemons = [subprocess.Popen(["munged", "-F", "-f", f"--socket={home}/munge", f"--key-file={home}/key", *files])]
        try:
            wait_until((home / "munge").exists)
            daemons += [subprocess.Popen([daemon, "-D"]) for daemon in ("slurmctld", "slurmd")]
            wait_until(lambda: output_of("sinfo", "-h", "-o", "%t") == "idle")
            yield
        finally:
            for daemon in reversed(daemons):
                daemon.terminate()
                daemon.wait()


def through_srun(folder, *flags):
    return faulty(folder).replace("cmd:", " ".join(["cmd:srun", *flags, ""]))


def job_named(name, state):
    return wait_until(lambda: output_of("squeue", "-h", "-n", name, "-t", state, "-o", "%i"))


def occupy_the_node(seconds):
    job = subprocess.Popen(["srun", "-J", "other", sys.executable, "-c", f"import time; time.sleep({seconds})"])
    return job, job_named("other", "R")


@pytest.mark.parametrize(
    ("fault", "failure", "words"),
    [("wrong", "mismatch", "off"), ("error", "error", "status 1: cannot lower this"), ("segfault", "crash", "SIGSEGV")],
)
def test_a_fault_is_found_and_its_reproducer_runs(tmp_path, fault, failure, words):
    work = ["--work-dir", tmp_path / "work"]
    run = find(tmp_path, chain(3, {2: fault}), through_srun(tmp_path), *work, "--repro", tmp_path / "bug")
    assert (run.status, run.culprits, run.report["culprits"][0]["failure"]) == (1, [["n2"]], failure)
    assert words in run.out
    assert tool("run", tmp_path / "bug/1", "--candidate", through_srun(tmp_path), *work).returncode == 1


def test_time_in_the_queue_is_no_hang(tmp_path):
    other, _ = occupy_the_node(12)
    assert find(tmp_path, chain(2, {}), through_srun(tmp_path), "--timeout", 5).report["verdict"] == "clean"
    assert other.wait() == 0


def test_a_hang_is_one_all_the_same(tmp_path):
    run = find(tmp_path, chain(2, {2: "hang"}), through_srun(tmp_path), "--timeout", 5)
    assert (run.culprits, run.report["culprits"][0]["failure"]) == ([["n2"]], "timeout")
    wait_until(lambda: output_of("squeue", "-h") == "")


def test_a_refused_job_is_no_crash(tmp_path):
    find(tmp_path, chain(2, {}), through_srun(tmp_path, "-p", "absent")).assert_refused("job was refused")


@pytest.mark.parametrize("state", ["PD", "R"])
def test_a_cancelled_job_is_no_crash_and_the_hunt_goes_on_after_it(tmp_path, state):
    other, other_id = occupy_the_node(60) if state == "PD" else (None, None)
    hunt = [tmp_path, chain(3, {2: "wrong"}), through_srun(tmp_path, "-J", "probe"), "--work-dir", tmp_path / "work"]
    with ThreadPoolExecutor() as pool:
        first = pool.submit(find, *hunt)
        while not first.done():
            output_of("scancel", "-n", "probe", "-t", state)
            time.sleep(0.1)
        first.result().assert_refused("job was cancelled")
    if other:
        output_of("scancel", other_id)
        other.wait()
    assert find(*hunt).culprits == [["n2"]]
