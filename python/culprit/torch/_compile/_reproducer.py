"""The part of a reproducer that compiles."""

from typing import Any

from .. import _private
from .._program import Program
from .._settings import code_for, importable_name

SUMMARY = "Exits with 1 if compiling `forward` changes its results, and with 0 if not. Try --backend eager."
BODY = """
{code}

BACKEND, MODE, STATIC_AXES = {backend!r}, {mode!r}, {static_axes!r}
CHECKS_ALIASING, IS_RANDOM = {checks_aliasing!r}, {is_random!r}
OPTIONS = {{{options}}}


def backend_named(name):
    try:
        return name if name in torch.compiler.list_backends(()) else pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as problem:
        parser.error(f"cannot find the backend: {{problem}}")


def sharing(tensors):
    places = [t.untyped_storage().data_ptr() for t in tensors if isinstance(t, torch.Tensor)]
    return [places.index(place) for place in places]


def passes(flags):
    operands, values = load(), load()
    expected = forward(modules, *operands)
    for value, axes in zip(values, STATIC_AXES or []):
        for axis in axes:
            {mark_static}(value, axis)
    options = {{"mode": MODE, "options": OPTIONS or None}} if flags.backend == BACKEND else {{}}
    compiled = torch.compile(forward, backend=backend_named(flags.backend), dynamic=STATIC_AXES is not None, **options)
    actual = compiled(modules, *values)
    for e, a in zip(expected, actual):
        if isinstance(e, torch.Tensor) and e.dtype != a.dtype:
            print("expected", e.dtype, "got", a.dtype)
            return False
    if CHECKS_ALIASING and sharing([*operands, *expected]) != sharing([*values, *actual]):
        print("the results share memory otherwise than in eager")
        return False
    return IS_RANDOM or agree(expected, actual)


parser.add_argument("--backend", default=BACKEND, required=not BACKEND, help="a name, or MODULE:FUNCTION")
"""


def body_for(
    program: Program,
    backend: _private.Backend,
    mode: str | None,
    given: dict[str, Any],
    checks_aliasing: bool,
    is_random: bool,
) -> str:
    written = {key: code_for(value) for key, value in given.items()}
    options = [
        f"{key!r}: {code}," if code else f"# {key!r} was set too, but cannot be written here"
        for key, code in written.items()
    ]
    return BODY.format(
        code=program.standalone(),
        backend=backend if isinstance(backend, str) else importable_name(backend),
        mode=mode,
        options="".join(f"\n    {line}" for line in options) + "\n" * bool(options),
        static_axes=program.static_axes,
        checks_aliasing=checks_aliasing,
        is_random=is_random,
        mark_static=_private.MARK_STATIC,
    )
