"""No false clean, no false blame, the cure, and what to do next."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from models import FLOAT, find, model, node, normal, overflow_nodes, pad_pool_model, tool, value
from onnx import TensorProto, helper

RUNNER = """
import sys
import numpy as np, onnx, onnxruntime
mode, source, inputs, outputs = sys.argv[1:]
if mode == "broken":
    sys.exit("no runtime")
m = onnx.load(source)
symbolic = any(not d.dim_value for i in m.graph.input for d in i.type.tensor_type.shape.dim)

def fault_of(n):
    return n.name.partition(".")[0]

def follow(n, op, *more, **attributes):
    result, n.output[0] = n.output[0], f"planted{len(m.graph.node)}"
    m.graph.node.append(onnx.helper.make_node(op, [n.output[0], *more], [result], **attributes))
    return m.graph.node[-1]

for n in list(m.graph.node):
    if fault_of(n) == "long":
        sys.exit("the cause " + "x" * 9000 + " the end")
    if fault_of(n) == "wrong" or (fault_of(n) == "symbolic" and symbolic):
        m.graph.initializer.append(onnx.numpy_helper.from_array(np.float32(1.03), "factor"))
        follow(n, "Mul", "factor")
    if fault_of(n) == "Less":
        n.op_type = "Less"
    if fault_of(n) == "inverse":
        m.graph.initializer.append(onnx.numpy_helper.from_array(np.float32([1, 1, 1, 1, -1]), "inverse"))
        follow(n, "Mul", "inverse")
    if mode == "bfloat16":
        follow(follow(n, "Cast", to=16), "Cast", to=1)
    for inner in [n, *(i for a in n.attribute for i in a.g.node)]:
        for a in inner.attribute:
            if a.name == "seed":
                a.f += 1
options = onnxruntime.SessionOptions()
options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
session = onnxruntime.InferenceSession(m.SerializeToString(), options)
feeds = {given.name: np.load(f"{inputs}/{i}.npy") for i, given in enumerate(session.get_inputs())}
for i, result in enumerate(session.run(None, feeds)):
    np.save(f"{outputs}/{i}.npy", result)
