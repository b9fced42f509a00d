"""An ONNX file as the other side, and regions of it as models of their own."""

import copy
import math
import os
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from onnx import TensorProto, helper, numpy_helper
from torch import Tensor

from ... import _onnx_runtimes
from ..._core import BadInput
from ..._failures import Ending, attempt
from ..._function_runtime import Runtime, on_program, results_of, runtime_named
from ..._onnx_runtimes import RUNTIMES, on_ort
from ..._request import Outline, OutlineNode
from ..._worker import WORKER, rehearsed
from .._memory import Packed
from .._observe import Call, Failed
from .._reproducer import Reproducer
from .._settings import code_for
from ._capture import Exported, inputs_of, numbers_of
from ._side import BFLOAT16, FLOAT16, FULL, QUANTIZED, Precision, renamed

SMALL_MODEL = 1_000_000  # weights
SUMMARY = "Exits with 1 if piece.onnx, a part of the export, does not give what PyTorch gave: the last of inputs.pt."
BODY = """
NAMES = {names!r}
parser.add_argument("--runner", help="if the runtime was one of your own: cmd:PROGRAM or serve:PROGRAM")


def passes(flags):
    *values, expected = load()
    arrays = [[v.numpy() for v in value] if isinstance(value, list) else value.numpy() for value in values]
    feeds = dict(zip(NAMES, arrays))
    results = {runtime}(str(Path(__file__).with_name("piece.onnx")), feeds)
    (result,) = results.values() if isinstance(results, dict) else results
    return agree([expected], [torch.tensor(result)])
"""


def _nested(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    yield graph
    for node in graph.node:
        for body in _bodies_of(node):
            yield from _nested(body)


def _bodies_of(node: onnx.NodeProto) -> list[onnx.GraphProto]:
    return [body for each in node.attribute for body in ([each.g] if each.HasField("g") else each.graphs)]


def _read_by(node: onnx.NodeProto) -> list[str]:
    """Its bodies' own values among them."""
    inner = [graph for body in _bodies_of(node) for graph in _nested(body)]
    names = [*node.input, *(name for graph in inner for each in graph.node for name in each.input)]
    return list(dict.fromkeys(filter(None, [*names, *(each.name for graph in inner for each in graph.output)])))


def _precision_of(model: onnx.ModelProto) -> Precision:
    nodes = [node for graph in _nested(model.graph) for node in graph.node]
    if any(word in node.op_type for node in nodes for word in ("uantize", "QLinear", "Integer", "NBits", "QGemm")):
        return QUANTIZED
    types = {weight.data_type for graph in _nested(model.graph) for weight in graph.initializer}
    types |= {each.i for node in nodes if node.op_type == "Cast" for each in node.attribute if each.name == "to"}
    types |= {each.type.tensor_type.elem_type for each in model.graph.input}
    return BFLOAT16 if TensorProto.BFLOAT16 in types else FLOAT16 if TensorProto.FLOAT16 in types else FULL


def _to_numpy(value: Any, dtype: Any = None) -> Any:
    if isinstance(value, list):
        return [_to_numpy(each) for each in value]
    array = np.asarray(value.detach().cpu().contiguous() if isinstance(value, Tensor) else value)
    return array.astype(dtype) if dtype is not None and array.dtype.kind == np.dtype(dtype).kind else array


def _to_torch(value: Any) -> Any:
    return [_to_torch(each) for each in value] if isinstance(value, list) else torch.from_numpy(np.array(value))


def _info_for(name: str, value: Any) -> onnx.ValueInfoProto:
    if isinstance(value, list):
        kind = helper.np_dtype_to_tensor_dtype(value[0].dtype) if value else TensorProto.FLOAT
        return helper.make_tensor_sequence_value_info(name, kind, None)
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(value.dtype), value.shape)


def _matched(wanted: list[tuple[str, int | None]], offered: list[tuple[str, Any]]) -> list[int | None]:
    """For each name and rank, its place among the named tensors: by name, and for the rest by order and rank."""
    names = [name for name, _ in offered]
    places = [names.index(name) if names.count(name) == 1 else None for name, _ in wanted]
    left = [i for i in range(len(offered)) if i not in places]
    is_by_order = len(left) == places.count(None)
    for i, (_, rank) in enumerate(wanted):
        fitting = [j for j in left if is_by_order or rank in (None, offered[j][1].dim())]
        if places[i] is None and fitting:
            places[i], left = fitting[0], left[left.index(fitting[0]) + 1 :]
    return places


def _names_and_ranks(infos: Any) -> list[tuple[str, int | None]]:
    return [
        (each.name, len(kind.shape.dim) if (kind := each.type.tensor_type).HasField("shape") else None)
        for each in infos
    ]


