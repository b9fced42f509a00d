"""What `clean` rests on: inputs that could show a fault, rounding inside bodies, and a reference of its own."""

import json

import numpy as np
import onnx
import onnx.parser
import pytest
from models import find, model, node, normal, tool, value
from onnx import TensorProto, numpy_helper
from test_verdicts import layers, runner


def parsed(text, **weights):
    made = onnx.parser.parse_model('<ir_version: 9, opset_import: ["": 17, "local": 1]> ' + text)
    made.graph.initializer.extend(numpy_helper.from_array(np.asarray(v), k) for k, v in weights.items())
    return made


def between(folder, text, right, wrong, *flags, **weights):
    onnx.save(parsed(text.replace("HERE", wrong), **weights), folder / "second.onnx")
    return find(folder, parsed(text.replace("HERE", right), **weights), "ort-plain", folder / "second.onnx", *flags)


IF = "If(FLAG) <then_branch = t () => (float[4] p) { p = THEN }, else_branch = e () => (float[4] q) { q = ELSE }>"


def branch(flag, then, otherwise):
    return IF.replace("FLAG", flag).replace("THEN", then).replace("ELSE", otherwise)


@pytest.mark.parametrize(
    ("text", "right", "wrong"),
    [
        ("g (float[n,6] x, float[n,6] mask) => (float[n,6] y) { y = HERE }", "Mul(x, mask)", "Identity(x)"),
        ("g (float[n,6] x) => (float[n,6] y) { m = ReduceMax<axes=[HERE]>(x) y = Sub(x, m) }", "1", "0, 1"),
        ("g (float[1,seq] x, float[1,past] old) => (float[1,?] y) { y = Concat<axis=1>(HERE) }", "old, x", "x, old"),
        (
            "g (float[4] x, bool c) => (float[4] y) {{ y = {} }}".format(branch("c", "HERE", "Neg(x)")),
            "Sin(x)",
            "Cos(x)",
        ),
        (
            "g (float[4] x, bool c) => (float[4] y) {{ y = {} }}".format(branch("c", "Neg(x)", "HERE")),
            "Sin(x)",
            "Cos(x)",
        ),
        (
            "g (float[4] x, int64 rate) => (float[4] y) {{ k = Constant<value = int64 {{16000}}>() c = Equal(rate, k)"
            " y = {} }}".format(branch("c", "HERE", "Neg(x)")),
            "Sin(x)",
            "Cos(x)",
        ),
        ("g (float[16] x) => (float[1] y) { r = Acosh(x) s = ReduceSum(r) y = HERE(s) }", "Sin", "Cos"),
    ],
)
def test_made_up_inputs_reach_the_fault(tmp_path, text, right, wrong):
    assert between(tmp_path, text, right, right).status == 0
    assert between(tmp_path, text, right, wrong).status == 1


def test_what_made_up_inputs_cannot_have_is_said(tmp_path):
    text = "g (float[n,4] x) => (float[4] y) { s = Constant<value_ints=[4]>() y = Reshape(x, s) }"
    run = find(tmp_path, parsed(text), "ort")
    assert run.status == 0 and "a batch of 2" in run.report["warnings"][0]


def test_nothing_to_compare_is_unexplained(tmp_path):
    np.savez(tmp_path / "x.npz", x=-np.ones(4, "f"))
    run = find(tmp_path, parsed("g (float[4] x) => (float[4] y) { y = Log(x) }"), "ort", "--inputs", tmp_path / "x.npz")
    assert (run.status, run.report["reason"]) == (3, "nothing_compared")
    assert "'y'" in run.out and "next: search again with other inputs" in run.out


SQUARE = "s = Mul(a, a) b = Sqrt(s)"


@pytest.mark.parametrize(
    "text",
    [
        "g (float[4] x) => (float[4] y) { n = Constant<value = int64 {2}>() y = Loop(n, , x) <body = l (int64 i,"
        f" bool go, float[4] a) => (bool on, float[4] b) {{ on = Identity(go) {SQUARE} }}> }}",
        "g (float[4] x) => (float[4] y) { y = Scan<num_scan_inputs=1, body = l (float a) => (float b)"
        f" {{ {SQUARE} }}>(x) }}",
        'g (float[4] x) => (float[4] y) { y = local.Outer<slope=0.5>(x) } <domain: "local", opset_import: ["": 17,'
        ' "local": 1]> Outer<slope>(u) => (w) { v = LeakyRelu<alpha: float = @slope>(u) w = local.Inner(v) }'
        f' <domain: "local", opset_import: ["": 17]> Inner(a) => (b) {{ {SQUARE} }}',
    ],
)
def test_float16_overflows_inside_bodies_and_functions(tmp_path, text):
    for size, status in (3, 0), (300, 1):
        np.savez(tmp_path / "x.npz", x=np.full(4, size, "f"))
        assert find(tmp_path, parsed(text), "ort-fp16", "--inputs", tmp_path / "x.npz").status == status


def test_a_cast_that_both_sides_drop_is_found_and_its_reproducer_fails(tmp_path):
    text = "g (float[64] x) => (float[64] y) { h = Tanh(x) i = Cast<to=6>(h) b = Cast<to=9>(i) y = Where(b, h, x) }"
    run = find(tmp_path, parsed(text), "ort", "--repro", tmp_path / "bug")
    assert run.culprits == [["i", "b"]]
    assert tool("run", tmp_path / "bug/1").returncode == 1


