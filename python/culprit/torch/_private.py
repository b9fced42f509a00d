"""Every private name of PyTorch that the package uses. Dynamo is imported only when it is needed."""

import itertools
import logging
import pkgutil
import re
import traceback
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from functools import cache
from importlib import import_module
from typing import Any, NamedTuple
from unittest import mock

import torch
from torch import fx
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes

Backend = str | Callable[..., Any]
Op = torch._ops.OpOverload
ANY_OP = (Op, torch._ops.OpOverloadPacket, torch._ops.HigherOrderOperator)
leaves_of, map_leaves = pytree.tree_leaves, pytree.tree_map
flatten, unflatten = pytree.tree_flatten, pytree.tree_unflatten
torch_compile = torch.compile  # a watched script replaces the public one
CONFIGS = ("torch._dynamo.config", "torch._functorch.config", "torch._inductor.config")
MARK_STATIC = "torch._dynamo.mark_static"  # for reproducers
INDUCTOR, FUNCTORCH = "torch._inductor.config.", "torch._functorch.config."

# Dispatch


class Mode(TorchDispatchMode):
    """It sees each ATen op, also those that compiled code calls."""

    supports_higher_order_operators = True

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        return True

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if not isinstance(op, Op):
            return op(*args, **(kwargs or {}))
        if _is_composite(op):  # inference mode hands these over whole, though they may or may not copy
            with self:
                return op._op_dk(torch.DispatchKey.CompositeImplicitAutograd, *args, **(kwargs or {}))
        return self.on_op(op, args, kwargs or {})

    def on_op(self, op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        raise NotImplementedError


@cache
def _is_composite(op: Any) -> bool:
    has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key
    if not torch._C._dispatch_has_kernel(op.name()):
        return False
    own_keys = ("CPU", "CUDA", "MPS", "XPU", "PrivateUse1", "CompositeExplicitAutograd")
    return has_kernel(op.name(), "CompositeImplicitAutograd") and not any(has_kernel(op.name(), k) for k in own_keys)


def name_of_op(op: Any) -> str:
    return f"torch.ops.higher_order.{op.name()}" if is_higher_order(op) else f"torch.ops.{op}"


def unwatched() -> AbstractContextManager[Any]:
    return _disable_current_modes()


@contextmanager
def with_autograd() -> Iterator[None]:
    """A mode runs below autograd. This turns it on again."""
    excluded = torch._C._dispatch_tls_local_exclude_set()
    for key in ("AutogradFunctionality", "AutogradOther", "AutogradNestedTensor", "ADInplaceOrView"):
        excluded = excluded.remove(getattr(torch.DispatchKey, key))
    with torch._C._ForceDispatchKeyGuard(torch._C._dispatch_tls_local_include_set(), excluded), torch.enable_grad():
        yield


class Argument(NamedTuple):
    name: str
    is_written: bool
    default: Any


@cache
def arguments_of(op: Any) -> list[Argument]:
    return [
        Argument(a.name, bool(a.alias_info and a.alias_info.is_write), a.default_value) for a in op._schema.arguments
    ]


def result_kinds_of(op: Any) -> list[str]:
    return [str(result.type) for result in op._schema.returns]


def decomposition_of(op: Any) -> Callable[..., Any] | None:
    return import_module("torch._decomp").decomposition_table.get(op)


def decomposing_code(ops: list[str]) -> str:
    """A statement that decomposes those of the ops that have a decomposition. Empty if none has."""
    usual = torch.export.default_decompositions()
    entries = []
    for name in ops:
        op = pkgutil.resolve_name(f"torch.ops.{name}") if name.count(".") == 2 else None
        if op is not None and (op in usual or decomposition_of(op)):
            table = "torch.export.default_decompositions()" if op in usual else "torch._decomp.decomposition_table"
            entries.append(f"torch.ops.{name}: {table}[torch.ops.{name}]")
    return f"program = program.run_decompositions({{{', '.join(entries)}}})" if entries else ""


def whole_stacks(is_wanted: Callable[[str], bool]) -> AbstractContextManager[Any]:
    """torch.export keeps only the frames called "forward". This keeps those from the first on, by their files."""

    def frames_of(_: Any, stack: traceback.StackSummary) -> traceback.StackSummary:
        inner = itertools.dropwhile(lambda frame: frame.name != "forward", stack)
        return traceback.StackSummary.from_list([frame for frame in inner if is_wanted(frame.filename)])

    return mock.patch.object(fx.proxy.TracerBase, "_filter_traceback_frames", frames_of)


@contextmanager
def quiet_export() -> Iterator[None]:
    """A draft export advises on how to make the model exportable, which nobody has asked."""
    logger = logging.getLogger("torch.export._draft_export")
    was_disabled, logger.disabled = logger.disabled, True
    try:
        yield
    finally:
        logger.disabled = was_disabled


def is_higher_order(op: Any) -> bool:
    return isinstance(op, torch._ops.HigherOrderOperator)


def dispatch_key_of(device_type: str) -> str:
    return torch._C._dispatch_key_for_device(device_type)


def remove_kernels(library: torch.library.Library) -> None:
    library._destroy()


# Tensors and autograd


def has_storage(tensor: torch.Tensor) -> bool:
    return torch._C._has_storage(tensor) and not tensor._is_zerotensor()


def sparse_parts(tensor: torch.Tensor) -> list[torch.Tensor]:
    return [tensor._indices(), tensor._values()] if tensor.is_sparse else [tensor.detach().values()]


def version_of(tensor: torch.Tensor) -> int | None:
    return None if tensor.is_inference() else tensor._version


def set_version(tensor: torch.Tensor, version: int) -> None:
    torch._C._autograd._unsafe_set_version_counter((tensor,), (version,))


def is_view(tensor: torch.Tensor) -> bool:
    return tensor._is_view()


def latest_autograd_number() -> int:
    """That of the backward step which the op in hand has just recorded."""
    return torch.autograd._get_sequence_nr() - 1


def running_autograd_number() -> int | None:
    step = torch._C._current_autograd_node()
    return None if step is None else step._sequence_nr()


def is_module_call(code: Any) -> bool:
    return code is torch.nn.Module._call_impl.__code__


def plain_number(value: Any) -> Any:
    """Reading a symbolic number in any other way would specialize the graph."""
    return value.node.hint if isinstance(value, torch.SymInt | torch.SymFloat | torch.SymBool) else value


# Dynamo


def changed_configs() -> dict[str, Any]:
    changed: dict[str, Any] = {}
    for name in CONFIGS:
        config = import_module(name)
        for key, entry in config._config.items():
            if not entry.alias and not getattr(entry, "deprecated", False) and not key.startswith("_"):
                value = getattr(config, key, entry.default)
                changed |= {} if value is entry.default or value == entry.default else {f"{name}.{key}": value}
    return changed


def patched_configs(values: dict[str, Any]) -> list[AbstractContextManager[Any]]:
    by_module = {name: {k[len(name) + 1 :]: v for k, v in values.items() if k.startswith(name)} for name in CONFIGS}
    return [import_module(name).patch(changes) for name, changes in by_module.items() if changes]


@cache
def start_dynamo() -> None:
    """Its first compile imports for seconds, which must not count as a hang."""
    with torch.no_grad(), as_written():
        torch_compile(lambda x: x + 1, backend="aot_eager")(torch.ones(1))


def has_inductor_setting(key: str) -> bool:
    return key in import_module("torch._inductor.config")._config


def backend_named(backend: Backend) -> Callable[..., Any]:
    return import_module("torch._dynamo").lookup_backend(backend)


def configured(backend: Backend, mode: str | None, options: dict[str, Any] | None, dynamic: bool | None) -> Any:
    """What torch.compile hands its graphs to."""
    if backend == "inductor":
        return torch._TorchCompileInductorWrapper(mode, options, dynamic)
    return torch._TorchCompileWrapper(backend, mode, options, dynamic)


def _unconfigured(compiler: Any) -> tuple[Backend, str | None, dict[str, Any], bool | None]:
    if type(compiler) is torch._TorchCompileInductorWrapper:
        return "inductor", None, compiler.config, compiler.dynamic
    if type(compiler) is not torch._TorchCompileWrapper:
        return compiler, None, {}, None
    name, given = compiler.compiler_name, compiler.kwargs
    is_named = name in torch.compiler.list_backends(()) and backend_named(name) is compiler.compiler_fn
    return name if is_named else compiler.compiler_fn, given.get("mode"), given.get("options", {}), compiler.dynamic


def is_only_tracing(backend: Backend) -> bool:
    """As the backend is with which torch.cond and its like compile their bodies."""
    return backend == "eager" or getattr(backend, "__module__", "") == "torch._dynamo.backends.debugging"


def is_compiled(model: Any) -> bool:
    """Whether torch.compile made it, or the module that it belongs to, or a function that it decorates."""
    owner = getattr(model, "__self__", model)
    if isinstance(owner, torch.nn.Module):
        if isinstance(owner, import_module("torch._dynamo").OptimizedModule) or owner._compiled_call_impl:
            return True
        model = model if hasattr(model, "_torchdynamo_orig_callable") else owner.forward
    return hasattr(model, "_torchdynamo_orig_callable") and not getattr(model, "_torchdynamo_disable", False)


def modules_behind(value: Any) -> list[torch.nn.Module]:
    """The one that torch.compile has wrapped, if any."""
    inner = vars(value).get("_modules", {}).get("_orig_mod") if issubclass(type(value), torch.nn.Module) else None
    return [] if inner is None else [inner]


def mark_static(tensor: torch.Tensor, axis: int) -> None:
    torch._dynamo.mark_static(tensor, axis)


def forget_compiled(function: Any) -> None:
    torch._dynamo.reset_code(function.__code__)


def is_signal_to_dynamo(failure: Exception) -> bool:
    return isinstance(failure, torch._dynamo.exc.RestartAnalysis | torch._dynamo.exc.SkipFrame)


def reasons_for_eager() -> Counter[str]:
    """Why Dynamo has left code to eager, and how often, since the process began."""
    counters = import_module("torch._dynamo.utils").counters
    return Counter(counters["graph_break"]) | Counter(counters["unimplemented"])


def recompile_limits_reached() -> int:
    return sum(count for reason, count in reasons_for_eager().items() if re.search("recompile.limit", reason))


def through_aot_autograd(compile_graph: Callable[[fx.GraphModule], Callable[..., Any]]) -> Callable[..., Any]:
    """A backend that hands over functional ATen graphs, forward and backward."""
    from functorch.compile import make_boxed_func, min_cut_rematerialization_partition
    from torch._dynamo.backends.common import aot_autograd

    inner = aot_autograd(
        fw_compiler=lambda module, _: make_boxed_func(compile_graph(module)),
        partition_fn=min_cut_rematerialization_partition,
        keep_inference_input_mutations=True,
    )

    def backend(module: fx.GraphModule, examples: Any) -> Any:
        # A graph that came from the cache would not be handed over.
        with torch._functorch.config.patch(enable_autograd_cache=False):
            return inner(module, examples)

    return backend


def module_stack_of(node: fx.Node) -> list[tuple[str, str]]:
    """For each module that the node ran in, outermost first: its id or key, and its path from the traced frame."""
    stack = node.meta.get("nn_module_stack") or node.meta.get("fwd_nn_module_stack") or {}
    found = []
    for key, (path, _) in stack.items():
        words = re.findall(r"\w+", re.sub(r"^(getattr\()*[LG]\['\w+'\]", "", path))
        found.append((str(key).partition("@")[0], ".".join(w for w in words if w not in HIDDEN_STEPS)))
    return found


HIDDEN_STEPS = ("_modules", "_parameters", "_buffers", "_orig_mod", "__self__", "__wrapped__", "_flattened")

# Given the arguments of `configured`, it gives the backend to use instead, or None to use that one.
Redirection = Callable[[Backend, str | None, dict[str, Any], bool | None], Callable[..., Any] | None]
_redirection: ContextVar[tuple[Redirection, bool] | None] = ContextVar("redirection", default=None)


@cache
def _install_redirection() -> None:
    from torch._dynamo import convert_frame, eval_frame

    by_stance = eval_frame._callback_from_stance

    def callback_for(given: Any) -> Any:
        if not given or (active := _redirection.get()) is None:
            return by_stance(given)
        redirection, obeys_stance = active
        usual = by_stance(given) if obeys_stance else given
        compiler = usual or given
        while hasattr(compiler, "_torchdynamo_orig_backend"):
            compiler = compiler._torchdynamo_orig_backend
        backend = redirection(*_unconfigured(compiler))
        clone = getattr(getattr(given, "_torchdynamo_orig_backend", None), "_clone_with_backend", None)
        if not usual or not backend or not clone:
            return usual
        return convert_frame.catch_errors_wrapper(clone(eval_frame.get_compiler_fn(backend)), given.hooks)

    eval_frame._callback_from_stance = callback_for


@contextmanager
def redirected(redirection: Redirection, obeys_stance: bool = True) -> Iterator[None]:
    """Gives other backends to whatever is compiled and called in this thread. Dynamo keeps their graphs apart."""
    _install_redirection()
    token = _redirection.set((redirection, obeys_stance))
    try:
        yield
    finally:
        _redirection.reset(token)


def as_written() -> AbstractContextManager[None]:
    """For the package's own compiles, which neither a redirection nor a forced backend may change."""
    return redirected(lambda *_: None, obeys_stance=False)
