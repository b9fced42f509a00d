"""Runtimes for an ONNX file, by name. It stands alone, since culprit-onnx and reproducers hold copies of it.

usage: runner.py NAME[:DEVICE] PRECISION [--describe | --packages]
Without a flag it serves: each line of its input has a model, two folders, and the optimizations to turn off.
"""

from __future__ import annotations

import json
import os
import re
import sys
from collections.abc import Callable
from importlib import import_module, metadata
from pathlib import Path
from typing import Any, NamedTuple

NOT_SUPPORTED = 77


def as_declared(path: str, results: Any) -> Any:
    """For a runtime that widens or narrows types, and adds or drops axes of size 1. A wrong value stays wrong."""
    import numpy
    import onnx

    def restored(result: Any, declared: Any) -> Any:
        sizes = [each.dim_value if each.HasField("dim_value") else None for each in declared.shape.dim]
        if None not in sizes and [n for n in sizes if n != 1] == [n for n in result.shape if n != 1]:
            result = result.reshape(sizes) if declared.HasField("shape") else result
        elif result.ndim == len(sizes) - 1:
            result = result[None]
        typed = result.astype(onnx.helper.tensor_dtype_to_np_dtype(declared.elem_type or 1))
        return typed if typed.dtype.kind == "f" or numpy.array_equal(typed, result) else result

    outputs = onnx.load(path, load_external_data=False).graph.output
    return [restored(numpy.array(results[i]), each.type.tensor_type) for i, each in enumerate(outputs)]


def output_names(path: str) -> list[str]:
    import onnx

    return [each.name for each in onnx.load(path, load_external_data=False).graph.output]


def on_ort(path: str, feeds: dict[str, Any], off: Any = (), precision: str = "", device: str = "") -> Any:
    import json
    import os
    import pathlib

    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    options, provider = onnxruntime.SessionOptions(), device or "CPUExecutionProvider"
    options.log_severity_level = 4
    if "all optimizations" in off:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.enable_profiling, options.profile_file_prefix = bool(device), path
    settings = {"use_tf32": "0"} if provider == "CUDAExecutionProvider" and precision == "float32" else {}
    session = onnxruntime.InferenceSession(path, options, [provider], [settings], disabled_optimizers=set(off))
    session.disable_fallback()
    results = session.run(None, feeds)
    if device:
        # What a provider does not take goes to the CPU, which must not pass for it.
        profile = pathlib.Path(session.end_profiling())
        used = {event.get("args", {}).get("provider") for event in json.loads(profile.read_bytes())}
        profile.unlink()
        if provider not in used:
            raise NotImplementedError(f"{provider} leaves all of this to the CPU")
    return results


def on_plain_ort(path: str, feeds: dict[str, Any], **more: Any) -> Any:
    return on_ort(path, feeds, **{**more, "off": ["all optimizations"]})


def openvino_core() -> Any:
    import sys

    # Its converter would report usage over the network.
    sys.modules.setdefault("openvino.tools.ovc", None)  # type: ignore[arg-type]
    import openvino

    return openvino.Core()


def on_openvino(path: str, feeds: dict[str, Any], off: Any = (), precision: str = "", device: str = "") -> Any:
    core, device, kind = openvino_core(), device or "CPU", {"float16": "f16", "bfloat16": "bf16"}.get(precision, "f32")
    # The hint alone leaves activations quantized before quantized weights, and an attention's cache in u8.
    narrowing = {"DYNAMIC_QUANTIZATION_GROUP_SIZE": "0", "KV_CACHE_PRECISION": kind}
    settings = {key: narrowing[key] for key in core.get_property(device, "SUPPORTED_PROPERTIES") if key in narrowing}
    settings.update({"SNIPPETS_MODE": "DISABLE"} if "snippets" in off else {})
    settings.update({"LP_TRANSFORMS_MODE": "NO"} if "low-precision transformations" in off else {})
    compiled = core.compile_model(path, device, {"INFERENCE_PRECISION_HINT": kind, **settings})
    results = compiled([feeds[min(given.names & feeds.keys())] for given in compiled.inputs])
    return [results[output] for output in compiled.outputs]


def on_opencv(path: str, feeds: dict[str, Any], off: Any = (), **_: Any) -> Any:
    import cv2
    import numpy

    keeps_types = hasattr(cv2.dnn, "ENGINE_AUTO")
    # Only the classic engine has the other switches.
    net = cv2.dnn.readNetFromONNX(path, *([cv2.dnn.ENGINE_CLASSIC] if keeps_types and off else []))
    if "fusion" in off:
        net.enableFusion(False)
    if "winograd" in off:
        net.enableWinograd(False)
    for name, value in feeds.items():
        given = value if keeps_types else numpy.atleast_1d(value).astype("f")
        net.setInput(cv2.Mat(given, wrap_channels=False), name)
    return as_declared(path, net.forward(output_names(path)))


