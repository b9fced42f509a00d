"""Faults, float16 and repairs inside If, Loop, Scan and functions."""

import numpy as np
import onnx
import pytest
from models import find, model, node, normal, overflow_nodes, run_plain, tool, value
from onnx import TensorProto, helper
from test_processes import faulty
from test_servers import serving
from test_two_models import between, nmse, scale

SHAPE = [2, 4]
X, FLAG = value("x", SHAPE), value("flag", [], TensorProto.BOOL)


def steps(source, result, fault=""):
    return [
        node("MatMul", f"{source},w", f"{result}1", name=f"{result}.product"),
        node("Sin", f"{result}1", f"{result}2", fault=fault),
        node("Add", f"{result}2,{source}", result),
    ]


def branching(nodes, source, result):
    taken = helper.make_graph(nodes, "taken", [], [value(nodes[-1].output[0], None)])
    other = helper.make_graph(steps(source, "other"), "other", [], [value("other", None)])
    return node("If", "flag", result, name="choice", then_branch=taken, else_branch=other)


def looping(nodes):
    given = [value("turn", [], TensorProto.INT64), value("go", [], TensorProto.BOOL), value("state", SHAPE)]
    results = [value("on", [], TensorProto.BOOL), value("next", SHAPE)]
    body = helper.make_graph([*nodes, node("Identity", "go", "on")], "body", given, results)
    return node("Loop", "turns,flag,a", "b", name="loop", body=body)


def scanning(nodes):
    given = [value("before", SHAPE), value("row", [4])]
    body = helper.make_graph([node("Add", "before,row", "state"), *nodes], "body", given, [value("next", SHAPE)])
    return node("Scan", "a,w", "b", name="scan", body=body, num_scan_inputs=1, scan_input_directions=[1])


def holding(kind, inner):
    """A model in which `inner(source, result)` lies in that kind of holder."""
    middle = {
        "choice": lambda: branching(inner("a", "next"), "a", "b"),
        "loop": lambda: looping(inner("state", "next")),
        "scan": lambda: scanning(inner("state", "next")),
        "loop choice": lambda: looping([branching(inner("state", "deep"), "state", "next")]),
        "call": lambda: node("Block", "a,w", "b", name="call", domain="own"),
    }[kind]()
    weights = {"w": normal(4, 4) / 2, "turns": np.array(3)}
    made = model([*steps("x", "a"), middle, *steps("b", "y")], [X, FLAG], [value("y", SHAPE)], weights, 17, 8)
    if kind == "call":
        block = helper.make_function("own", "Block", ["in", "w"], ["next"], inner("in", "next"), made.opset_import)
        made.functions.append(block)
        made.opset_import.append(helper.make_opsetid("own", 1))
    return made


def sample(folder, flag=True):
    np.savez(folder / "in.npz", x=normal(*SHAPE), flag=np.array(flag))
    return "--inputs", folder / "in.npz"


KINDS = ["choice", "loop", "scan", "loop choice", "call"]


@pytest.mark.parametrize("kind", KINDS)
def test_an_inner_node_is_named_with_its_holders_and_cut_out(tmp_path, kind):
    runner, source = serving(faulty(tmp_path)), holding(kind, lambda a, b: steps(a, b, "wrong"))
    run = find(tmp_path, source, runner, *sample(tmp_path), "--repro", tmp_path / "bug", "--html", tmp_path / "r.html")
    ((named,),) = (found["nodes"] for found in run.report["culprits"])
    assert (named["name"].partition(".")[0], named["op"], named["inside"]) == ("wrong", "Sin", kind.split())
    assert [each.op_type for each in onnx.load(tmp_path / "bug/1/model.onnx").graph.node] == ["Sin"]
    assert [tool("run", tmp_path / "bug/1", "--candidate", each).returncode for each in (runner, "ort")] == [1, 0]


def test_a_fault_that_needs_the_holder_blames_the_holder(tmp_path):
    source = holding("choice", steps)
    source.graph.node[3].name = "error.choice"
    assert find(tmp_path, source, serving(faulty(tmp_path)), *sample(tmp_path)).culprits == [["b"]]


def test_made_up_inputs_reach_both_branches(tmp_path):
    for flag_value in ("then_branch", "else_branch"):
        source = holding("choice", steps)
        next(each for each in source.graph.node[3].attribute if each.name == flag_value).g.node[1].name = "wrong.it"
        assert len(find(tmp_path, source, serving(faulty(tmp_path))).culprits) == 1


@pytest.mark.parametrize("kind", KINDS)
def test_an_overflow_inside_is_named_and_only_it_stays_wide(tmp_path, kind):
    source = holding(kind, lambda a, b: [*steps(a, "mid"), *overflow_nodes("mid", b)])
    run = find(tmp_path, source, "ort-fp16", *sample(tmp_path), "--fixed", tmp_path / "mixed.onnx")
    assert (run.culprits, run.report["fixed"]["written"]) == ([["square"]], True), run.out
    onnx.checker.check_model(tmp_path / "mixed.onnx")
    feeds = dict(np.load(tmp_path / "in.npz"))
    assert 0 < nmse(tmp_path / "model.onnx", tmp_path / "mixed.onnx", feeds) < 1e-3
    other = feeds | {"flag": np.array(False)}
    assert run_plain(tmp_path / "mixed.onnx", other)[0].shape == tuple(SHAPE)


@pytest.mark.parametrize("kind", KINDS)
def test_a_tools_fault_inside_is_named_and_repaired(tmp_path, kind):
    def converted(source, result):
        nodes = steps(source, result)
        nodes[1].op_type = "Cos"
        return nodes

    flags = [*sample(tmp_path), "--fixed", tmp_path / "fixed.onnx"]
    run = between(tmp_path, holding(kind, steps), holding(kind, converted), *flags)
    ((named,),) = (found["nodes"] for found in run.report["culprits"])
    assert (named["op"], named["inside"], len(run.report["fixed"]["restored"])) == ("Sin", kind.split(), 1), run.out
    assert nmse(tmp_path / "model.onnx", tmp_path / "fixed.onnx", dict(np.load(tmp_path / "in.npz"))) < 1e-10


def test_a_weight_that_a_body_reads_from_outside_is_repaired(tmp_path):
    first = holding("choice", lambda a, b: [*steps(a, "mid"), node("Mul", "mid,gain", b)])
    first.graph.initializer.append(onnx.numpy_helper.from_array(normal(4), "gain"))
    second = scale(onnx.ModelProto.FromString(first.SerializeToString()), "gain", 2)
    run = between(tmp_path, first, second, *sample(tmp_path), "--fixed", tmp_path / "fixed.onnx")
    assert run.culprits == [["next"]], run.out
    assert nmse(tmp_path / "model.onnx", tmp_path / "fixed.onnx", dict(np.load(tmp_path / "in.npz"))) < 1e-10
