"""The parts of the Python package that need no PyTorch."""

import array
import re
import subprocess
import sys
import time
import tracemalloc
import weakref
from collections import deque
from dataclasses import dataclass
from pathlib import Path

import culprit
import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest

sys.path.append(str(Path(__file__).parents[1] / "tools/onnx"))
from models import model, node, normal, pad_pool_model, value  # noqa: E402

SOURCES = {"x": [], "twice": ["x"], "<root>": ["twice"], "less": ["<root>"]}


def evaluate(name, x):
    x *= 2  # in place, which must harm nothing
    return np.sqrt(x) if name == "<root>" else x - 1


def search(candidate):
    return culprit.find(SOURCES.keys, SOURCES.get, [np.array([1.0, 4.0])], culprit.per_node(evaluate), candidate)


def test_importing_needs_only_numpy():
    code = "import culprit, sys; assert not {'torch', 'onnx', 'onnxruntime'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@dataclass(slots=True)
class Slotted:
    held: object


@pytest.mark.parametrize("hold", [Slotted, memoryview, lambda x: deque([x]), lambda x: {"x": x}.values()])
def test_compare_looks_into_what_holds_a_tensor(hold):
    ones, spoiled = np.ones(5000), np.ones(5000)
    spoiled[2500] = 2
    assert culprit.compare(hold(ones), hold(ones.copy()))
    assert culprit.compare(hold(ones), hold(spoiled)).mismatches == 1


def test_what_cannot_be_checked_as_asked_is_refused():
    with pytest.raises(culprit.BadInput, match="expected a list"):
        culprit.compare(iter([1]), iter([2]))
    with pytest.raises(culprit.BadInput, match="takes no threshold"):
        culprit.compare(1, 1, threshold=1e-9)


class Offering:
    __slots__ = ("__array_interface__", "__weakref__")

    def __init__(self, numbers):
        self.__array_interface__ = numbers.__array_interface__
        weakref.finalize(self, len, numbers)


@pytest.mark.parametrize(
    "make",
    [
        Offering,
        lambda x: array.array("d", x),
        lambda x: x.astype(ml_dtypes.bfloat16),
        lambda x: x.astype(ml_dtypes.float8_e4m3fnuz),
        lambda x: np.ma.array(np.ones(len(x)), mask=x),
    ],
)
def test_compare_reads_any_array(make):
    assert culprit.compare(make(np.ones(4)), make(np.ones(4)))
    assert not culprit.compare(make(np.zeros(4)), make(np.ones(4)))


def test_compare_refuses_what_it_cannot_see_into():
    with pytest.raises(culprit.BadInput, match="cannot see what a TensorProto holds"):
        culprit.compare(*(onnx.numpy_helper.from_array(each) for each in (np.zeros(2), np.ones(2))))


def test_a_runtime_runs_in_this_process_on_inputs_of_any_name():
    runs = []

    def runtime(path, feeds):
        runs.append(path)
        return onnxruntime.InferenceSession(path).run(None, feeds)

    source = model([node("Neg", "file", "y")], [value("file", [4])], [value("y", [4])])
    assert culprit.onnx.find(source, {"file": normal(4)}, runtime) and len(runs) == 2
    with pytest.raises(culprit.BadInput, match="samples is empty"):
        culprit.onnx.find(source, [])


KILLED = """
import subprocess, sys, time
from culprit._worker import WORKER
WORKER.run(lambda: subprocess.run(["sh", "-c", "echo $$ > pid; exec sleep 100"]), 100)
"""


def test_nothing_outlives_a_caller_that_is_killed(tmp_path):
    def wait_until(holds):
        deadline = time.monotonic() + 60
        while not holds():
            assert time.monotonic() < deadline
            time.sleep(0.05)

    file = tmp_path / "pid"
    with subprocess.Popen([sys.executable, "-c", KILLED], cwd=tmp_path) as caller:
        wait_until(lambda: file.exists() and file.read_text())
        caller.kill()
    command = Path("/proc", file.read_text().strip(), "cwd")
    wait_until(lambda: not command.exists())


def test_compare_reads_any_layout_in_place():
    expected = normal(1000, 1000)
    actual = np.asfortranarray(expected)
    actual.flags.writeable = False
    tracemalloc.start()
    assert culprit.compare(expected[::-1], actual[::-1], rule="exact")
    assert tracemalloc.get_traced_memory()[1] < 100_000
    tracemalloc.stop()
    assert culprit.compare({"a": [1.0, "text"]}, {"a": [np.float32(1), "text"]})
    assert culprit.compare(np.arange(3), np.arange(3).astype(">i4"))
    assert not culprit.compare([1, "text"], [1, "other"])
    assert culprit.compare(np.zeros(3), np.array([0, 2.0, 0]), atol=1).mismatches == 1
    with pytest.raises(AssertionError, match=r"worst at \[1\]: expected 0, got 2"):
        culprit.assert_close(np.zeros(3), np.array([0, 2.0, 0]))
    with pytest.raises(ValueError, match="no such rule"):
        culprit.compare(1, 1, rule="near")


def test_find_names_a_wrong_node_and_draws_itself():
    assert search(culprit.per_node(evaluate))
    report = search(culprit.per_node(lambda name, x: x if name == "<root>" else evaluate(name, x)))
    assert (report.verdict, report.probes, report.culprits[0].nodes) == ("found", 5, [culprit.Node("<root>", "")])
    assert "<iframe" in report._repr_html_() and "<root>" not in report._repr_html_()


def wrong_root(name, x):
    return x if name == "<root>" else evaluate(name, x)