@pytest.mark.parametrize("narrow", ["QuantizeLinear", "Cast"])
def test_a_fault_behind_a_narrow_value_is_held_to_its_own_precision(tmp_path, narrow):
    there = {"Cast": node("Cast", "x", "q", to=10), "QuantizeLinear": node("QuantizeLinear", "x,step", "q")}
    back = {"Cast": node("Cast", "q", "d", to=1), "QuantizeLinear": node("DequantizeLinear", "q,step", "d")}
    nodes = [there[narrow], back[narrow], node("Sin", "d", "s", fault="wrong"), node("Neg", "s", "y")]
    source = model(nodes, [value("x", [8, 16])], [value("y", [8, 16])], {"step": np.float32(0.02)})
    run = find(tmp_path, source, runner(tmp_path), "--repro", tmp_path / "bug")
    assert (run.culprits, run.report["whole"]["status"]) == ([["s"]], "mismatch")
    assert "it fails in a fresh process" in run.out


def test_a_float_layer_of_a_quantized_model_is_held_to_its_own_precision(tmp_path):
    w = normal(32, 32)
    text = "g (float[8,32] x) => (float[8,32] y) { WEIGHT h = MatMul(x, w) y = LeakyRelu<alpha=ALPHA>(h) }"
    packed = {"q": np.round(w / 0.04).astype(np.int8), "s": np.float32(0.04)}
    for alpha, culprits in ("0.1", []), ("0.13", [["y"]]):
        second = text.replace("WEIGHT", "w = DequantizeLinear(q, s)").replace("ALPHA", alpha)
        onnx.save(parsed(second, **packed), tmp_path / "second.onnx")
        first = parsed(text.replace("WEIGHT", "").replace("ALPHA", "0.1"), w=w)
        run = find(tmp_path, first, "ort-plain", tmp_path / "second.onnx")
        assert (run.status, run.culprits) == (len(culprits), culprits)


def test_a_wrong_weight_is_blamed_on_its_reader_alone(tmp_path):
    def text(q, k, weight):
        body = f"{q} = MatMul(x, w) {k} = MatMul(x, {weight}) {q}2 = Sin({q}) {k}2 = Sin({k}) y = Sub({q}2, {k}2)"
        return parsed(f"g (float[4,8] x) => (float[4,8] y) {{ {body} }}", w=normal(8, 8), v=normal(8, 8, seed=1))

    onnx.save(text("t", "u", "w"), tmp_path / "second.onnx")
    assert find(tmp_path, text("q", "k", "v"), "ort-plain", tmp_path / "second.onnx").culprits == [["k"]]


def test_a_stale_size_that_a_fusion_trusts_is_found(tmp_path):
    nodes = [node("Tanh", "x", "a"), node("Sin", "a", "b"), node("MatMul", "b,w", "c"), node("Add", "c,bias", "d")]
    weights = {"w": normal(6, 6), "bias": normal(6)}
    source = model([*nodes, node("Tanh", "d", "y")], [value("x", ["n", 4, 6])], [value("y", None)], weights)
    source.graph.value_info.extend(value(name, [1, 4, 6]) for name in "abcd")
    run = find(tmp_path, source, "ort", "--repro", tmp_path / "bug")
    assert (run.culprits, run.report["cure"]) == ([["b", "c", "d"]], ["MatMulAddFusion"])
    assert tool("run", tmp_path / "bug/1").returncode == 1


def test_a_stored_failure_is_run_again(tmp_path):
    candidate = runner(tmp_path)
    script = tmp_path / "runner.py"
    script.write_text(script.read_text().replace("1.03", f"float(open({str(tmp_path / 'factor')!r}).read())"))
    for factor, status in ("1.03", 1), ("1.03", 1), ("1", 0):
        (tmp_path / "factor").write_text(factor)
        run = find(tmp_path, layers("wrong"), candidate, "--work-dir", tmp_path / "work")
        assert run.status == status
    assert "no longer fails" in run.err


@pytest.mark.parametrize("kind", [TensorProto.INT2, TensorProto.UINT2])
def test_two_bit_values_cross_a_cut(tmp_path, kind):
    nodes = [node("QuantizeLinear", "x,step", "q", output_dtype=kind), node("DequantizeLinear", "q,step", "y")]
    source = model(nodes, [value("x", [7])], [value("y", [7])], {"step": np.float32(0.1234567)}, opset=25, ir=13)
    run = find(tmp_path, source, "ort-fp16", "--rule", "exact", "--search", "sequential")
    name = TensorProto.DataType.Name(kind).lower()
    assert run.culprits == [["y"]] and f"of {name}[7]" in json.dumps(run.report["culprits"][0]["inputs"])


@pytest.mark.parametrize("last", ["g", "renamed"])
def test_a_bias_that_is_lost_in_the_rounding_blames_nothing(tmp_path, last):
    w, head = normal(32, 32), "g (float[8,32] x) => (float[8,32] y) "
    bias = {"b": normal(32, seed=1) / 100}
    second = head + f"{{ w = DequantizeLinear(q, s) p = MatMul(x, w) {last} = Add(p, b) y = Neg({last}) }}"
    onnx.save(
        parsed(second, q=np.round(w / 0.04).astype(np.int8), s=np.float32(0.04), **bias), tmp_path / "second.onnx"
    )
    first = parsed(head + "{ g = Gemm(x, w, b) y = Neg(g) }", w=w, **bias)
    assert find(tmp_path, first, "ort-plain", tmp_path / "second.onnx").status == 0
