"""DFlash and DFlash2 in torch, for many blocks of one chat at a time. Weights go by llama.cpp's names."""

import math
from dataclasses import dataclass, field

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

from specdec.formats.description import Drafter, yarn_scale

Weights = dict[str, Tensor]
DOWN, UP = ".down", ".up"  # after a matrix's name: the two factors of a low-rank update
# Not cuDNN's: it builds a plan for each new shape, and no two chats have the same.
_ATTENTION_KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


@dataclass(frozen=True)
class Network:
    drafter: Drafter
    weights: Weights
    updates: Weights = field(default_factory=dict)  # whole tensors that replace a weight, and factors that add to one

    def __call__(self, states: Tensor, blocks: Tensor, anchors: Tensor) -> Tensor:
        """The last hidden states of `blocks`, which are embeddings as [anchor, place in the block, hidden].

        `states` are the target's, as [token, layers * hidden]. A block sees only those before its anchor.
        """
        count, width, _ = blocks.shape
        context = self._norm("enc.output_norm", self._linear("fc", states))
        in_context = torch.arange(len(states), device=states.device)
        in_blocks = (anchors[:, None] + torch.arange(width, device=states.device)).flatten()
        owner = torch.arange(count, device=states.device).repeat_interleave(width)
        visible = torch.cat([in_context < anchors[owner, None], owner == owner[:, None]], dim=1)
        positions = torch.cat([in_context, in_blocks])
        distance = in_blocks[:, None] - positions
        turns = rotations(self.drafter, positions)

        hidden = blocks.float()
        for layer in range(self.drafter.depth):
            prefix, mask = f"blk.{layer}.", visible
            if self.drafter.causal_layers[layer]:
                mask = mask & (distance >= 0)
            if self.drafter.sliding_window and self.drafter.sliding_layers[layer]:
                mask = mask & (distance.abs() < self.drafter.sliding_window)
            for part in ("attn", "ffn"):
                value = normed = self._norm(f"{prefix}{part}_norm", hidden)
                value = self._convolve(prefix + part, 0, value, normed)
                if part == "attn":
                    value = self._attend(prefix, value.flatten(0, 1), context, mask, turns).view_as(hidden)
                else:
                    gate = functional.silu(self._linear(f"{prefix}ffn_gate", value))
                    value = self._linear(f"{prefix}ffn_down", gate * self._linear(f"{prefix}ffn_up", value))
                hidden = hidden + self._convolve(prefix + part, 1, value, normed)
        return self._norm("output_norm", hidden)

    def logits(self, hidden: Tensor, head: Tensor) -> Tensor:
        logits = functional.linear(hidden.to(head.dtype), head).float()
        if scale := self.drafter.logit_scale:
            logits = logits * scale
        return torch.tanh(logits / cap) * cap if (cap := self.drafter.logit_softcap) else logits

    def choices(self, hidden: Tensor, logits: Tensor, tokens: Tensor, previous: Tensor) -> tuple[Tensor, Tensor]:
        """The candidates at each place, and their scores. `tokens` are those of the logits' columns.

        DFlash2 scores its best few again, by the token that came before.
        """
        selector = self.drafter.selector
        scores, columns = logits.topk(selector.selector_top_k if selector else 1)
        candidates = tokens[columns]
        if selector:
            wanted = self.weights["selector_predecessor.weight"][previous] * self._linear("selector_hidden", hidden)
            scores = scores + (self.weights["selector_successor.weight"][candidates] * wanted[..., None, :]).sum(-1)
        return candidates, scores

    def _attend(self, prefix: str, blocks: Tensor, context: Tensor, mask: Tensor, turns: Tensor) -> Tensor:
        def heads(name: str, inputs: Tensor) -> Tensor:
            return self._linear(prefix + name, inputs).view(len(inputs), -1, self.drafter.head_size).transpose(0, 1)

        both = torch.cat([context, blocks])
        values = heads("attn_v", both)
        queries = _rotate(self._norm(f"{prefix}attn_q_norm", heads("attn_q", blocks)), turns[:, len(context) :])
        keys = _rotate(self._norm(f"{prefix}attn_k_norm", heads("attn_k", both)), turns)
        # Keys and values are repeated, since the kernels that save memory take no groups together with a mask.
        group = self.drafter.heads // self.drafter.kv_heads
        keys, values = (each.repeat_interleave(group, dim=0) for each in (keys.to(values.dtype), values))
        queries = queries.to(values.dtype)
        with sdpa_kernel(_ATTENTION_KERNELS):
            mixed = functional.scaled_dot_product_attention(queries[None], keys[None], values[None], mask)
        return self._linear(f"{prefix}attn_output", mixed[0].transpose(0, 1).flatten(1))

    def _convolve(self, part: str, side: int, value: Tensor, normed: Tensor) -> Tensor:
        """DFlash2 mixes each place with those before it in the block, on both sides of a layer's two parts."""
        if not (selector := self.drafter.selector):
            return value
        dynamic = self._linear(f"{part}_conv_proj", normed).view(*value.shape[:2], 2, selector.conv_kernel_size, -1)
        kernel = dynamic[:, :, side].repeat_interleave(selector.conv_group_size, dim=-1)
        kernel = kernel + self._weight(f"{part}_conv_base")[side]
        padded = functional.pad(value, (0, 0, selector.conv_kernel_size - 1, 0))
        earlier = padded.unfold(1, selector.conv_kernel_size, 1).flip(-1).transpose(-1, -2)
        return (kernel * earlier).sum(dim=2)

    def _weight(self, name: str) -> Tensor:
        return self.updates.get(name, self.weights[name])

    def _linear(self, stem: str, inputs: Tensor) -> Tensor:
        name = f"{stem}.weight"
        inputs = inputs.to(self.weights[name].dtype)
        outputs = functional.linear(inputs, self._weight(name).to(inputs.dtype))
        if name + DOWN in self.updates:
            down, up = (self.updates[name + factor].to(inputs.dtype) for factor in (DOWN, UP))
            outputs = outputs + functional.linear(functional.linear(inputs, down), up)
        return outputs

    def _norm(self, stem: str, inputs: Tensor) -> Tensor:
        gains = self._weight(f"{stem}.weight").float()
        return functional.rms_norm(inputs.float(), gains.shape, gains, self.drafter.norm_epsilon)


