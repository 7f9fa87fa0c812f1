"""Programs that only describe themselves, standing in for builds that we don't have."""

import shlex

OLD = "version: 9222 (abc)\n--port N\n--spec-type none,draft-mtp\n"
CURRENT = "version: 12000 (def)\n--port N\n--spec-type none,draft-mtp,draft-dflash\n"
GPU_LISTING = "Available devices:\n  CUDA0: NVIDIA GeForce RTX 3060 (12288 MiB, 11000 MiB free)\n"
OLD_IK = "version: 4200 (abc)\n--port N\n--run-time-repack\n--model-draft F\n--multi-token-prediction\n--draft-max N\n"


def fake_build(folder, answer):
    folder.mkdir(exist_ok=True)
    path = folder / "llama-server"
    path.write_text(f"#!/bin/sh\necho {shlex.quote(answer)}\n")
    path.chmod(0o755)
    return path


def numbered(number, more=""):
    """How a build with DFlash describes itself."""
    types = "none,draft-mtp,draft-dflash,draft-dspark"
    return f"version: 0.3.0-dev (build {number}, commit abc)\n--port N\n--spec-type {types}{more}\n"


def one_program(folder, server):
    """`llama`, whose subcommands are the given llama-server and the llama-quantize beside it."""
    folder.mkdir(exist_ok=True)
    path = folder / "llama"
    path.write_text(
        '#!/bin/sh\ncommand="$1"\nshift\ncase "$command" in\n'
        f'serve) exec {shlex.quote(str(server))} "$@";;\n'
        f'quantize) exec {shlex.quote(str(server.with_name("llama-quantize")))} "$@";;\n'
        "--help) printf 'Usage: llama <command> [options]\\n\\nAvailable commands:\\n  serve  HTTP API server\\n';;\n"
        '*) echo "error: unknown command" >&2; exit 1;;\nesac\n'
    )
    path.chmod(0o755)
    return path
