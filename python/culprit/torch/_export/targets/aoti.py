"""AOTInductor."""

from tempfile import TemporaryDirectory
from typing import Any


def convert(program: Any) -> Any:
    import torch._inductor

    with TemporaryDirectory() as folder:
        package = torch._inductor.aoti_compile_and_package(program, package_path=f"{folder}/model.pt2")
        return torch._inductor.aoti_load_package(package)
