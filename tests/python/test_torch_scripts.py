"""Whole scripts, each op on a device against the CPU."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import culprit.torch
import pytest
import torch
from torch.utils import cpp_extension

TOY = Path(__file__).with_name("toy")


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    file, prefix = tmp_path_factory.mktemp("toy") / "toy.so", Path(sys.base_prefix)
    flags = [f"-I{path}" for path in (*cpp_extension.include_paths(), prefix / "include")]
    flags += [f"-L{path}" for path in (*cpp_extension.library_paths(), prefix / "lib")]
    subprocess.run(
        ["g++", "-std=c++20", "-shared", "-fPIC", TOY / "toy.cpp", *flags, "-ltorch_cpu", "-lc10", "-o", file],
        check=True,
    )
    return file


@pytest.fixture
def python(library, tmp_path):
    def run(*words, faults="", given=""):
        settings = os.environ | {"TOY_LIBRARY": str(library), "TOY_FAULTS": faults, "PYTHONPATH": str(TOY)}
        return subprocess.run(
            [sys.executable, *words], env=settings, cwd=tmp_path, input=given, capture_output=True, text=True
        )

    return run


def watched(python, *words, **more):
    return python("-m", "culprit.torch", *words, **more)


def test_rounding_and_ties_are_no_faults_and_the_script_keeps_its_own_things(python):
    done = watched(python, TOY / "job.py", "toy", "out.pt", "--json", "--", "-m", faults="mm argmax", given="this")
    assert (done.returncode, done.stdout) == (0, "read this ['--json', '--', '-m']\n"), done.stderr
    assert "on toy" in done.stderr


def test_each_kind_of_fault_is_one_culprit_with_a_reproducer_and_a_cure(python, tmp_path):
    faults, job = "tanh sigmoid cos exp sin erf addcdiv_", TOY / "job.py"
    done = watched(
        python,
        "--json",
        "r.json",
        "--html",
        "r.html",
        "--repro",
        "bug",
        job,
        "toy",
        "out.pt",
        faults=faults,
        given="this",
    )
    assert done.returncode == 1 and done.stdout.endswith("read this []\n") and "started again" in done.stderr, (
        done.stderr
    )
    text = (tmp_path / "r.json").read_text()
    found = {each["nodes"][0]["name"]: each for each in json.loads(text)["culprits"]}
    kinds = dict.fromkeys(["tanh", "sigmoid", "cos", "exp", "addcdiv_"], "mismatch") | {"sin": "crash", "erf": "error"}
    assert {name: each["failure"] for name, each in found.items()} == kinds
    assert (found["tanh"]["first_call"], found["tanh"]["nodes"][0]["module"]) == (3, "0")
    assert (
        "is 4, and was at most 3" in found["tanh"]["set_apart"][0] and "offset 64" in found["sigmoid"]["set_apart"][0]
    )
    assert "in a fresh process" in [run["role"] for run in found["cos"]["proof"]]
    assert str(TOY) not in text + (tmp_path / "r.html").read_text()
    script = f"bug/{list(found).index('exp') + 1}/repro.py"
    assert [python(script, "--here", faults=each).returncode for each in ("exp", "")] == [1, 0]
    assert watched(python, "--heal", "r.json", job, "toy", "healed.pt", faults=faults).returncode == 0
    python(job, "cpu", "cpu.pt")
    for name in ("out.pt", "healed.pt"):
        culprit.assert_close(torch.load(tmp_path / "cpu.pt"), torch.load(tmp_path / name))


NOTES = """
import sys, torch, toy
torch.autograd.set_multithreading_enabled(False)  # autograd's thread aborts if Python ends before it has tidied up
torch.manual_seed(0)
shapes = (1, 5, 3), (1, 5, 3), (3, 3), (3, 3)
x, state, *weights = leaves = [torch.randn(shape).to("toy").requires_grad_() for shape in shapes]
y, last, *_ = torch._cudnn_rnn(x, weights, 2, None, state, None, 1, 3, 0, 1, False, 0.0, True, False, [], None)
normal = torch.native_batch_norm(y[0], None, None, None, None, True, 0.1, 1e-5)[0]
(normal.exp().sum() + last.square().sum()).backward()
torch.save([leaf.grad.cpu() for leaf in leaves], sys.argv[1])
"""


def test_a_kernel_may_write_in_its_notes_and_wrong_ones_are_the_fault_of_its_forward_pass(python, tmp_path):
    (tmp_path / "notes.py").write_text(NOTES)
    done = watched(python, "notes.py", "sound.pt")
    assert done.returncode == 0, done.stderr
    faults = "_cudnn_rnn native_batch_norm"
    done = watched(python, "--json", "r.json", "notes.py", "out.pt", faults=faults)
    names = [each["nodes"][0]["name"] for each in json.loads((tmp_path / "r.json").read_text())["culprits"]]
    assert (done.returncode, names) == (1, faults.split()), done.stderr
    done = watched(python, "--heal", "r.json", "notes.py", "healed.pt", faults=faults)
    assert done.returncode == 0, done.stderr
    for name in ("out.pt", "healed.pt"):
        culprit.assert_close(torch.load(tmp_path / "sound.pt"), torch.load(tmp_path / name))


FIND = """
import culprit.torch, torch, toy
def model(x):
    bent = torch.tanh(x * weight)
    return torch.sin(bent)