"""


def runner(folder, mode="plain"):
    (folder / "runner.py").write_text(RUNNER)
    return "cmd:" + shlex.join([sys.executable, str(folder / "runner.py"), mode])


def layers(fault="", shape=(8, 16), more=(), outputs=("y",), weights=None):
    nodes = [node("MatMul", "x,w", "a"), node("Tanh", "a", "b"), node("MatMul", "b,w", "c", fault=fault)]
    nodes += [node("Neg", "c", "y"), *more]
    return model(
        nodes, [value("x", shape)], [value(o, None) for o in outputs], {"w": normal(16, 16) / 4, **(weights or {})}
    )


@pytest.mark.parametrize("quantized", [False, True])
def test_a_narrow_side_branch_does_not_loosen_the_rest(tmp_path, quantized):
    steps = [node("QuantizeLinear", "x,step", "q"), node("DequantizeLinear", "q,step", "side")]
    casts = [node("Cast", "x", "h", to=TensorProto.FLOAT16), node("Cast", "h", "side", to=FLOAT)]
    source = layers("wrong", more=steps if quantized else casts, outputs=["y", "side"], weights={"step": np.float32(1)})
    run = find(tmp_path, source, runner(tmp_path), "--repro", tmp_path / "bug")
    assert (run.status, run.culprits) == (1, [["c"]])
    assert "it fails in a fresh process" in run.out


def test_a_quantized_output_may_tip_by_a_step_but_hides_no_fault(tmp_path):
    more = [node("QuantizeLinear", "y,step,zero", "q"), node("DequantizeLinear", "q,step,zero", "z")]
    source = layers("wrong", more=more, outputs=["z"], weights={"step": np.float32(0.1), "zero": np.int8(0)})
    assert find(tmp_path, source, runner(tmp_path)).culprits == [["c"]]
    source = layers(more=more, outputs=["z"], weights={"step": np.float32(0.1), "zero": np.int8(0)})
    run = find(tmp_path, source, "ort-fp16")
    assert run.status == 0


@pytest.mark.parametrize("case", ["weights", "label", "scores", "per-axis"])
def test_quantization_excuses_only_what_it_touches(tmp_path, case):
    there_and_back = [node("QuantizeLinear", "x,step", "q"), node("DequantizeLinear", "q,step", "d")]
    sizes = np.float32([300, 300, 300, 300, 1])
    weights = {"step": np.float32(0.1), "sizes": sizes, "steps": sizes / 50, "w": abs(normal(5, 5))}
    nodes = {
        "weights": [
            node("QuantizeLinear", "w,step", "q"),
            node("DequantizeLinear", "q,step", "d"),
            node("MatMul", "x,d", "y", fault="wrong"),
        ],
        "label": [*there_and_back, node("Greater", "d,step", "g", fault="Less"), node("Cast", "g", "y", to=2)],
        "scores": [*there_and_back, node("Mul", "d,sizes", "a"), node("Abs", "a", "y", fault="inverse")],
        "per-axis": [
            node("Mul", "x,sizes", "a"),
            node("QuantizeLinear", "a,steps", "q"),
            node("DequantizeLinear", "q,steps", "y", fault="inverse"),
        ],
    }[case]
    source = model(nodes, [value("x", [60, 5])], [value("y", None, 2 if case == "label" else FLOAT)], weights)
    assert find(tmp_path, source, runner(tmp_path), "--max-probes", 1).report["whole"]["status"] == "mismatch"


def test_precision_is_seen_inside_a_function(tmp_path):
    body = [node("Cast", "a", "h", to=TensorProto.FLOAT16), node("Cast", "h", "b", to=FLOAT)]
    opsets = [helper.make_opsetid("", 13), helper.make_opsetid("local", 1)]
    source = model([node("Narrow", "x", "y", domain="local")], [value("x", [4])], [value("y", [4])], ir=8)
    source.functions.append(helper.make_function("local", "Narrow", ["a"], ["b"], body, opsets))
    source.opset_import.append(opsets[1])
    assert find(tmp_path, source, "ort").report["rule"] == "scaled (rtol 0.05)"


@pytest.mark.parametrize("training", [False, True])
def test_a_lone_dropout_is_not_clean_on_a_broken_candidate(tmp_path, training):
    weights = {"ratio": np.float32(0.5), "training": training}
    source = model([node("Dropout", "x,ratio,training", "y")], [value("x", [4])], [value("y", [4])], weights)
    assert find(tmp_path, source, runner(tmp_path, "broken")).status == (3 if training else 2)


@pytest.mark.parametrize("output", ["x", "w"])
def test_clean_needs_a_run(tmp_path, output):
    source = model([], [value("x", [2])], [value(output, [2])], {"w": normal(2)})
    assert find(tmp_path, source, runner(tmp_path, "broken")).status in (2, 3)
    run = find(tmp_path, source, runner(tmp_path))
    assert (run.status, run.report["probes"]) == (0, 2)


def test_clean_shows_its_margin_and_warns_of_constant_outputs(tmp_path):
    run = find(tmp_path, layers(), "ort-fp16")
    assert run.report["rule"] == "scaled (rtol 0.05)"
    assert 0 < run.report["whole"]["difference"]["max_abs_error"] < 0.01
    assert "scaled" in run.out and "cosine 0.9999" in run.out and "warning" not in run.out
    assert "one value" in find(tmp_path, layers(more=[node("Sub", "y,y", "z")], outputs=["z"]), "ort").out


def test_rounding_is_named_and_can_be_declared(tmp_path):
    run = find(tmp_path, layers(), runner(tmp_path, "bfloat16"))
    assert run.culprits == []
    assert "pass --precision bfloat16" in run.out
    assert subprocess.run(run.out.split("next: ")[1], shell=True, capture_output=True).returncode == 0


@pytest.mark.parametrize("nested", [False, True])
def test_random_ops_stay_on_the_reference(tmp_path, nested):
    noise = node("RandomNormalLike", "y", "noise")
    if nested:
        body = helper.make_graph([node("RandomNormalLike", "y", "inner")], "body", [], [value("inner", None)])
        noise = node("If", "yes", "noise", then_branch=body, else_branch=body)
    for fault, culprits in ("", []), ("wrong", [["c"]]):
        source = layers(fault, more=[noise, node("Add", "y,noise", "z")], outputs=["z"], weights={"yes": True})
        run = find(tmp_path, source, runner(tmp_path))
        assert (run.status, run.culprits) == (len(culprits), culprits)
        assert "random numbers" in run.out


def test_the_cure_comes_after_the_nodes_and_within_the_budget(tmp_path):
    whole = find(tmp_path, pad_pool_model(), "ort").report
    assert whole["cure"] == ["Pad_Fusion"]
    run = find(tmp_path, pad_pool_model(), "ort", "--max-probes", whole["probes"] + 1)
    assert (run.status, run.culprits, run.report["pass_runs"]) == (1, [["b", "c"]], 1)


def test_a_missing_kernel_is_unsupported(tmp_path):
    source = model(
        [node("Erf", "x", "y")], [value("x", [2], TensorProto.DOUBLE)], [value("y", [2], TensorProto.DOUBLE)]
    )
    (tmp_path / "echo.py").write_text("import shutil, sys; shutil.copy(sys.argv[2] + '/0.npy', sys.argv[3])")
    run = find(tmp_path, source, "ort", "--reference", f"cmd:{sys.executable} {tmp_path / 'echo.py'}")
    assert (run.status, run.report["whole"]["status"], run.culprits) == (3, "invalid", [])


def test_sizes_stay_symbolic_where_the_failure_needs_them(tmp_path):
    source, candidate = layers("symbolic", ["batch", 16]), runner(tmp_path)
    run = find(tmp_path, source, candidate, "--repro", tmp_path / "bug")
    assert (run.status, run.culprits) == (1, [["c"]])
    assert tool("run", tmp_path / "bug/1", "--candidate", candidate).returncode == 1
    assert find(tmp_path, source, candidate, "--fixed-sizes").status == 0


def test_reports_say_what_was_searched_and_keep_messages_whole(tmp_path):
    run = find(tmp_path, layers("long"), runner(tmp_path), "--repro", tmp_path / "it's", "--html", tmp_path / "r.html")
    message = "the cause " + "x" * 9000 + " the end"
    assert run.report["culprits"][0]["evidence"]["message"].endswith(message)
    text = (tmp_path / "it's/1/report.md").read_text()
    assert message in text and "opset ai.onnx: 13" in text and "runner.py" in text
    page = (tmp_path / "r.html").read_text()
    assert "model.onnx" in page and "ort-plain" in page and "runner.py" in page
    command = run.out.split("next: ")[1].splitlines()[0]
    assert subprocess.run(command, shell=True, capture_output=True).returncode == 1


def test_a_plan_that_the_budget_left_without_float16_is_not_written(tmp_path):
    drift = ["--rule", "allclose", "--rtol", 0, "--atol", 4e-4]
    probes = find(tmp_path, layers(), "ort-fp16", *drift).report["probes"]
    run = find(tmp_path, layers(), "ort-fp16", *drift, "--max-probes", probes - 1, "--fixed", tmp_path / "m.onnx")
    assert run.status == 3 and "was not written" in run.out.splitlines()[-1] and not (tmp_path / "m.onnx").exists()


def test_custom_ops(tmp_path):
    library = os.environ.get("CULPRIT_CUSTOM_OP", Path(__file__).parents[3] / "build/tests/libcustom-op.so")
    nodes = [node("Twice", "x", "a", domain="mine"), *overflow_nodes("a", "y")]
    source = model(nodes, [value("x", [8])], [value("y", [8])])
    source.graph.value_info.append(value("a", [8]))
    source.opset_import.append(helper.make_opsetid("mine", 1))
    find(tmp_path, source, "ort").assert_refused("Twice")
    assert find(tmp_path, source, "ort", "--custom-ops", library).status == 0
    assert find(tmp_path, source, "ort-fp16", "--custom-ops", library).culprits == [["square"]]
