"""Print what this Python has of ExLlamaV3, without importing it: that can start a long compile."""

import json
import os
import platform
import sys
import sysconfig
from importlib import import_module, metadata, util
from pathlib import Path
from typing import Any


def facts() -> dict[str, Any]:
    found: dict[str, Any] = {
        "python_tag": "cp" + "".join(platform.python_version_tuple()[:2]),
        "platform": sysconfig.get_platform().replace("-", "_"),
        "version": next((package.version for package in metadata.distributions(name="exllamav3")), None),
    }
    if util.find_spec("torch") is None:
        return found
    torch = import_module("torch")
    devices = [torch.cuda.get_device_name(index) for index in range(torch.cuda.device_count())]
    found |= {"torch": torch.__version__, "cuda": torch.version.cuda, "devices": devices}
    return found | {"kernels": _kernels(torch) if devices else "missing"}


def _kernels(torch: Any) -> str:
    spec = util.find_spec("exllamav3_ext")
    if spec and spec.origin:
        return "ready"
    builder = import_module("torch.utils.cpp_extension")
    if not (builder.ROCM_HOME if torch.version.hip else builder.CUDA_HOME):
        return "missing"
    root = Path(os.environ.get("TORCH_EXTENSIONS_DIR") or builder.get_default_build_root())
    built = (file for file in root.glob("**/exllamav3_ext/exllamav3_ext.*") if file.suffix in (".so", ".pyd"))
    return "ready" if any(built) else "compilable"


if __name__ == "__main__":
    sys.stdout.write(f"\n{json.dumps(facts())}\n")
