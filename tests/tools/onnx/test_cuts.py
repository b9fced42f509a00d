"""Every op of an awkward model is cut out and run alone. Only the planted overflow may fail."""

import numpy as np
import onnx
import pytest
from models import FLOAT, find, model, node, normal, overflow_nodes, value
from onnx import TensorProto, helper, numpy_helper


def with_overflow(nodes, weights=None, shape=(2, 4), **fields):
    """`nodes` make "r" from "x"."""
    outputs = [value("r", None), value("y", list(shape))]
    return model([*nodes, *overflow_nodes("x", "y")], [value("x", list(shape))], outputs, weights, **fields)


def branches():
    def body(op):
        return helper.make_graph([node(op, "a,w", op)], op, [], [value(op, None)])

    choose = node("If", "positive", "chosen", then_branch=body("Add"), else_branch=body("Sub"))
    loop_inputs = [value("i", [], TensorProto.INT64), value("go", [], TensorProto.BOOL), value("sum", [2, 4])]
    loop_nodes = [node("Identity", "go", "again"), choose, node("Add", "sum,chosen", "next")]
    loop = helper.make_graph(
        loop_nodes, "loop", loop_inputs, [value("again", [], TensorProto.BOOL), value("next", [2, 4])]
    )
    nodes = [
        node("Tanh", "x", "a"),
        node("ReduceMax", "a", "top", keepdims=0),
        node("Greater", "top,zero", "positive"),
        node("Loop", "count,,x", "r", body=loop),
    ]
    return with_overflow(nodes, {"w": normal(4), "zero": np.float32(0), "count": np.int64(3)})


def omitted_and_unused():
    nodes = [
        node("Clip", "x,,high", "a"),
        node("Split", "a", "left,unused", axis=1),
        node("Dropout", "left", "r,"),
        node("Neg", "x", "dead"),
    ]
    return with_overflow(nodes, {"high": np.float32(0.5)})


def local_function():
    opsets = [helper.make_opsetid("", 23), helper.make_opsetid("mine", 1)]
    function = helper.make_function("mine", "Twice", ["p"], ["q"], [node("Add", "p,p", "q")], opsets[:1], overload="v2")
    call = helper.make_node("Twice", ["x"], ["a"], domain="mine", overload="v2")
    source = with_overflow([call, node("Gelu", "a", "r")], opset=23, ir=11, functions=[function])
    source.opset_import.append(opsets[1])
    return source


def symbolic():
    nodes = [node("Shape", "x", "s"), node("Flatten", "x", "a", axis=0), node("Reshape", "a,s", "r")]
    return with_overflow(nodes, shape=("batch", "length"))


def sequences_and_strings():
    nodes = [
        node("SplitToSequence", "x", "parts"),
        node("SequenceAt", "parts,one", "part"),
        node("ArgMax", "part", "best", axis=1),
        node("Cast", "best", "text", to=TensorProto.STRING),
        node("Cast", "text", "r", to=FLOAT),
    ]
    return with_overflow(nodes, {"one": np.int64(1)})


def constants_of_every_kind():
    nodes = [
        node("Identity", "w", "alias"),
        node("Transpose", "alias", "turned"),
        node("MatMul", "x,turned", "a"),
        node("DequantizeLinear", "packed,step", "unpacked"),
        node("Add", "a,unpacked", "r"),
    ]
    source = with_overflow(nodes, {"w": normal(4, 4), "step": np.float32(0.5)}, opset=21, ir=10)
    source.graph.initializer.append(helper.make_tensor("packed", TensorProto.INT4, [4], [1, -2, 3, 0]))
    source.graph.output.extend([value("w", [4, 4]), value("x", [2, 4])])
    return source


def old_and_unsorted():
    source = with_overflow(
        [node("Transpose", "w", "turned"), node("MatMul", "x,turned", "r")], {"w": normal(4, 4)}, opset=9, ir=3
    )
    source.graph.input.append(value("w", [4, 4]))
    source.graph.node.reverse()
    return source


@pytest.mark.parametrize("search", [["--search", "sequential", "--find-all"], []])
@pytest.mark.parametrize(
    "make",
    [
        branches,
        omitted_and_unused,
        local_function,
        symbolic,
        sequences_and_strings,
        constants_of_every_kind,
        old_and_unsorted,
    ],
)
def test_cuts_are_faithful(tmp_path, make, search):
    assert find(tmp_path, make(), "ort", *search).status == 0
    run = find(tmp_path, make(), "ort-fp16", *search, "--fixed", tmp_path / "fixed.onnx")
    # Alone, the Sqrt fails too: its input does not fit.
    assert run.culprits == ([["square"], ["root"]] if search else [["square"]]), run.out + run.err
    assert (run.status, (tmp_path / "fixed.onnx").exists()) == (1, True), run.err
    assert "invalid" not in {step["status"] for step in run.report["steps"]}


def save_external(folder):
    source = with_overflow([node("MatMul", "x,w", "r")], {"w": normal(4, 400)})
    onnx.save(source, folder / "external.onnx", save_as_external_data=True, location="weights.bin", size_threshold=100)
    return folder / "external.onnx"


def test_external_data(tmp_path):
    path = save_external(tmp_path)
    (tmp_path / "out").mkdir()
    assert find(tmp_path, path, "ort-fp16", "--fixed", tmp_path / "out/fixed.onnx").culprits == [["square"]]
    assert onnx.load(tmp_path / "out/fixed.onnx").graph.initializer[0].dims == [4, 400]
    assert find(tmp_path, path, "opencv", "--end", "r").status in (0, 3)


def test_external_data_in_a_hub_cache(tmp_path):
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshot"
    blobs.mkdir()
    snapshot.mkdir()
    (snapshot / "model.onnx").symlink_to(save_external(blobs).rename(blobs / "1a"))
    (snapshot / "weights.bin").symlink_to((blobs / "weights.bin").rename(blobs / "2b"))
    assert find(tmp_path, snapshot / "model.onnx", "ort").status == 0


def test_bad_external_data_is_refused(tmp_path):
    inner = tmp_path / "inner"
    inner.mkdir()
    path = save_external(inner)
    data = (inner / "weights.bin").rename(tmp_path / "weights.bin")
    find(tmp_path, path, "ort").assert_refused("'weights.bin'", "'w'", "missing")
    (inner / "weights.bin").write_bytes(b"short")
    find(tmp_path, path, "ort").assert_refused("cut short")
    (inner / "weights.bin").unlink()
    (inner / "weights.bin").symlink_to(data)
    find(tmp_path, path, "ort").assert_refused("outside the model's folder")
    for location in ("../weights.bin", str(data)):
        source = onnx.load(path, load_external_data=False)
        source.graph.initializer[0].external_data[0].value = location
        find(inner, source, "ort").assert_refused("outside the model's folder")


def test_a_model_over_two_gigabytes(tmp_path):
    rows = 150_000_000
    nodes = [node("Gather", "table,picks", "rows"), node("Add", "x,rows", "r")]
    source = with_overflow(nodes, {"picks": np.array([0, rows - 1])})
    table = source.graph.initializer.add()
    table.CopyFrom(numpy_helper.from_array(np.zeros((1, 4), np.float32), "table"))
    onnx.external_data_helper.set_external_data(table, "table.bin", 0, rows * 16)
    table.ClearField("raw_data")
    table.dims[0] = rows
    with open(tmp_path / "table.bin", "wb") as sparse:
        sparse.truncate(rows * 16)
    assert find(tmp_path, source, "ort").status == 0
