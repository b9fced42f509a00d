"""A model against what a converter made of it, and searches on many samples."""

import json
import logging
import os
import re
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from models import TOOL, find, model, node, normal, pad_pool_model, run_plain, tool, value
from onnx import numpy_helper
from onnxruntime import quantization
from onnxruntime.transformers.float16 import convert_float_to_float16

logging.disable(logging.WARNING)
SHAPE = [1, 8, 8, 8]


def convnet(blocks=5, seed=0):
    nodes, weights = [], {}
    for i in range(blocks):
        weights |= {f"w{i}": normal(8, 8, 3, 3, seed=seed + i) / 7, f"b{i}": normal(8, seed=seed + 99 + i) / 4}
        nodes += [
            node("Conv", f"v{i},w{i},b{i}", f"c{i}", name=f"conv{i}", pads=[1] * 4),
            node("Relu", f"c{i}", f"v{i + 1}", name=f"relu{i}"),
        ]
    return model(nodes, [value("v0", SHAPE)], [value(f"v{blocks}", SHAPE)], weights)


def feeds(count=4, first=0):
    return [{"v0": normal(*SHAPE, seed=50 + i)} for i in range(first, first + count)]


def save_samples(folder, samples):
    folder.mkdir()
    for i, sample in enumerate(samples):
        np.savez(folder / f"{i}.npz", **sample)
    return folder


class Calibration(quantization.CalibrationDataReader):
    def __init__(self):
        self.left = iter(feeds(8))

    def get_next(self):
        return next(self.left, None)


def quantized(folder, style):
    onnx.save(convnet(), folder / "float.onnx")
    unsigned = {"activation_type": quantization.QuantType.QUInt8, "weight_type": quantization.QuantType.QUInt8}
    quantization.quantize_static(folder / "float.onnx", folder / "int8.onnx", Calibration(), style, **unsigned)
    return onnx.load(folder / "int8.onnx")


def scale(source, name, factor):
    tensor = next(t for t in source.graph.initializer if t.name == name)
    array = numpy_helper.to_array(tensor)
    tensor.CopyFrom(numpy_helper.from_array(array * array.dtype.type(factor), name))
    return source


def renamed(source, names):
    for each in source.graph.node:
        each.input[:] = [names.get(name, name) for name in each.input]
        each.output[:] = [names.get(name, name) for name in each.output]
    return source


def between(folder, first, second, *flags):
    (folder / "second.onnx").write_bytes(second.SerializeToString())
    if "--inputs" not in flags:
        np.savez(folder / "in.npz", **feeds(1)[0])
        flags += ("--inputs", folder / "in.npz")
    return find(folder, first, "ort-plain", folder / "second.onnx", *flags)


def counterparts(run):
    return [[n["op"] for n in culprit["counterpart"]] for culprit in run.report["culprits"]]


def nmse(first, second, sample):
    expected, actual = run_plain(first, sample)[0], run_plain(second, sample)[0]
    return np.square(expected - actual).sum() / np.square(expected).sum()


@pytest.mark.parametrize("style", [quantization.QuantFormat.QDQ, quantization.QuantFormat.QOperator])
def test_a_wrong_scale_stands_out_from_rounding_and_is_repaired(tmp_path, style):
    second = quantized(tmp_path, style)
    assert between(tmp_path, convnet(), second).status == 0
    flags = ["--fixed", tmp_path / "fixed.onnx", "--repro", tmp_path / "bug"]
    run = between(tmp_path, convnet(), scale(second, "w2_scale", 3), *flags)
    assert run.culprits in ([["c2"]], [["c2", "v3"]])  # the quantizer has folded the Relu in
    assert {"Conv", "QLinearConv"} & set(counterparts(run)[0])
    assert '= ["conv2"' in run.out
    assert 0 < max(source["added"] for source in run.report["drift"]) < 0.1
    assert nmse(tmp_path / "model.onnx", tmp_path / "fixed.onnx", feeds(1)[0]) < 0.01
    onnx.checker.check_model(tmp_path / "fixed.onnx")
    assert tool("run", tmp_path / "bug/1").returncode == 1
    assert tool("run", tmp_path / "bug/1", "--reference", "ort").returncode == 1
    assert tool("run", tmp_path / "bug/1/original").returncode == 0


@pytest.mark.parametrize("keeps_ends", [True, False])
def test_a_float16_model_is_matched_through_its_casts(tmp_path, keeps_ends):
    second = convert_float_to_float16(convnet(), keep_io_types=keeps_ends)
    assert between(tmp_path, convnet(), second).status == 0
    flags = ["--fixed", tmp_path / "fixed.onnx", "--repro", tmp_path / "bug"]
    run = between(tmp_path, convnet(), scale(second, "b3", -4), *flags)
    assert run.culprits == [["c3"]]
    assert "mismatch" in tool("run", tmp_path / "bug/1").stdout
    assert between(tmp_path, convnet(), onnx.load(tmp_path / "fixed.onnx")).status == 0


def test_names_that_lie_and_scales_that_move_blame_no_sound_layer(tmp_path):
    second = convnet(8)
    for first in (0, 5):
        scale(scale(scale(second, f"w{first}", 1.5), f"b{first}", 1.5), f"w{first + 1}", 1 / 1.5)
    swapped = {"c1": "c4", "c4": "c1", "v3": "c3", "c3": "v3", "v5": "c7", "c7": "v5"}
    run = between(tmp_path, convnet(8), renamed(scale(second, "w3", -1), swapped))
    assert run.culprits == [["c3"]]


