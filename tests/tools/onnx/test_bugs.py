"""Real disagreements between real runtimes."""

import numpy as np
import onnx
import pytest
from models import find, model, node, normal, overflow_nodes, pad_pool_model, run_plain, softmax_model, value


@pytest.mark.parametrize("search", ["adaptive", "sequential", "binary", "accumulate", "block"])
def test_each_search_names_a_wrong_node(tmp_path, search):
    run = find(tmp_path, softmax_model(), "opencv", "--search", search)
    assert (run.status, run.report["verdict"], run.culprits) == (1, "found", [["b"]])
    assert run.report["culprits"][0]["nodes"] == [{"name": "b", "op": "Softmax", "outputs": ["b"]}]
    assert run.report["culprits"][0]["cured_by_disabling"] == []


def test_any_backend_can_be_the_reference(tmp_path):
    assert find(tmp_path, softmax_model(), "ort", "--reference", "opencv").culprits == [["b"]]
    assert find(tmp_path, softmax_model(), "ort-plain", "--reference", "ort-fp16").status == 0


def test_a_range_or_a_budget_that_misses_the_fault_is_unexplained(tmp_path):
    for flags in (["--start", "y"], ["--end", "a"], ["--max-probes", 1], ["--search", "skip", "--skip", "b"]):
        run = find(tmp_path, softmax_model(), "opencv", *flags)
        assert (run.status, run.report["verdict"], run.culprits) == (3, "unexplained", [])


def test_a_fusion_is_named_with_the_optimizer_that_cures_it(tmp_path):
    run = find(tmp_path, pad_pool_model(), "ort")
    assert run.culprits == [["b", "c"]]
    cure = run.report["culprits"][0]["cured_by_disabling"]
    assert cure == ["Pad_Fusion"]
    feeds = {"x": normal(1, 2, 6, 6)}
    expected = run_plain(tmp_path / "model.onnx", feeds)
    assert not np.allclose(run_plain(tmp_path / "model.onnx", feeds, []), expected, atol=1e-5)
    assert np.allclose(run_plain(tmp_path / "model.onnx", feeds, cure), expected, atol=1e-5)


def test_opencv_drops_a_division_that_it_fuses_into_a_matrix_product(tmp_path):
    nodes = [node("MatMul", "q,k", "a"), node("Div", "a,scale", "b"), node("Tanh", "b", "y")]
    inputs = [value("q", [1, 2, 4, 3]), value("k", [1, 2, 3, 4])]
    run = find(tmp_path, model(nodes, inputs, [value("y", [1, 2, 4, 4])], {"scale": np.float32(5)}), "opencv")
    assert run.culprits == [["a", "b"]]
    assert run.report["culprits"][0]["cured_by_disabling"] == ["fusion"]


def test_an_overflow_is_fixed_by_a_real_mixed_precision_model(tmp_path):
    nodes = [node("MatMul", "x,w", "a"), *overflow_nodes("a", "b"), node("Tanh", "b", "y")]
    source = model(nodes, [value("x", ["batch", 8])], [value("y", ["batch", 8])], {"w": normal(8, 8)})
    run = find(tmp_path, source, "ort-fp16", "--fixed", tmp_path / "fixed.onnx")
    assert run.culprits == [["square"]]
    onnx.checker.check_model(tmp_path / "fixed.onnx", full_check=True)
    assert {t.data_type for t in onnx.load(tmp_path / "fixed.onnx").graph.initializer} == {onnx.TensorProto.FLOAT16}
    feeds = {"x": normal(5, 8)}
    assert np.allclose(run_plain(tmp_path / "fixed.onnx", feeds), run_plain(tmp_path / "model.onnx", feeds), atol=0.01)


