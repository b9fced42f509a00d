"""Values that are no tensors of numbers, packed types, and files that claim more than they hold."""

import io
import zipfile

import numpy as np
import onnx
import pytest
from models import FLOAT, find, model, node, normal, softmax_model, value
from onnx import TensorProto, helper, numpy_helper

STRING = TensorProto.STRING


def worst_expected(folder, source, *flags):
    """Rounding to float16 fails the exact rule, which shows what the reference made of the inputs."""
    run = find(folder, source, "ort-fp16", "--rule", "exact", *flags)
    return run.report["whole"]["difference"]["worst"]["expected"]


def summed(nodes, declared, weights=None):
    nodes = [*nodes, node("ReduceSum", "a", "sum", keepdims=0), node("Mul", "sum,third", "y")]
    return model(nodes, [declared], [value("y", [])], {"third": np.float32(1 / 3), **(weights or {})}, opset=21, ir=10)


@pytest.mark.parametrize("dtype", ["<U4", ">U4", "S12"])
@pytest.mark.parametrize("name", ["x.npy", "x.NPY", "x.npz"])
def test_strings(tmp_path, dtype, name):
    words = np.array([["猫", "", "é"], ["🙂", "猫", "猫"]])
    array = np.asfortranarray(np.char.encode(words) if dtype[0] == "S" else words).astype(dtype)
    with open(tmp_path / name, "wb") as file:
        np.savez(file, x=array) if name == "x.npz" else np.save(file, array)
    codes = node("LabelEncoder", "x", "c", domain="ai.onnx.ml", keys_strings=["猫", "🙂"], values_floats=[1.0, 10.0])
    source = summed([codes, node("Mul", "c,w", "a")], value("x", [2, 3], STRING), {"w": np.float32([1, 2, 4])})
    source.opset_import.append(helper.make_opsetid("ai.onnx.ml", 2))
    assert worst_expected(tmp_path, source, "--inputs", tmp_path / name) == pytest.approx(17 / 3)


@pytest.mark.parametrize("sequence,optional", [(True, False), (False, True), (True, True)])
def test_sequences_and_optionals(tmp_path, sequence, optional):
    kind, held = helper.make_tensor_type_proto(FLOAT, [2]), np.float32([1, 4])
    if sequence:
        kind, held = helper.make_sequence_type_proto(kind), [held, held]
    kind = helper.make_optional_type_proto(kind) if optional else kind
    nodes = [node("OptionalGetElement" if optional else "Identity", "x", "b")]
    nodes.append(node("ConcatFromSequence", "b", "a", axis=0) if sequence else node("Abs", "b", "a"))
    saved = (numpy_helper.from_optional if optional else numpy_helper.from_list)(held, "x")
    (tmp_path / "input_0.pb").write_bytes(saved.SerializeToString())
    found = worst_expected(tmp_path, summed(nodes, helper.make_value_info("x", kind)), "--inputs", tmp_path)
    assert found == pytest.approx(10 / 3 if sequence else 5 / 3)


def test_int4_in_int32_data(tmp_path):
    onnx.save_tensor(helper.make_tensor("x", TensorProto.INT4, [3], [7, -2, 3]), tmp_path / "input_0.pb")
    source = summed([node("DequantizeLinear", "x,one", "a")], value("x", [3], TensorProto.INT4), {"one": np.float32(1)})
    assert worst_expected(tmp_path, source, "--inputs", tmp_path) == pytest.approx(8 / 3)


def test_optionals_and_sequences_of_strings_cross_a_cut(tmp_path):
    nodes = [
        node("Cast", "x", "text", to=STRING),
        node("SequenceConstruct", "text,text", "list"),
        node("SequenceAt", "list,one", "item"),
        node("Cast", "item", "number", to=FLOAT),
        node("Optional", "number", "maybe"),
        node("OptionalGetElement", "maybe", "y"),
        helper.make_node("Optional", [], ["none"], type=helper.make_tensor_type_proto(FLOAT, [2])),
        node("OptionalHasElement", "none", "has"),
    ]
    outputs = [value("y", None), value("has", [], TensorProto.BOOL)]
    source = model(nodes, [value("x", [2, 3])], outputs, {"one": np.int64(1)}, opset=15, ir=8)
    run = find(tmp_path, source, "ort-fp16", "--rule", "exact", "--search", "sequential", "--find-all")
    assert "invalid" not in [step["status"] for step in run.report["steps"]]
    assert len(run.report["steps"]) > 4


def test_external_data_without_a_length(tmp_path):
    weights = {"v": normal(300), "w": normal(300, seed=1)}
    source = summed([node("Add", "x,v", "b"), node("Mul", "b,w", "a")], value("x", [300]), weights)
    whole = worst_expected(tmp_path, source)
    onnx.save(source, tmp_path / "m.onnx", save_as_external_data=True, location="weights.bin")
    for tensor in source.graph.initializer:
        del tensor.external_data[2:]
    assert worst_expected(tmp_path, source) == whole


def test_claims_beyond_a_file_are_refused_by_name(tmp_path):
    source = summed([node("Add", "x,w", "a")], value("x", [1]), {"w": normal(1)})
    source.graph.initializer[1].dims[:] = [1 << 40]
    find(tmp_path, source, "ort").assert_refused("'w'", "4 bytes")
    array = io.BytesIO()
    np.save(array, normal(1, 3, 4))
    with zipfile.ZipFile(tmp_path / "in.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("x.npy", array.getvalue() + bytes(1 << 24))
    find(tmp_path, softmax_model(), "ort", "--inputs", tmp_path / "in.npz").assert_refused("x.npy", "past its array")


@pytest.mark.parametrize("flag", ["--html", "--dot", "--repro"])
def test_a_path_that_cannot_be_written(tmp_path, flag):
    find(tmp_path, softmax_model(), "opencv", flag, tmp_path / ("r" * 300)).assert_refused("cannot write")


def test_a_refused_guess_names_the_flag(tmp_path):
    source = summed([node("Reshape", "x,to", "a")], value("x", ["n"]), {"to": np.array([7])})
    find(tmp_path, source, "ort").assert_refused("--shape x=32")
    assert find(tmp_path, source, "ort", "--shape", "x=7").status == 0