@pytest.mark.parametrize("names", [{}, {f"{stem}{i}": f"{stem}{stem}{i}" for stem in "cv" for i in range(1, 5)}])
def test_a_model_that_does_not_load_is_blamed_where_it_is_broken(tmp_path, names):
    second = renamed(convnet(), names)
    second.graph.node[5].op_type = "Rectify"
    run = between(tmp_path, convnet(), second, "--fixed", tmp_path / "fixed.onnx")
    assert (run.culprits, counterparts(run), run.report["culprits"][0]["failure"]) == ([["v3"]], [["Rectify"]], "error")
    assert nmse(tmp_path / "model.onnx", tmp_path / "fixed.onnx", feeds(1)[0]) == 0


def test_an_output_that_was_folded_away_is_blamed_whole(tmp_path):
    folded = model([], [], [value("v1", SHAPE)], {"v1": np.zeros(SHAPE, np.float32)})
    run = between(tmp_path, convnet(1), folded, "--fixed", tmp_path / "fixed.onnx")
    assert (run.culprits, run.report["fixed"]["written"]) == ([["c0", "v1"]], False)


def test_a_narrow_value_that_feeds_no_output_loosens_nothing(tmp_path):
    second = scale(convnet(), "w2", 1.01)
    second.graph.node.append(node("Cast", "v5", "half", to=onnx.TensorProto.FLOAT16))
    second.graph.output.append(value("half", SHAPE, onnx.TensorProto.FLOAT16))
    assert between(tmp_path, convnet(), second).culprits == [["c2"]]


@pytest.mark.parametrize("last", [node("Cast", "c0", "v1", to=6), node("Flatten", "c0", "v1"), None])
def test_a_repair_does_not_keep_what_the_fault_declared(tmp_path, last):
    second = convnet(1)
    del second.graph.node[1], second.graph.output[0]
    second.graph.node.extend([last] if last else [])
    second.graph.output.append(onnx.ValueInfoProto(name="v1") if last else value("v0", SHAPE))
    flags = ["--fixed", tmp_path / "fixed.onnx", "--rule", "fp64", "--repro", tmp_path / "bug"]
    assert between(tmp_path, convnet(1), onnx.shape_inference.infer_shapes(second), *flags).status == 1
    onnx.checker.check_model(tmp_path / "fixed.onnx", full_check=True)
    assert nmse(tmp_path / "model.onnx", tmp_path / "fixed.onnx", feeds(1)[0]) == 0
    assert not last or tool("run", tmp_path / "bug/1").returncode == 1


def test_strangers_are_refused(tmp_path):
    names = {f"{stem}{i}": f"{stem}{stem}{i}" for stem in "cv" for i in range(1, 5)}
    between(tmp_path, convnet(), renamed(convnet(seed=7), names)).assert_refused("nothing to do with each other")
    between(tmp_path, convnet(), pad_pool_model()).assert_refused("'x'", "shape")


@pytest.mark.parametrize("layout", ["flags", "files", "test data"])
def test_a_fault_that_shows_on_one_sample_is_found_on_that_sample(tmp_path, layout):
    source = pad_pool_model()
    source.graph.initializer[0].CopyFrom(numpy_helper.from_array(np.ones((2, 2, 1, 1), np.float32), "w"))
    samples = [{"x": sign * abs(normal(1, 2, 6, 6))} for sign in np.float32([1, -1, 1])]
    flags = ["--inputs", save_samples(tmp_path / "samples", samples)]
    assert find(tmp_path, source, "ort", "--inputs", tmp_path / "samples/0.npz").status == 0
    if layout == "flags":
        flags = [word for i in range(3) for word in ("--inputs", tmp_path / f"samples/{i}.npz")]
    for i, sample in enumerate(samples if layout == "test data" else []):
        (tmp_path / f"samples/{i}.npz").unlink()
        (tmp_path / f"samples/test_data_set_{i}").mkdir()
        onnx.save_tensor(numpy_helper.from_array(sample["x"]), tmp_path / f"samples/test_data_set_{i}/input_0.pb")
    run = find(tmp_path, source, "ort", *flags, "--repro", tmp_path / "bug")
    assert (run.culprits, run.report["cure"]) == ([["b", "c"]], ["Pad_Fusion"])
    assert re.search(r"1(\.npz)?$", run.report["culprits"][0]["evidence"]["difference"]["path"])
    assert re.search(r"1(\.npz)?$", json.loads((tmp_path / "bug/1/bundle.json").read_text())["settings"]["sample"])
    assert tool("run", tmp_path / "bug/1").returncode == 1


def test_a_bad_sample_is_named(tmp_path):
    folder = save_samples(tmp_path / "samples", [*feeds(1), {"v0": normal(3)}])
    find(tmp_path, convnet(), "ort", "--inputs", folder).assert_refused("1.npz", "shape")


def test_the_manual_leads_to_a_repaired_model(tmp_path):
    onnx.save(scale(quantized(tmp_path, quantization.QuantFormat.QDQ), "w1_scale", 3), tmp_path / "int8.onnx")
    save_samples(tmp_path / "samples", feeds(4))
    save_samples(tmp_path / "more-samples", feeds(4, 4))
    page = (Path(__file__).parents[3] / "docs/two-models.md").read_text()
    settings = {**os.environ, "PATH": f"{Path(TOOL).parent}:{os.environ['PATH']}"}
    lines = re.findall(r"```sh\n(.*)\n```", page)
    assert [subprocess.run(line, shell=True, cwd=tmp_path, env=settings).returncode for line in lines] == [1, 1, 1, 0]
    assert max(nmse(tmp_path / "float.onnx", tmp_path / "repaired.onnx", sample) for sample in feeds(4)) <= 0.002
    assert "what it became" in (tmp_path / "report.html").read_text()
