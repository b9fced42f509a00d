"""Inputs as people save them, inputs that the tool makes, and bad input."""

import numpy as np
import onnx
import pytest
from models import find, model, node, normal, softmax_model, tool, value
from onnx import TensorProto, numpy_helper


def check_sum(folder, expected, *flags, name="x"):
    """The float16 backend is clean only if the input is `expected`: any other overflows it."""
    nodes = [node("Sub", f"{name},expected", "gap"), node("Mul", "gap,scale", "a"), node("Mul", "a,a", "y")]
    weights = {"expected": np.asarray(expected, np.float32), "scale": np.float32(1000)}
    shape = list(np.shape(expected))
    return find(folder, model(nodes, [value(name, shape)], [value("y", shape)], weights), "ort-fp16", *flags)


GRID = np.arange(6, dtype=np.float32).reshape(2, 3)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("array", [GRID, np.asfortranarray(GRID), GRID.astype(">f4"), np.float32(3), GRID[:0]])
def test_npy_forms(tmp_path, array, version):
    with open(tmp_path / "x.npy", "wb") as file:
        np.lib.format.write_array(file, np.asanyarray(array), version)
    assert check_sum(tmp_path, array, "--inputs", tmp_path).status == (0 if array.size else 3)
    assert check_sum(tmp_path, array + 1, "--inputs", tmp_path).status == (1 if array.size else 3)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz(tmp_path, save):
    save(tmp_path / "in.npz", x=GRID.astype(np.float64), other=np.zeros(1), labels=np.array(["a"]))
    run = check_sum(tmp_path, GRID, "--inputs", tmp_path / "in.npz")
    assert (run.status, run.err) == (0, "note: input 'x' is float64, and was converted to float32\n")
    save(tmp_path / "in.npz", GRID)
    assert check_sum(tmp_path, GRID, "--inputs", tmp_path / "in.npz").status == 0
    (tmp_path / "in.npz").write_bytes((tmp_path / "in.npz").read_bytes()[:-30])
    check_sum(tmp_path, GRID, "--inputs", tmp_path / "in.npz").assert_refused("in.npz")


def test_onnx_tensors_and_awkward_names(tmp_path):
    for tensor in (
        numpy_helper.from_array(GRID),
        onnx.helper.make_tensor("x", TensorProto.FLOAT, [2, 3], GRID.ravel()),
    ):
        (tmp_path / "input_0.pb").write_bytes(tensor.SerializeToString())
        assert check_sum(tmp_path, GRID, "--inputs", tmp_path).status == 0
    (tmp_path / "input_0.pb").unlink()
    np.save(tmp_path / "scope_x_0.npy", GRID)
    assert check_sum(tmp_path, GRID, "--inputs", tmp_path, name="scope/x:0").status == 0


def test_bad_inputs_are_refused(tmp_path):
    check_sum(tmp_path, GRID, "--inputs", tmp_path).assert_refused("input 'x' is missing", "'x.npy'")
    np.save(tmp_path / "x.npy", GRID.T)
    check_sum(tmp_path, GRID, "--inputs", tmp_path).assert_refused("'x'", "[3, 2]", "expected [2, 3]")
    np.save(tmp_path / "x.npy", GRID + 1j)
    check_sum(tmp_path, GRID, "--inputs", tmp_path).assert_refused("'x'", "complex64", "expected float32")
    check_sum(tmp_path, GRID, "--inputs", tmp_path / "absent").assert_refused("absent")


def token_model():
    nodes = [
        node("Gather", "words,input_ids", "a"),
        node("Cast", "attention_mask", "mask", to=TensorProto.FLOAT),
        node("Div", "a,mask", "y"),
    ]
    inputs = [value(name, ["batch", "sequence"], TensorProto.INT64) for name in ("input_ids", "attention_mask")]
    return model(nodes, inputs, [value("y", ["batch", "sequence"])], {"words": normal(7)})


def test_made_inputs_are_valid_and_announced(tmp_path):
    run = find(tmp_path, token_model(), "ort")
    assert (run.status, run.err) == (
        0,
        "note: made inputs with seed 0: input_ids int64[1, 32], attention_mask int64[1, 32]\n"
        "note: made inputs with seed 1: input_ids int64[2, 24], attention_mask int64[2, 24]\n",
    )
    assert "attention_mask int64[2, 128]" in find(tmp_path, token_model(), "ort", "--shape", "input_ids=2x128").err
    assert "input_ids int64[3, 32]" in find(tmp_path, token_model(), "ort", "--shape", "batch=3").err
    reports = [find(tmp_path, softmax_model(), "opencv", "--seed", seed).report for seed in (1, 1, 2)]
    assert reports[0] == reports[1] != reports[2]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--start", "nowhere"], ["'nowhere'"]),
        (["--start", "y", "--end", "a"], ["'y'", "after"]),
        (["--shape", "z=1"], ["'z'"]),
        (["--shape", "x=1xx"], ["malformed"]),
        (["--shape", "x=2x3x4"], ["expected [1, 3, 4]"]),
        (["--rtol", "-1"], ["rtol"]),
        (["--search", "magic"], ["magic"]),
        (["--reference", "magic"], ["'magic'"]),
        (["--fixed", "out.onnx"], ["ort-fp16"]),
    ],
)
def test_bad_flags_are_refused(tmp_path, flags, words):
    find(tmp_path, softmax_model(), "ort", *flags).assert_refused(*words)


def test_bad_models_are_refused(tmp_path):
    def broken(*nodes):
        return find(tmp_path, model(list(nodes), [value("x", [2])], [value("y", [2])], {"three": normal(3)}), "ort")

    broken(node("Add", "x,y", "a"), node("Neg", "a", "y")).assert_refused("cycle")
    broken(node("Add", "x,ghost", "y")).assert_refused("'y' reads 'ghost'")
    broken(node("Neg", "x", "y"), node("Abs", "x", "y")).assert_refused("'y' again")
    broken(node("Add", "x,three", "y")).assert_refused("the reference fails on the whole graph")
    whole = softmax_model().SerializeToString()
    for content in (b"", b"not a model\n", whole[:40], whole[:-6]):
        (tmp_path / "bad.onnx").write_bytes(content)
        find(tmp_path, tmp_path / "bad.onnx", "ort").assert_refused("bad.onnx", "expected a whole ONNX model")
    find(tmp_path, tmp_path / "absent.onnx", "ort").assert_refused("absent.onnx")


def test_usage(tmp_path):
    assert "--atol is ignored" in find(tmp_path, softmax_model(), "ort", "--rule", "exact", "--atol", 1).err
    assert tool().returncode == 2
    assert "--candidate" in tool("find", "--help").stdout
    onnx.save(softmax_model(), tmp_path / "model.onnx")
    assert (
        tool("find", tmp_path / "model.onnx", "--candidate", "ort", "--json", tmp_path / "model.onnx").returncode == 2
    )
    assert onnx.load(tmp_path / "model.onnx") == softmax_model()


def test_an_array_that_an_initializer_overrides_is_noted(tmp_path):
    source = model([node("Add", "x,c", "y")], [value("x", [2]), value("c", [2])], [value("y", [2])], {"c": normal(2)})
    np.savez(tmp_path / "in.npz", x=normal(2), c=normal(2))
    assert "'c' is not used" in find(tmp_path, source, "ort", "--inputs", tmp_path / "in.npz").err
