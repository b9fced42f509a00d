"""Large models: weights that stay in their file, and graphs that are traced in windows."""

import json

import numpy as np
import onnx
import pytest
from models import find, model, node, normal, run_plain, tool, value
from test_processes import command

RUNNER = """
import json, os, sys
import numpy as np, onnx, onnxruntime
log, style, source, inputs, outputs = sys.argv[1:]
print(json.dumps([os.path.getsize(source), os.path.dirname(source)]), file=open(log, "a"))
graph = onnx.load(source, load_external_data=style == "path")
for each in graph.graph.node:
    each.op_type = "Cos" if each.name.startswith("wrong") else each.op_type
session = onnxruntime.InferenceSession(graph.SerializeToString())
feeds = {given.name: np.load(f"{inputs}/{i}.npy") for i, given in enumerate(session.get_inputs())}
for i, result in enumerate(session.run(None, feeds)):
    np.save(f"{outputs}/{i}.npy", result)
"""


def stack(layers=20, width=512):
    """A megabyte of weights in each layer. The last Sin but one is marked as wrong."""
    nodes, weights = [], {}
    for i in range(layers):
        weights[f"w{i}"] = normal(width, width, seed=i) / np.float32(width**0.5)
        mark = "wrong" if i == layers - 2 else ""
        nodes += [node("MatMul", f"v{i},w{i}", f"p{i}"), node("Sin", f"p{i}", f"v{i + 1}", fault=mark)]
    return model(nodes, [value("v0", [2, width])], [value(f"v{layers}", [2, width])], weights)


@pytest.mark.parametrize("style", ["path", "bytes"])
def test_a_command_shares_the_weights_if_it_can_read_them_from_beside_the_model(tmp_path, style):
    (tmp_path / "runner.py").write_text(RUNNER)
    runner = command(tmp_path / "runner.py", tmp_path / "log", style)
    run = find(tmp_path, stack(), runner, "--repro", tmp_path / "bug")
    assert (run.status, run.culprits, run.report["probes"]) == (1, [["v19"]], 5)
    sizes = [json.loads(line)[0] for line in (tmp_path / "log").read_text().splitlines()]
    assert (max(sizes) < 2**21) == (style == "path")


def test_what_is_written_stands_without_the_model_that_it_came_from(tmp_path):
    feeds = {"v0": normal(2, 64)}
    np.savez(tmp_path / "in.npz", **feeds)
    source = stack(2, 64)
    source.graph.initializer[1].raw_data = (normal(64, 64) * np.float32(1e5)).tobytes()
    source.graph.node[-1].op_type = "Tanh"  # the sine of so large a number would need every op in float32
    flags = ["--inputs", tmp_path / "in.npz", "--repro", tmp_path / "bug", "--fixed", tmp_path / "mixed.onnx"]
    assert find(tmp_path, source, "ort-fp16", *flags).culprits[0] == ["p1"]
    (tmp_path / "model.onnx").unlink()
    assert tool("run", tmp_path / "bug/1").returncode == 1
    assert onnx.load(tmp_path / "bug/1/model.onnx").graph.initializer[0] == source.graph.initializer[1]
    assert np.isfinite(run_plain(tmp_path / "mixed.onnx", feeds)[0]).all()


def test_a_model_behind_a_link_is_mapped(tmp_path):
    (tmp_path / "blobs").mkdir()
    onnx.save(stack(2, 64), tmp_path / "blobs/1234.onnx")
    (tmp_path / "link.onnx").symlink_to("blobs/1234.onnx")
    assert find(tmp_path, tmp_path / "link.onnx", "ort").status == 0


def test_a_graph_of_many_nodes_is_traced_in_windows(tmp_path):
    nodes = [node("Neg", f"v{i}", f"v{i + 1}") for i in range(9000)]
    nodes[8500] = node("Softmax", "v8500", "v8501")
    source = model(nodes, [value("v0", [1, 3, 4])], [value("v9000", [1, 3, 4])])
    (tmp_path / "runner.py").write_text(RUNNER.replace('each.name.startswith("wrong")', 'each.op_type == "Softmax"'))
    run = find(tmp_path, source, command(tmp_path / "runner.py", tmp_path / "log", "path"))
    assert (run.culprits, run.report["probes"]) == ([["v8501"]], 7)


def test_no_output_replaces_the_weights_or_a_folder_of_the_user(tmp_path):
    onnx.save(stack(2), tmp_path / "m.onnx", save_as_external_data=True, location="m.data")
    (tmp_path / "smallest").mkdir()
    (tmp_path / "smallest/notes").write_text("mine")
    for flags in (["--html", tmp_path / "m.data"], ["--work-dir", tmp_path]):
        find(tmp_path, tmp_path / "m.onnx", "ort", *flags).assert_refused("expected another")
    assert (tmp_path / "m.data").stat().st_size >= 2**21
    assert (tmp_path / "smallest/notes").exists()


def test_a_journal_does_not_outlive_the_weights_of_the_second_model(tmp_path):
    onnx.save(stack(3), tmp_path / "a.onnx")
    for wrong in (0, 2):
        second = stack(3)
        second.graph.initializer[wrong].raw_data = normal(512, 512, seed=9).tobytes()
        (tmp_path / "b.data").unlink(missing_ok=True)
        onnx.save(second, tmp_path / "b.onnx", save_as_external_data=True, location="b.data")
        run = find(tmp_path, tmp_path / "a.onnx", "ort-plain", tmp_path / "b.onnx", "--work-dir", tmp_path / "work")
        assert run.culprits == [[f"p{wrong}"]]
        assert "resuming" not in run.err
