"""A copy of the second model in which a few modules are the first's."""

import copy
from collections.abc import Callable
from typing import Any

from torch import nn

from ._port import cast_floats, main_dtype


class _InItsOwnDtype(nn.Module):
    def __init__(self, inner: nn.Module, own: Any, around: Any) -> None:
        super().__init__()
        self.inner, self.own, self.around = inner, own, around

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        args, kwargs = cast_floats((args, kwargs), self.own)
        return cast_floats(self.inner(*args, **kwargs), self.around)

    def __getattr__(self, name: str) -> Any:
        try:
            return super().__getattr__(name)
        except AttributeError:
            return getattr(super().__getattr__("inner"), name)


def mixed(model: nn.Module, other: nn.Module, paths: list[str]) -> nn.Module:
    """It shares the weights of both, and takes the inputs of either."""
    if "" in paths:
        return model
    own, around = main_dtype(model), main_dtype(other)
    made = copy.deepcopy(other, {id(each): each for each in (*other.parameters(), *other.buffers())})
    for path in paths:
        part = model.get_submodule(path)
        made.set_submodule(path, part if own == around else _InItsOwnDtype(part, own, around))
    return made if own == around else _InItsOwnDtype(made, around, None)


def _outermost(paths: set[str]) -> list[str]:
    return sorted(
        path for path in paths if not any(other == "" != path or path.startswith(other + ".") for other in paths)
    )


def fewest_modules(
    model: nn.Module, other: nn.Module, suspects: list[str], passes: Callable[[nn.Module], bool]
) -> list[str]:
    """From the suspects, the most harmful first, a list that passes and needs each member. If they are not enough,
    the modules that hold them are tried. It is [""] if only the whole model will do."""
    common = (
        dict(model.named_modules(remove_duplicate=False)).keys()
        & dict(other.named_modules(remove_duplicate=False)).keys()
    )

    def holder_of(path: str) -> str:
        parent = path.rpartition(".")[0]
        return (
            parent
            if parent in common and not isinstance(model.get_submodule(parent), nn.ModuleList | nn.ModuleDict)
            else holder_of(parent)
        )

    def is_enough(paths: list[str]) -> bool:
        return "" in paths or passes(mixed(model, other, _outermost(set(paths))))

    paths = [
        path for path in dict.fromkeys(path if path in common else holder_of(path) for path in suspects) if path
    ] or [""]
    while not is_enough(paths):
        wider = list(dict.fromkeys([*paths, *(holder_of(path) or path for path in _outermost(set(paths)))]))
        paths = wider if wider != paths else [""]
    size = max(1, len(paths) // 2)
    while size and "" not in paths:
        for end in range(len(paths), 0, -size):
            if (rest := paths[: max(0, end - size)] + paths[end:]) and is_enough(rest):
                paths = rest
        size //= 2
    return _outermost(set(paths))
