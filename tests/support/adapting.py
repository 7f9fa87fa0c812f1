"""Small drafters, targets and chats for the tests of adapting."""

import json
import signal
import subprocess
import sys

import torch

from specdec.adaptation.serving import Chat
from specdec.adaptation.states import bytes_a_token, first_kept, states_file
from tests.support.models import make_drafter

READS = {"mask_token_id": 16, "target_layer_ids": [0, 2]}
SELECTOR = {"conv_kernel_size": 3, "conv_group_size": 16, "selector_rank": 8, "selector_top_k": 4}
_SELECTOR_TENSORS = {
    "candidate_selector.predecessor_codebook": (49152, 8),
    "candidate_selector.successor_codebook": (49152, 8),
    "candidate_selector.hidden_projection.weight": (8, 64),
    **{
        f"layers.{layer}.{part}_conv.{name}": shape
        for layer in range(2)
        for part in ("attention", "mlp")
        for name, shape in (("base_kernel", (2, 3, 64)), ("kernel_projection.weight", (24, 64)))
    },
}

# Ends as `kill -9` would, at a step's so-manyth sign of progress, or with 0 at its start.
_KILLED_RUN = """
import json, os, signal, sys
import specdec

if sys.argv[4:]:
    sys.modules["torch"] = None
step, left = sys.argv[1], int(sys.argv[2])
def listen(event):
    global left
    print(event.kind, event.message, flush=True)
    if event.kind == ("advance" if left else "start") and event.message.startswith(step):
        left -= 1
        if left <= 0:
            os.kill(os.getpid(), signal.SIGKILL)

with specdec.listening(listen):
    specdec.adapt(**json.loads(sys.argv[3]))
"""


def steps_until_killed(job, step, signs, *, has_torch=True):
    """The first word of each step that began."""
    command = [sys.executable, "-c", _KILLED_RUN, step, str(signs), json.dumps(job), *["no torch"] * (not has_torch)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == -signal.SIGKILL, done.stderr
    return [line.split()[1] for line in done.stdout.splitlines() if line.startswith("start ")]


def tiny_drafter(folder, *, dflash2=False, settings=None, **changes):
    """It fits tiny_models.mixture_of_experts."""
    if dflash2:
        changes = {"architectures": ["DFlash2DraftModel"], "tensors": _SELECTOR_TENSORS} | changes
    own = READS | (SELECTOR if dflash2 else {}) | (settings or {})
    return make_drafter(folder, dflash_config=own, num_target_layers=4, scale=0.3, **changes)


def chat_with_states(folder, drafter, tokens, prompt_length, is_general=False):
    """A chat, and seeded noise as its stored states."""
    chat = Chat(list(tokens), prompt_length, is_general)
    size = (len(chat.tokens) - first_kept(chat), bytes_a_token(drafter) // 2)
    states = torch.randn(size, generator=torch.Generator().manual_seed(sum(chat.tokens))).bfloat16()
    states.view(torch.int16).numpy().tofile(states_file(folder, chat))
    return chat, states.float()


def varied_prompts(count):
    """No two are alike."""
    words = "apple bridge cloud desert engine forest garden harbour island jungle kitchen ladder mirror".split()  # noqa: SIM905
    return [f"{words[i % 13]} {i * 7919} {words[i * 5 % 11]} {i**3} {words[i * 3 % 7]}?" for i in range(count)]
