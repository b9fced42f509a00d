"""culprit-gguf on one file."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from tiny_llama import WORDS, find, tool, write_llama, write_mamba


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    return write_llama(tmp_path_factory.mktemp("model") / "a model.gguf")


@pytest.mark.parametrize("device", ["CPU", "BLAS", "Vulkan0"])
def test_a_healthy_device_is_clean_though_it_does_not_round_activations(llama, device):
    assert f"{device}: " in tool("devices").stdout
    tokens = ",".join(map(str, range(40)))
    done = tool("find", llama, "--candidate", device, "--tokens", tokens, "--decode", 1, "--threshold", 2e-5)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize(
    ("fault", "name", "words"),
    [
        ("decode", "ffn_swiglu-0", "decode step 1"),
        ("abort", "ffn_up-0", "SIGABRT"),
        ("weights", "ffn_up-0", "SIGABRT"),
        ("overrun", "ffn_up-0", "writes past the end of 'ffn_up-0'"),
        ("scribble", "ffn_up-0", "overwrites 'ffn_norm-0'"),
    ],
)
def test_a_fault_is_named_and_reproduced(tmp_path, llama, fault, name, words):
    flags = ["--tokens", "1,2,3", "--json", tmp_path / "report.json", "--repro", tmp_path / "bug"]
    done = tool("find", llama, "--candidate", "CPU", *flags, fault=fault)
    report = json.loads((tmp_path / "report.json").read_text())
    assert [[node["name"] for node in found["nodes"]] for found in report["culprits"]] == [[name]]
    assert (done.returncode, words in done.stdout) == (1, True), done.stdout
    assert [tool("run", tmp_path / "bug/1", fault=each).returncode for each in (fault, None)] == [1, 0]
    if name == "ffn_up-0":
        assert "MUL_MAT(type_a=q8_0,type_b=f32,m=64,n=3,k=64" in (tmp_path / "bug/1/report.md").read_text()


@pytest.mark.parametrize(
    ("device", "fault", "names"),
    [
        ("BLAS", None, []),
        ("CPU", "experts", ["ffn_moe_swiglu-0", "ffn_moe_swiglu-1"]),
        ("CPU", "index", ["ffn_moe_argsort-0"]),
    ],
)
def test_rounding_picks_no_other_expert_and_hides_no_fault(tmp_path, device, fault, names):
    flags = ["--tokens", ",".join(map(str, range(WORDS))), "--decode", 0, "--json", tmp_path / "report.json"]
    done = tool("find", write_llama(tmp_path / "m.gguf", experts=32), "--candidate", device, *flags, fault=fault)
    assert done.returncode == (1 if fault else 0), done.stdout + done.stderr
    report = json.loads((tmp_path / "report.json").read_text())
    assert [node["name"] for found in report["culprits"] for node in found["nodes"]] == names
    assert report["verdict"] == ("found" if fault else "clean")


@pytest.mark.parametrize(("fault", "name", "op"), [("slight", "ffn_up-0", "MUL_MAT"), ("rope", "Qcur-1", "ROPE")])
def test_an_error_that_the_cpus_rounding_would_hide_is_found(tmp_path, fault, name, op):
    report = find(tmp_path, write_llama(tmp_path / "m.gguf", "Q4_0"), "--repro", tmp_path / "bug", fault=fault)
    assert (report["verdict"], report["names"], report["culprits"][0]["nodes"][0]["op"]) == ("found", [name], op)
    assert [tool("run", tmp_path / "bug/1", fault=each).returncode for each in (fault, None)] == [1, 0]


def test_the_flags_decide_which_ops_run(tmp_path, llama):
    assert find(tmp_path, llama, fault="softmax")["verdict"] == "clean"
    assert find(tmp_path, llama, "-fa", "off", fault="softmax")["names"] == ["kq_soft_max-0", "kq_soft_max-1"]


@pytest.mark.parametrize("flags", ["-ctk q4_0 -ctv q8_0 -c 1024", "-fa off -ctk bf16 -b 24 -t 1 --swa-full -nkvo"])
def test_a_healthy_device_is_clean_with_other_flags(tmp_path, llama, flags):
    report = find(tmp_path, llama, "-dev", "Vulkan0", "-n", 1, *flags.split())
    assert report["verdict"] == "clean" and flags.split()[1] in report["subject"]["flags"], report["out"]


@pytest.mark.parametrize("device", ["CPU", "Vulkan0"])
def test_a_recurrent_model_is_clean(tmp_path, device):
    assert find(tmp_path, write_mamba(tmp_path / "m.gguf"), "-dev", device, "-ub", 16)["verdict"] == "clean"


def test_an_op_goes_to_the_device_only_where_llama_cpp_puts_it(tmp_path, llama):
    def elsewhere(*flags):
        return find(tmp_path, llama, "-dev", "Vulkan0", "-n", 0, *flags, tokens=4)["subject"]["elsewhere"]

    assert (elsewhere(), "SWIGLU (1)" in elsewhere("-ngl", 2)) == ("GET_ROWS (1)", True)
    assert "no op of this run" in tool("find", llama, "-dev", "Vulkan0", "-ngl", 0, "--tokens", "1,2").stderr


def test_only_the_first_step_that_differs_is_searched(tmp_path, llama):
    def check(*flags):
        return find(tmp_path, llama, "-ub", 16, *flags, tokens=150, fault="middle")

    report = check()
    assert (report["names"], report["subject"]["step"]) == (["Qcur-1"], "the prompt's positions 32 to 47")
    assert [check("--at", position)["verdict"] for position in (20, 40)] == ["clean", "found"]
    assert "decode step 3" in find(tmp_path, llama, "--at", 42)["subject"]["step"]


def test_a_small_fault_past_position_1000_is_found(tmp_path, llama):
    assert [find(tmp_path, llama, tokens=count, fault="late")["names"] for count in (900, 1100)] == [[], ["Qcur-1"]]


def test_a_fault_that_only_llama_cpps_own_run_shows_is_not_clean(tmp_path, llama):
    report = find(tmp_path, llama, fault="only live")
    assert (report["verdict"], report["names"]) == ("unexplained", []) and "own run fails" in report["obstacle"]


@pytest.mark.parametrize("probes", [0, 2, 4])
def test_a_budget_that_ends_gives_no_verdict(tmp_path, llama, probes):
    report = find(tmp_path, llama, "--max-probes", probes)
    assert (report["verdict"], report["reason"], report["probes"]) == ("unexplained", "budget", probes)


def test_a_model_that_is_broken_on_the_cpu_is_not_clean(tmp_path):
    done = tool("find", write_llama(tmp_path / "m.gguf", last_gain=np.nan), "--candidate", "CPU", "--tokens", "1,2")
    assert (done.returncode, "not finite on the CPU" in done.stderr) == (2, True), done.stderr


def test_a_stored_reproducer_opens_and_a_damaged_one_is_refused(tmp_path):
    stored = Path(__file__).parents[2] / "fixtures/ggml-graph-1"
    assert [tool("run", stored, fault=fault).returncode for fault in ("overrun", None)] == [1, 0]
    assert "takes no op" in tool("run", stored, "--candidate", "BLAS").stderr
    shutil.copytree(stored, tmp_path / "copy")
    (tmp_path / "copy/data.bin").write_bytes(b"short")
    assert tool("run", tmp_path / "copy").returncode == 2


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--tokens=1,2", "-fa", "yes"], "expected on|off|auto"),
        (["--tokens=1,2", "-c", "3"], "room for 4 tokens"),
        (["--tokens=1,2", "-fa", "off", "-ctv", "q4_0"], "refuses these settings"),
        (["--reference-flags=--temp 0"], "--temp"),
        (["--candidate", "GPU9"], "expected one of"),
        (["--tokens", "1,96"], "no token 96"),
        ([], "expected --tokens"),
    ],
)
def test_bad_input_is_named(llama, flags, words):
    done = tool("find", llama, *flags, *([] if "--candidate" in flags else ["--candidate", "CPU"]))
    assert (done.returncode, words in done.stderr) == (2, True), done.stderr
    assert "cannot load" in tool("find", __file__, "--candidate", "CPU").stderr