def on_tvm(path: str, feeds: dict[str, Any], off: Any = (), **_: Any) -> Any:
    import numpy
    import onnx
    import tvm
    from tvm.relax.frontend.onnx import from_onnx

    module = from_onnx(onnx.load(path), {name: list(value.shape) for name, value in feeds.items()})
    with tvm.transform.PassContext(disabled_pass=list(off)):
        program = tvm.compile(tvm.relax.transform.DecomposeOpsForInference()(module), "llvm")
    results = tvm.relax.VirtualMachine(program, tvm.cpu())["main"](*map(tvm.runtime.tensor, feeds.values()))
    listed = [results] if len(output_names(path)) == 1 else results
    return as_declared(path, [each.numpy() if hasattr(each, "numpy") else numpy.array(each) for each in listed])


def on_iree(path: str, feeds: dict[str, Any], off: Any = (), **_: Any) -> Any:
    import onnx
    from iree import compiler, runtime
    from iree.compiler.extras import onnx_importer

    model = onnx.load(path)
    # Its importer knows only the forms that ops have had since then.
    if max(each.version for each in model.opset_import) < 17:
        model = onnx.version_converter.convert_version(model, 17)
    model.graph.name = "main"
    facts = onnx_importer.ModelInfo(onnx.shape_inference.infer_shapes(model, data_prop=True))
    module = facts.create_module(context=compiler.ir.Context()).operation
    onnx_importer.NodeImporter.define_function(facts.main_graph, module).import_all()
    flags = ["--iree-llvmcpu-target-cpu=host", *(f"--iree-opt-{name}=false" for name in off)]
    code = compiler.compile_str(module.get_asm(), target_backends=["llvm-cpu"], extra_args=flags)
    results = runtime.load_vm_flatbuffer(code, driver="local-task")["main"](*feeds.values())
    return as_declared(path, [each.to_host() for each in (results if isinstance(results, tuple) else [results])])


def on_mnn(path: str, feeds: dict[str, Any], off: Any = (), precision: str = "", **_: Any) -> Any:
    import subprocess
    import sys
    import tempfile

    import numpy
    from MNN import expr, nn

    def to_mnn(value: Any) -> Any:
        plain = numpy.array(value, "f" if value.dtype.kind == "f" else "i", order="C")
        return expr.const(plain, list(value.shape), expr.NCHW, expr.float if value.dtype.kind == "f" else expr.int)

    with tempfile.TemporaryDirectory() as folder:
        # MNN.tools would install a logging client. The converter tells what it lacks only on its output.
        words = [sys.executable, "-c", "import sys, _tools; _tools.mnnconvert(sys.argv)", "-f", "ONNX", "--modelFile"]
        words += [path, "--MNNModel", f"{folder}/m", "--optimizeLevel", "0" if "graph optimization" in off else "1"]
        said = subprocess.run(words, capture_output=True, text=True, errors="replace").stdout
        if "Converted Success" not in said:
            raise RuntimeError(said.strip() or "the converter died")
        manager = nn.create_runtime_manager(({"precision": "low" if precision == "float16" else "high"},))
        net = nn.load_module_from_file(f"{folder}/m", list(feeds), output_names(path), runtime_manager=manager)
    results = [expr.convert(each, expr.NCHW) for each in net.forward([to_mnn(value) for value in feeds.values()])]
    if not results:
        raise RuntimeError("MNN gave no results")
    return as_declared(path, [numpy.array(each.read()).reshape(each.shape) for each in results])


