"""What srun says and does, from a script that stands in for it. on_slurm.py has the real one."""

import pytest
from models import find, model, node, value

COPY = 'cp "$2/0.npy" "$3/0.npy"'


def through(folder, script, *flags, protocol="cmd"):
    (folder / "srun.sh").write_text(script)
    source = model([node("Identity", "x", "y")], [value("x", [4])], [value("y", [4])])
    return find(folder, source, f"{protocol}:sh {folder}/srun.sh", *flags)


@pytest.mark.parametrize("start", ["slurmstepd: ", "[2026-01-02T03:04:05.678] "])
def test_a_step_that_is_preempted_blames_nothing(tmp_path, start):
    said = f"{start}error: *** STEP 7.0 ON node CANCELLED AT 2026-01-02T03:04:05 DUE TO PREEMPTION ***"
    through(tmp_path, f"echo '{said}' >&2; exit 137").assert_refused("job was cancelled")


def test_a_node_that_boots_is_no_hang(tmp_path):
    boot = f"""[ -n "$SLURM_DEBUG" ] && echo 'srun: Waiting for resource configuration' >&2
        mkdir {tmp_path}/booted 2>/dev/null && sleep 4; echo 'srun: Nodes n1 are ready for job' >&2; {COPY}"""
    run = through(tmp_path, boot, "--timeout", 3)
    assert (run.status, run.report["probes"]) == (0, 2)


def test_one_task_is_asked_for_and_two_are_refused(tmp_path, monkeypatch):
    monkeypatch.setenv("SLURM_NTASKS", "4")
    serve = f'while read -r line; do set -- $line; {COPY}; for _ in $(seq TASKS); do echo "culprit: 0"; done; done'
    assert through(tmp_path, serve.replace("TASKS", "$SLURM_NTASKS"), protocol="serve").status == 0
    through(tmp_path, serve.replace("TASKS", "2"), protocol="serve").assert_refused("one task")