def _code_for_runtime(runtime: str | Runtime) -> tuple[str, list[Any]]:
    """An expression, and the functions that it needs. A command may hold secrets, so the script asks for it."""
    if isinstance(runtime, str) and runtime in RUNTIMES:
        function = RUNTIMES[runtime].run
        used = [vars(_onnx_runtimes).get(name) for name in function.__code__.co_names]
        helpers = [each for each in used if getattr(each, "__module__", "") == _onnx_runtimes.__name__]
        return function.__name__, [*helpers, function]
    if not isinstance(runtime, str) and (code := code_for(runtime)):
        return code, []
    return "(lambda *run: on_program(flags.runner, *run) if flags.runner else on_ort(*run))", [on_ort, on_program]


class OnnxFile:
    def __init__(self, file: str | os.PathLike[str], model: Any, runtime: str | Runtime, timeout: float) -> None:
        self.path, self.model, self.runtime, self.timeout = os.path.abspath(file), model, runtime, timeout
        if isinstance(runtime, str):
            runtime_named(runtime)
        if not (loaded := attempt(lambda: onnx.load(self.path, "protobuf"))).passed or not loaded.result.graph.output:
            raise BadInput(
                f"cannot read {os.fspath(file)!r}: {loaded.message or 'it has no outputs'}; expected an ONNX model"
            )
        self.proto = loaded.result
        self.weights = {weight.name: weight for weight in self.proto.graph.initializer}
        self.inputs = [each for each in self.proto.graph.input if each.name not in self.weights]
        self.precision = _precision_of(self.proto)
        self.output_places: list[int | None] = []  # for each of the file's outputs, among the model's results
        WORKER.warm_up()

    def on(self, runtime: str) -> "OnnxFile":
        other = copy.copy(self)
        other.runtime = runtime
        return other

    @property
    def is_small(self) -> bool:
        """Enough for ONNX's own evaluator, which is slow."""
        return sum(math.prod(weight.dims) for weight in self.weights.values()) <= SMALL_MODEL

    @property
    def is_from_dynamo(self) -> bool:
        return any(each.key.startswith("pkg.torch") for node in self.proto.graph.node for each in node.metadata_props)

    def run_file(self, path: str, feeds: dict[str, Any], wanted: list[str]) -> Ending:
        if isinstance(self.runtime, str):
            return WORKER.run(partial(results_of, runtime_named(self.runtime), path, feeds, wanted), self.timeout)
        return rehearsed(partial(results_of, self.runtime, path, feeds, wanted), self.timeout)

    def feeds(self, call: Call) -> tuple[dict[str, int], dict[str, Any]]:
        """For each input, its place among the call's tensors; or else its number, which one exporter makes an input."""
        given, dtypes = inputs_of(self.model, call), self.dtypes()
        offered = [
            *given,
            *((name, torch.tensor(number, dtype=torch.double)) for name, number in numbers_of(self.model, call)),
        ]
        places = _matched(_names_and_ranks(self.inputs), offered)
        if None in places:
            name = self.inputs[places.index(None)].name
            raise BadInput(f"the call has nothing for the file's input {name!r}; expected the arguments of the export")
        found = {each.name: place or 0 for each, place in zip(self.inputs, places, strict=True)}
        numbers = {
            name: offered[place][1].numpy().astype(dtypes[name]) for name, place in found.items() if place >= len(given)
        }
        return {name: place for name, place in found.items() if name not in numbers}, numbers

    def fixed_sizes_against(self, call: Call) -> list[str]:
        """A sentence for each axis whose size in the call is not the one that the file insists on."""
        given, places = inputs_of(self.model, call), self.feeds(call)[0]
        return [
            f"the export has fixed axis {axis} of {each.name!r} at {dim.dim_value}, and this call has {size}; "
            "unless you meant that, export it with dynamic_shapes"
            for each in self.inputs
            if each.name in places
            for axis, (dim, size) in enumerate(
                zip(each.type.tensor_type.shape.dim, given[places[each.name]][1].shape, strict=False)
            )
            if 0 < dim.dim_value != size
        ]

    def dtypes(self) -> dict[str, Any]:
        return {
            each.name: helper.tensor_dtype_to_np_dtype(kind)
            for each in self.inputs
            if (kind := each.type.tensor_type.elem_type)
        }

    def results(self, call: Call, expected: list[tuple[str, Any]]) -> list[Any]:
        given, dtypes = inputs_of(self.model, call), self.dtypes()
        places, numbers = self.feeds(call)
        feeds = numbers | {name: _to_numpy(given[place][1], dtypes.get(name)) for name, place in places.items()}
        feeds = {each.name: feeds[each.name] for each in self.inputs}
        self.output_places = _matched(_names_and_ranks(self.proto.graph.output), expected)
        if not (ending := self.run_file(self.path, feeds, [each.name for each in self.proto.graph.output])).passed:
            raise Failed(ending)
        by_place = dict(zip(self.output_places, ending.result, strict=True))
        return [_to_torch(by_place[i]) if i in by_place else None for i in range(len(expected))]

    def graph(self, first: Exported, call: Call) -> "OnnxGraph":
        return OnnxGraph(self, first, call)