weight = torch.ones(3).to("toy").requires_grad_()
report = culprit.torch.find(model, torch.randn(3).to("toy"), backend=None)
print(sorted((node.op, node.source[-1]) for found in report.culprits for node in found.nodes), weight.grad)
"""


def test_find_survives_an_abort_and_names_the_forward_line_of_a_gradient(python):
    done = python("-c", FIND, faults="tanh_backward sin")
    assert done.stdout == "[('aten.sin.default', '<string>:5'), ('aten.tanh_backward.default', '<string>:4')] None\n", (
        done.stderr
    )


ABORTING = """
import os, torch
@torch.library.custom_op("own::square", mutates_args=())
def square(x: torch.Tensor) -> torch.Tensor:
    return os.abort() if x.dtype == torch.half else x * x
print(square(torch.full((2,), 3).half()).tolist())
"""


def test_an_op_that_aborts_in_half_precision_is_named(python, tmp_path):
    (tmp_path / "it.py").write_text(ABORTING)
    done = watched(python, "it.py")
    assert done.stdout == "[9.0, 9.0]\n" and "own.square.default took the process down" in done.stderr, done.stderr


def test_a_scripts_own_failure_and_bad_input_are_told_apart(python, tmp_path):
    (tmp_path / "own.py").write_text("import torch, toy\ntorch.ones(2).to('toy') + torch.ones(3).to('toy')")
    done = watched(python, "own.py")
    assert done.returncode == 2 and "a reason of its own" in done.stderr and "culprit 1" not in done.stderr
    done = watched(python, "--json", "own.py", "own.py")
    assert done.returncode == 2 and "is no report" in done.stderr and "toy" in (tmp_path / "own.py").read_text()


STEPS = """
import time, torch
model = torch.compile(torch.nn.Linear(4, 4).bfloat16(), backend="aot_eager")
for _ in range(3):
    model(torch.ones(4).bfloat16())
print("waiting", flush=True)
time.sleep(100)
"""


def test_ctrl_c_gives_the_report_so_far_with_the_compiled_calls(tmp_path):
    (tmp_path / "steps.py").write_text(STEPS)
    words = [sys.executable, "-m", "culprit.torch", "--steps", "2", "-m", "steps"]
    # A shell's background jobs ignore the signal, and so would their children.
    options = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL), "text": True}
    with subprocess.Popen(words, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE, **options) as run:
        assert run.stdout.readline() == "waiting\n"
        run.send_signal(signal.SIGINT)
        said = run.stderr.read()
    assert run.returncode == 3 and "interrupted" in said and "compiled calls" in said and "Warning" not in said, said


UNREPEATABLE = """
import os, torch
(torch.ones(4).bfloat16() * 2).sum()
noise = torch.compiler.disable(lambda: int.from_bytes(os.urandom(2)))
torch.compile(lambda x: x * 2 + noise(), backend="eager")(torch.ones(4))
"""


def test_a_compiled_call_that_cannot_be_checked_is_not_clean(python, tmp_path):
    (tmp_path / "noisy.py").write_text(UNREPEATABLE)
    done = watched(python, "noisy.py")
    assert done.returncode == 3 and "unexplained" in done.stderr, done.stderr


def test_the_pytest_option_fails_a_test_whose_op_goes_wrong(python, tmp_path):
    (tmp_path / "test_it.py").write_text(
        "import torch, toy\ndef test_it():\n    torch.ones(5).to('toy').tanh()\ndef test_other():\n    pass"
    )
    done = python("-m", "pytest", "-q", "--culprit", faults="tanh")
    assert "1 failed, 1 passed" in done.stdout and "aten.tanh.default" in done.stdout