@pytest.mark.parametrize("policy", ["sequential", "binary", "block"])
def test_a_policy_is_chosen_by_name(policy):
    arguments = SOURCES, SOURCES.get, [np.array([1.0, 4.0])], culprit.per_node(evaluate), culprit.per_node(wrong_root)
    report = culprit.find(*arguments, search=policy, max_seconds=600)
    assert (report.details[0]["search"], report.culprits[0].nodes[0].name) == (policy, "<root>")
    with pytest.raises(culprit.BadInput, match="no search 'best'"):
        culprit.find(*arguments, search="best")
    with pytest.raises(TypeError, match="no option 'serch'"):
        culprit.find(*arguments, serch=policy)


def test_a_work_folder_answers_the_second_search(tmp_path):
    runs = []

    def counted(region, values):
        runs.append(region.ops)
        return culprit.per_node(wrong_root)(region, values)

    arguments = SOURCES, SOURCES.get, [np.array([1.0, 4.0])], culprit.per_node(evaluate), counted
    first = culprit.find(*arguments, work_dir=tmp_path, version="1")
    second = culprit.find(*arguments, work_dir=tmp_path, version="1")
    assert (second.culprits, len(runs)) == (first.culprits, first.probes + 1)
    with pytest.raises(culprit.BadInput, match="expected a version"):
        culprit.find(*arguments, work_dir=tmp_path)


def test_find_between_names_what_a_rewrite_broke():
    steps = {"twice": lambda x: 2 * x, "<root>": np.sqrt, "less": lambda x: x - 1}
    made = {"x": [], "sum": ["x", "x"], "power": ["sum"], "rest": ["power"]}
    rewritten = {"sum": np.add, "power": lambda x: x**0.6, "rest": steps["less"]}
    backends = [culprit.per_node(lambda name, *xs, own=own: own[name](*xs)) for own in (steps, rewritten)]
    graphs = culprit.Graph(SOURCES, SOURCES.get), culprit.Graph(made, made.get)
    report = culprit.find_between(*graphs, [np.arange(1.0, 33.0)], *backends)
    assert report.verdict == "found" and "<root>" in [each.name for each in report.culprits[0].nodes]
    rewritten["power"] = np.sqrt
    assert culprit.find_between(*graphs, [np.arange(1.0, 33.0)], *backends)


def test_an_op_that_a_sound_piece_needs_too_is_no_culprit():
    first = {"x": [], "half": ["x"], "plus": ["x", "half"], "times": ["plus", "half"]}
    second = {"x": [], "sum": ["x"], "product": ["sum", "x"]}
    steps = {"half": lambda x: x / 2, "plus": np.add, "times": np.multiply}
    steps |= {"sum": lambda x: 1.5 * x, "product": lambda a, x: a * x / 3}
    backend = culprit.per_node(lambda name, *xs: steps[name](*xs))
    graphs = culprit.Graph(first, first.get), culprit.Graph(second, second.get)
    (found,) = culprit.find_between(*graphs, [np.arange(1.0, 33.0)], backend, backend).culprits
    assert ([each.name for each in found.nodes], [each.name for each in found.became]) == (["times"], ["product"])


def test_an_exception_keeps_its_text_and_an_interrupt_goes_through():
    def raising(failure):
        def run(name, x):
            if name == "less":
                raise failure
            return evaluate(name, x)

        return culprit.per_node(run)

    assert search(raising(KeyError("no kernel é"))).culprits[0].message == "KeyError: 'no kernel é'"
    assert search(raising(culprit.Unsupported("not yet"))).verdict == "unexplained"
    with pytest.raises(KeyboardInterrupt):
        search(raising(KeyboardInterrupt()))
    with pytest.raises(culprit.Error, match="ZeroDivisionError: mine"):
        culprit.find(SOURCES, SOURCES.get, [np.ones(2)], raising(ZeroDivisionError("mine")), raising(KeyError()))


def test_the_tool_runs_the_installed_onnxruntime(tmp_path):
    report = culprit.onnx.find(pad_pool_model(), {"x": normal(1, 2, 6, 6)}, repro=tmp_path / "bug")
    assert ([n.op for n in report.culprits[0].nodes], report.cure) == (["Pad", "MaxPool"], ["Pad_Fusion"])
    assert onnxruntime.__version__ in (tmp_path / "bug/1/report.md").read_text()
    assert subprocess.run([Path(sys.executable).with_name("culprit-onnx"), "run", tmp_path / "bug/1"]).returncode == 1
    with pytest.raises(culprit.BadInput, match="absent.onnx"):
        culprit.onnx.find("absent.onnx")


@pytest.mark.parametrize("failure", ["mismatch", "error", "crash"])
def test_a_function_is_a_runtime(failure):
    def runtime(path, feeds):
        source = onnx.load(path)
        for each in source.graph.node:
            if each.op_type == "Sin":
                each.op_type = "Cos"
                assert failure != "error", "no sines here"
                if failure == "crash":
                    __import__("ctypes").string_at(0)
        return onnxruntime.InferenceSession(source.SerializeToString()).run(None, feeds)

    source = model([node("Neg", "x", "a"), node("Sin", "a", "y")], [value("x", [4])], [value("y", [4])])
    (found,) = culprit.onnx.find(source, candidate=runtime).culprits
    assert ([n.op for n in found.nodes], found.failure) == (["Sin"], failure)
    assert {"mismatch": "", "error": "no sines here", "crash": "SIGSEGV"}[failure] in found.message


def test_the_examples_of_the_readme_run(tmp_path):
    onnx.save(pad_pool_model(), tmp_path / "model.onnx")
    blocks = re.findall(r"```python\n(.*?)```", (Path(__file__).parents[2] / "README.md").read_text(), re.S)
    assert blocks
    (tmp_path / "readme.py").write_text("\n".join(blocks))
    subprocess.run([sys.executable, "readme.py"], cwd=tmp_path, check=True)