def residual_model(blocks=20, width=64):
    nodes, weights, x = [], {}, "x"
    for i in range(blocks):
        weights[f"w{i}"] = normal(width, width, seed=i) / 40
        nodes += [
            node("MatMul", f"{x},w{i}", f"m{i}"),
            node("Tanh", f"m{i}", f"t{i}"),
            node("Add", f"{x},t{i}", f"x{i}"),
        ]
        x = f"x{i}"
    return model(nodes, [value("x", [16, width])], [value(x, [16, width])], weights)


def test_float16_is_clean_by_default_and_drifts_at_a_tight_tolerance(tmp_path):
    assert find(tmp_path, residual_model(), "ort-fp16").status == 0
    run = find(tmp_path, residual_model(), "ort-fp16", "--rtol", 0, "--atol", 0.007, "--fixed", tmp_path / "fixed.onnx")
    assert (run.status, run.report["verdict"], run.culprits) == (1, "drift", [])
    assert run.report["healed"]["status"] == "pass"
    assert run.report["drift"][0]["op"] == "Add"
    assert sum(len(part["nodes"]) for part in run.report["plan"] if part["backend"] == "candidate") > 30
    assert (tmp_path / "fixed.onnx").exists()


@pytest.mark.parametrize("rule", ["scaled", "allclose", "exact", "ulp", "nmse", "cosine", "fp64"])
def test_each_rule_tells_a_sound_backend_from_a_wrong_one(tmp_path, rule):
    assert find(tmp_path, softmax_model(), "ort", "--rule", rule).status == 0
    assert find(tmp_path, softmax_model(), "opencv", "--rule", rule).culprits == [["b"]]


def test_the_float64_rule_excuses_what_the_reference_gets_wrong_too(tmp_path):
    # Both backends lose most digits here, in different ways: the optimizer folds the Add into the Conv.
    nodes = [node("Conv", "x,w,bias", "a"), node("Add", "a,offset", "y")]
    weights = {"w": normal(1, 4, 1, 1), "bias": np.float32([1e6]), "offset": np.float32([[[-1e6]]])}
    source = model(nodes, [value("x", [1, 4, 8, 8])], [value("y", [1, 1, 8, 8])], weights)
    assert find(tmp_path, source, "ort").status == 1
    assert "cannot run these ops in float64" in find(tmp_path, source, "ort", "--rule", "fp64").err

    nodes = [node("MatMul", "x,w", "a"), node("Mul", "a,a", "y")]
    source = model(nodes, [value("x", [8, 8])], [value("y", [8, 8])], {"w": normal(8, 8)})
    flags = ["--reference", "ort-fp16", "--rule"]
    assert find(tmp_path, source, "ort", *flags, "allclose", "--rtol", 1e-5, "--atol", 1e-5).status != 0
    run = find(tmp_path, source, "ort", *flags, "fp64", "--threshold", 1e-5)
    assert (run.status, "cannot" in run.err) == (0, False)


def test_a_float16_model_agrees_with_itself(tmp_path):
    nodes = [node("Sin", "x", "a"), node("Cast", "a", "y", to=onnx.TensorProto.FLOAT)]
    source = model(nodes, [value("x", [64], onnx.TensorProto.FLOAT16)], [value("y", [64])])
    assert find(tmp_path, source, "ort-plain", "--rule", "exact").status == 0


def test_a_random_op_is_not_blamed(tmp_path):
    nodes = [node("RandomNormalLike", "x", "noise"), node("Add", "x,noise", "a"), *overflow_nodes("a", "y")]
    source = model(nodes, [value("x", [64])], [value("y", [64])])
    assert find(tmp_path, source, "ort-fp16", "--fixed", tmp_path / "fixed.onnx").culprits == [["square"]]


def test_opencv_is_not_blamed_for_giving_quantized_values_as_floats(tmp_path):
    weights = {"step": np.float32(0.1), "zero": np.int8(0)}
    outputs = [value("y", [1, 8], onnx.TensorProto.INT8)]
    run = find(
        tmp_path, model([node("QuantizeLinear", "x,step,zero", "y")], [value("x", [1, 8])], outputs, weights), "opencv"
    )
    assert (run.status, run.culprits) == (3, [])