def on_ncnn(path: str, feeds: dict[str, Any], off: Any = (), precision: str = "", **_: Any) -> Any:
    import importlib.util
    import pathlib
    import re
    import subprocess
    import tempfile

    import ncnn
    import numpy
    import onnx

    with tempfile.TemporaryDirectory() as folder:
        onnx.save(onnx.load(path), f"{folder}/m.onnx")
        for i, value in enumerate(feeds.values()):
            numpy.save(f"{folder}/{i}.npy", value)
        # To import pnnx would need PyTorch, which its program does not.
        package = pathlib.Path(str(getattr(importlib.util.find_spec("pnnx"), "origin", "")))
        words = [str(package.with_name("pnnx")), "m.onnx", "fp16=0", f"optlevel={0 if 'pnnx passes' in off else 2}"]
        words += ["input=" + ",".join(f"{i}.npy" for i in range(len(feeds)))] if feeds else []
        done = subprocess.run(words, cwd=folder, capture_output=True, text=True, errors="replace")
        if done.returncode or not pathlib.Path(folder, "m.ncnn.param").exists():
            raise RuntimeError(f"pnnx exited with {done.returncode}: {done.stderr.strip()[-300:]}")
        net, script = ncnn.Net(), pathlib.Path(folder, "m_ncnn.py").read_text()
        net.opt.use_fp16_storage = net.opt.use_fp16_packed = net.opt.use_fp16_arithmetic = precision == "float16"
        net.opt.use_bf16_storage = precision == "bfloat16"
        for name in set(off) - {"pnnx passes"}:
            setattr(net.opt, name, False)
        if net.load_param(f"{folder}/m.ncnn.param") or net.load_model(f"{folder}/m.ncnn.bin"):
            layers = re.findall(r"(?m)^(\S+) ", pathlib.Path(folder, "m.ncnn.param").read_text())[1:]
            raise NotImplementedError(f"ncnn lacks one of {sorted({n for n in layers if ncnn.layer_to_index(n) < 0})}")
    run = net.create_extractor()
    # Only the script that pnnx writes says which axis it took for the batch.
    for name, number, axis in re.findall(r'ex.input\("(in(\d+))".*?(?:batch_index=(\d+)|$)', script, re.M):
        value = list(feeds.values())[int(number)]
        plain = numpy.array(value, "f" if value.dtype.kind == "f" else "i", order="C", ndmin=1)
        run.input(name, ncnn.Mat(plain, **({"batch_index": int(axis)} if axis else {})).clone())
    results = []
    for name, axis in re.findall(r"from_numpy\((out\d+)\.numpy\((?:batch_index=(\d+))?", script):
        status, result = run.extract(name)
        if status:
            raise RuntimeError(f"ncnn gave the status {status}")
        results.append(result.numpy(**({"batch_index": int(axis)} if axis else {})).copy())
    return as_declared(path, results)


def on_tract(path: str, feeds: dict[str, Any], **_: Any) -> Any:
    import tract

    model = tract.onnx().load(path)
    values = [feeds[model.input_name(i)] for i in range(model.input_count())]
    for i, value in enumerate(values):
        kind = "bool" if value.dtype == bool else f"{value.dtype.kind}{8 * value.itemsize}"
        model.set_input_fact(i, ",".join([*map(str, value.shape), kind]))
    for i in range(model.output_count()):
        model.set_output_fact(i, None)
    results = []
    for result in model.into_model().into_runnable().run(values):
        try:
            results.append(result.to_numpy().copy())
        except tract.TractError:  # sizes have a type of their own
            results.append(result.convert_to(tract.DatumType.I64).to_numpy().copy())
    return results


def on_tensorrt(path: str, feeds: dict[str, Any], off: Any = (), precision: str = "", **_: Any) -> Any:
    from polygraphy.backend import trt

    profile = trt.Profile()
    for name, value in feeds.items():
        profile.add(name, value.shape, value.shape, value.shape)
    level = 0 if "builder optimizations" in off else None
    settings = trt.CreateConfig(tf32=precision != "float32", profiles=[profile], builder_optimization_level=level)
    with trt.TrtRunner(trt.EngineFromNetwork(trt.NetworkFromOnnxPath(path), settings)) as runner:
        results = runner.infer(feeds)
        return as_declared(path, [results[name] for name in output_names(path)])


def on_reference(path: str, feeds: dict[str, Any], **_: Any) -> Any:
    from onnx.reference import ReferenceEvaluator

    return ReferenceEvaluator(path).run(None, feeds)


class Runtime(NamedTuple):
    run: Callable[..., Any]
    modules: str
    packages: str  # its version is that of the first
    lacks: str  # matches the message with which it refuses an op
    optimizations: tuple[str, ...] = ()
    precisions: tuple[str, ...] = ()  # that it can be told to use in place of float32
    takes_symbols: bool = True


