"""llama.cpp's quantiser and its converter for Hugging Face models."""

import importlib.util
import json
import os
import shutil
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

from specdec import processes, progress
from specdec.catalog import DFLASH, LLAMA_CPP
from specdec.errors import ExternalError, InputError
from specdec.formats.description import Target
from specdec.textfiles import read_json_object
from specdec.toolchain.llamacpp import install, source_tree
from specdec.toolchain.llamacpp.binary import find_server, find_unnamed, named_server
from specdec.toolchain.llamacpp.program import program_at
from specdec.toolchain.python import install_line

_CONVERTER_NEEDS = ("torch", "transformers", "sentencepiece")


def find_quantiser(name: str | Path | None, consent: progress.Consent) -> list[str]:
    """The words that start that of a llama.cpp which runs DFlash. Older ones and forks reject a drafter."""
    named = named_server(name)
    is_fork = named is not None and named.flavour != LLAMA_CPP
    server = find_unnamed(consent, {DFLASH}) if is_fork else find_server(name, consent)
    if server.has_subcommands:
        return [str(server.path), "quantize"]
    for binary in (server.path, server.path.resolve(), *install.built_servers()):
        if found := program_at(binary.with_name("llama-quantize")):
            return [str(found)]
    raise ExternalError(f"there is no llama-quantize beside {server.path}", fix="Run: specdec engine install")


def quantise(quantiser: list[str], source: Path, output: Path, quant: str) -> None:
    with progress.Task(f"Quantising to {quant.upper()}"):
        processes.run_tool(
            [*quantiser, source, output, quant.upper()],
            failure=f"llama-quantize could not write {quant.upper()}",
            fix="Use --quant q8_0, which needs no quantiser.",
        )


def require_converter(purpose: str, alternative: str) -> None:
    if not all(map(importlib.util.find_spec, _CONVERTER_NEEDS)):
        raise InputError(
            f"{purpose} needs llama.cpp's converter, and so torch and transformers",
            fix=f"Run `{install_line('hf')}`. {alternative}",
        )


def convert_target(target: Target, output: Path, outtype: str | None) -> None:
    """Write the target as a GGUF; with no `outtype`, its vocabulary alone."""
    script = source_tree.pinned_tree() / "convert_hf_to_gguf.py"
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "model")
        _stage(target, folder, weights=outtype is not None)
        # The converter trusts some models' code. It finds none here: no .py files, no pointers to any, no Hub.
        empty = str(Path(scratch, "empty"))
        env = (
            os.environ | dict.fromkeys(("HF_HOME", "HF_HUB_CACHE", "HF_MODULES_CACHE"), empty) | {"HF_HUB_OFFLINE": "1"}
        )
        options = ["--outtype", outtype] if outtype else ["--vocab-only"]
        name = f"--model-name={target.label.rpartition('/')[2]}"
        with progress.Task(f"Converting {'' if outtype else 'the tokenizer of '}{target.label} with llama.cpp"):
            processes.run_tool(
                [sys.executable, script, folder, "--outfile", output, name, *options],
                failure=f"llama.cpp's converter could not convert {target.label}",
                fix="Name a GGUF of the model as the target.",
                env=env,
            )


def _stage(target: Target, folder: Path, *, weights: bool) -> None:
    source = target.source
    extras: Iterable[str] = ("model.safetensors.index.json", "hf_quant_config.json", *target.weight_files)
    for name in (*target.metadata_files, *(name for name in extras if weights and name in source.files)):
        staged = folder / name
        staged.parent.mkdir(parents=True, exist_ok=True)
        if name.endswith("config.json"):
            staged.write_text(json.dumps(_without_code(read_json_object(source.path(name)))))
            continue
        original = source.path(name).resolve()
        try:
            staged.symlink_to(original)
        except OSError:  # Windows, without the right to make links
            shutil.copyfile(original, staged)


def _without_code(config: object) -> object:
    if not isinstance(config, dict):
        return config
    return {key: _without_code(value) for key, value in config.items() if key != "auto_map"}
