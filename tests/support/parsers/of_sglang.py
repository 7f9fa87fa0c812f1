"""Run by SGLang's Python: what its own parser and configuration make of a command."""

from sglang.srt.arg_groups.model_override_base import resolving_view
from sglang.srt.configs.model_config import ModelConfig
from sglang.srt.server_args import prepare_server_args

# It would look for a GPU, and a recurrent model's prefix cache would ask for one.
WITHOUT_A_GPU = ["--device", "cuda", "--disable-radix-cache"]


def read(command):
    assert command[:3] == ["python", "-m", "sglang.launch_server"]
    arguments = prepare_server_args([*command[3:], *WITHOUT_A_GPU])
    arguments.resolve_once()
    arguments.check_server_args()
    final = resolving_view(arguments)
    target = ModelConfig.from_server_args(arguments)
    found = {"target": [final.model_path, final.revision], "context": target.context_len}
    found["slots"] = final.max_running_requests
    if final.speculative_algorithm:
        path, revision = final.speculative_draft_model_path or final.model_path, final.speculative_draft_model_revision
        drafter = ModelConfig.from_server_args(
            arguments, model_path=path, model_revision=revision, is_draft_model=True, context_length=target.context_len
        )
        found |= {"method": final.speculative_algorithm, "n_max": final.speculative_num_draft_tokens - 1}
        found |= {"drafter": [path, revision], "architecture": drafter.hf_config.architectures[0]}
    return found