ORT_LACKS = r"NOT_IMPLEMENTED|[Uu]nsupported model IR version|official support for domain|is not a registered"
RUNTIMES = {
    "ort": Runtime(on_ort, "onnxruntime", "onnxruntime", ORT_LACKS, ("all optimizations",)),
    "ort-plain": Runtime(on_plain_ort, "onnxruntime", "onnxruntime", ORT_LACKS),
    "openvino": Runtime(
        on_openvino,
        "openvino",
        "openvino",
        "No conversion rule found",
        ("snippets", "low-precision transformations"),
        ("float16", "bfloat16"),
    ),
    "opencv": Runtime(
        on_opencv,
        "cv2 onnx",
        "opencv-python-headless onnx",
        r"Can't create layer|-213:",
        ("the new engine", "fusion", "winograd"),
    ),
    "tvm": Runtime(
        on_tvm,
        "tvm onnx",
        "apache-tvm onnx",
        r"not supported|[Oo]nly .* (is |are )?support",
        ("FoldConstant", "FuseOps", "StaticPlanBlockMemory"),
        takes_symbols=False,
    ),
    "iree": Runtime(
        on_iree,
        "iree.compiler iree.runtime onnx",
        "iree-base-compiler iree-base-runtime onnx",
        "failed to legalize operation 'torch.operator'",
        ("const-eval", "const-expr-hoisting", "data-tiling"),
    ),
    "mnn": Runtime(on_mnn, "MNN onnx", "MNN onnx", "(?i)not support", ("graph optimization",), ("float16",)),
    "ncnn": Runtime(
        on_ncnn,
        "ncnn onnx",
        "ncnn pnnx onnx",
        "(?i)unsupported",
        ("use_winograd_convolution", "use_sgemm_convolution", "use_packing_layout", "pnnx passes"),
        ("float16", "bfloat16"),
        False,
    ),
    "tract": Runtime(on_tract, "tract", "tract", "Unimplemented", takes_symbols=False),
    "tensorrt": Runtime(
        on_tensorrt,
        "tensorrt polygraphy onnx",
        "tensorrt polygraphy onnx",
        "UNSUPPORTED_NODE|Plugin not found",
        ("builder optimizations",),
        takes_symbols=False,
    ),
    "onnx-reference": Runtime(on_reference, "onnx", "onnx", "No implementation for operator", takes_symbols=False),
}


def described(name: str, device: str, asked: str) -> dict[str, Any]:
    """Raises if it cannot run here."""
    runtime, package = RUNTIMES[name], RUNTIMES[name].packages.split()[0]
    devices = openvino_core().available_devices if name == "openvino" else []
    module, *_ = map(import_module, runtime.modules.split())
    devices = module.get_available_providers() if name.startswith("ort") else devices
    if device and not any(each.startswith(device) for each in devices):
        raise ValueError(f"it has no {device!r}" + (f"; expected {', '.join(devices)}" if devices else ""))
    if name == "ncnn":
        metadata.version("pnnx")
    uses_tf32 = name == "tensorrt" or device.startswith(("CUDA", "Tensorrt"))
    is_heeded = asked in runtime.precisions or (asked and device) or asked == "float32"
    return {
        "version": str(getattr(module, "__version__", None) or metadata.version(package)).partition("-")[0],
        "precision": asked if is_heeded else "tf32" if uses_tf32 else "float32",
        "optimizations": runtime.optimizations,
        "takes_symbols": runtime.takes_symbols,
    }


def answer(runtime: Runtime, model: str, inputs: str, outputs: str, *off: str, **settings: str) -> int:
    import numpy

    names = Path(inputs).with_name("fed").read_text("utf-8").split("\0")[:-1]
    feeds = {name: numpy.load(f"{inputs}/{i}.npy") for i, name in enumerate(names)}
    try:
        results, said, is_refusal = runtime.run(model, feeds, off=off, **settings), "", False
    except Exception as problem:
        said = f"{type(problem).__name__}: {problem}"
        is_refusal = isinstance(problem, NotImplementedError) or bool(re.search(runtime.lacks, said))
    # Only now, so that it comes after what the runtime's destructors print.
    if said:
        print(*said.partition("Stack backtrace")[0].split()[:300], file=sys.stderr, flush=True)
        return NOT_SUPPORTED if is_refusal else 1
    for i, result in enumerate(results):
        numpy.save(f"{outputs}/{i}.npy", result)
    return 0


def main(full_name: str, precision: str, flag: str = "") -> None:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    name, _, device = full_name.partition(":")
    if name.startswith("ort") and device and not device.endswith("ExecutionProvider"):
        device += "ExecutionProvider"
    if flag == "--packages":
        return print(json.dumps({"packages": RUNTIMES[name].packages.split()}))
    facts = {}
    try:
        facts = described(name, device, precision)
    except ImportError as problem:
        facts["problem"] = f"{problem}; expected it after: pip install {RUNTIMES[name].packages}"
    except Exception as problem:
        facts["problem"] = str(problem)
    if flag:
        return print(json.dumps(facts))
    if "problem" in facts:
        print(facts["problem"], file=sys.stderr)
        sys.exit(NOT_SUPPORTED)
    for line in sys.stdin.buffer:
        words = os.fsdecode(line).rstrip("\n").split("\t")
        print("\nculprit:", answer(RUNTIMES[name], *words, precision=precision, device=device), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