def rotations(drafter: Drafter, positions: Tensor) -> Tensor:
    """Rope's cosines and sines, as [2, position, pair]."""
    rope, size = drafter.rope, drafter.head_size
    given, pairs = rope.parameters, torch.arange(size // 2, device=positions.device)
    speeds: Tensor = rope.base ** (-2 * pairs / size)
    factor, trained = given.get("factor", 1), given.get("original_max_position_embeddings", 0)
    # Scaling slows each pair by `factor`, to the degree that `slowed` says.
    slowed, scale = torch.ones_like(speeds), 1.0
    if rope.scaling == "llama3":
        low, high = given["low_freq_factor"], given["high_freq_factor"]
        slowed = (high - trained * speeds / math.tau) / (high - low)
    elif rope.scaling == "yarn":
        turns = (given.get("beta_fast", 32), given.get("beta_slow", 1))
        first, last = (size / 2 * math.log(trained / (math.tau * count), rope.base) for count in turns)
        if given.get("truncate", True):
            first, last = math.floor(first), math.ceil(last)
        first, last = max(first, 0), min(last, size - 1)
        slowed, scale = (pairs - first) / max(last - first, 1e-3), given.get("attention_factor", yarn_scale(factor))
    angles = positions[:, None] * torch.lerp(speeds, speeds / factor, slowed.clamp(0, 1))
    return scale * torch.stack([angles.cos(), angles.sin()])


def _rotate(heads: Tensor, turns: Tensor) -> Tensor:
    (first, second), (cosines, sines) = heads.chunk(2, dim=-1), turns
    return torch.cat([first * cosines - second * sines, second * cosines + first * sines], dim=-1)
