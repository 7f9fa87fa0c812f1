"""Run by vLLM's Python: what its own parser and configuration make of a command."""

from vllm.config import ParallelConfig
from vllm.engine.arg_utils import AsyncEngineArgs
from vllm.entrypoints.cli.serve import ServeSubcommand
from vllm.utils.argparse_utils import FlexibleArgumentParser


def read(command):
    assert command[0] == "vllm"
    parser, serve = FlexibleArgumentParser(), ServeSubcommand()
    serve.subparser_init(parser.add_subparsers(dest="subparser"))
    parsed = parser.parse_args(command[1:])
    serve.validate(parsed)
    parsed.model = parsed.model_tag
    arguments = AsyncEngineArgs.from_cli_args(parsed)
    target = arguments.create_model_config()
    found = {"target": [target.model, target.revision], "context": target.max_model_len}
    found["slots"] = arguments.max_num_seqs
    if drafting := arguments.create_speculative_config(target, ParallelConfig()):
        drafter = drafting.draft_model_config
        found |= {"method": drafting.method, "n_max": drafting.num_speculative_tokens}
        found |= {"drafter": [drafter.model, drafter.revision], "architecture": drafter.architecture}
    return found