class OnnxGraph:
    def __init__(self, file: OnnxFile, first: Exported, call: Call) -> None:
        self.file, self.dtypes, graph = file, file.dtypes(), file.proto.graph
        made = [name for node in graph.node for name in node.output if name]
        places, fixed = file.feeds(call)
        self.weights = file.weights | {name: numpy_helper.from_array(value, name) for name, value in fixed.items()}
        self.names = [*places, *self.weights, *made]
        numbers = {name: number for number, name in enumerate(self.names)}
        nodes = [
            OutlineNode(name, "", "input" if i < len(places) else "constant", [], [i])
            for i, name in enumerate(self.names[: -len(made) or None])
        ]
        self.first_op = len(nodes)
        self.constant_nodes = {node.output[0]: node for node in graph.node if node.op_type == "Constant"}
        for node in graph.node:
            reads, makes = (
                [numbers[name] for name in names if name in numbers] for names in (_read_by(node), node.output)
            )
            nodes.append(
                OutlineNode(
                    node.name or node.output[0],
                    node.op_type,
                    "constant" if node.op_type == "Constant" else "op",
                    reads,
                    makes,
                )
            )
        own = first.graph.described()
        given = [own.value_names[node.makes[0]] for node in own.nodes if node.kind == "input"]
        ends = {i: given[place] for i, place in enumerate(places.values())}
        outputs = {
            first.outputs[place]: numbers[each.name]
            for each, place in zip(graph.output, file.output_places, strict=True)
            if place is not None
        }
        ends |= {number: own.value_names[partner] for partner, number in outputs.items() if number not in ends}
        self.outline = Outline(
            nodes, renamed(self.names, ends), [outputs[partner] for partner in own.outputs if partner in outputs]
        )

    def places(self) -> dict[str, tuple[list[str], str]]:
        return {}

    def _region(
        self, ops: list[int], inputs: list[int], wanted: list[str], values: list[Any]
    ) -> tuple[bytes, dict[str, Any]]:
        proto = self.file.proto
        feeds = {
            self.names[n]: _to_numpy(value, self.dtypes.get(self.names[n]))
            for n, value in zip(inputs, values, strict=True)
        }
        nodes = [proto.graph.node[number - self.first_op] for number in sorted(ops)]
        read = dict.fromkeys([*(name for node in nodes for name in _read_by(node)), *wanted])
        graph = helper.make_graph(
            [*(self.constant_nodes[name] for name in read if name in self.constant_nodes), *nodes],
            "region",
            [_info_for(name, value) for name, value in feeds.items()],
            [onnx.ValueInfoProto(name=name) for name in wanted],
            [self.weights[name] for name in read if name in self.weights],
        )
        for node in (node for body in _nested(graph) for node in body.node):  # they hold paths and stack traces
            node.ClearField("metadata_props")
            node.ClearField("doc_string")
        model = helper.make_model(
            graph, ir_version=max(4, proto.ir_version), opset_imports=proto.opset_import, functions=proto.functions
        )
        return model.SerializeToString(), feeds

    def run(self, ops: list[int], inputs: list[int], outputs: list[int], values: list[Any], off: list[str]) -> Ending:
        wanted = list(dict.fromkeys(self.names[number] for number in outputs))
        model, feeds = self._region(ops, inputs, wanted, values)
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, "region.onnx")).write_bytes(model)
            ending = self.file.run_file(str(path), feeds, wanted)
        if not ending.passed:
            return Ending(ending.status, ending.message.replace(str(path), "region.onnx"), ending.log)
        results = dict(zip(wanted, ending.result, strict=True))
        self.dtypes |= {name: value.dtype for name, value in results.items() if isinstance(value, np.ndarray)}
        return Ending("pass", result=[_to_torch(results[self.names[number]]) for number in outputs])

    def reproducer(
        self, ops: list[int], inputs: list[int], output: int, values: list[Any], expected: Any
    ) -> Reproducer:
        model, feeds = self._region(ops, inputs, [self.names[output]], values)
        code, helpers = _code_for_runtime(self.file.runtime)
        body = BODY.format(names=list(feeds), runtime=code)
        return Reproducer(
            SUMMARY,
            body,
            Packed.of([*map(_to_torch, feeds.values()), expected]),
            [],
            [],
            {},
            helpers,
            {"piece.onnx": model},
        )
