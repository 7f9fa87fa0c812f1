"""The model card of a converted drafter."""

from collections.abc import Mapping, Sequence

import yaml

from specdec.publish.reports.markdown import escaped

SIGNATURE = "<!-- Written by specdec, which replaces this file while this line is here. -->"


def render_card(title: str, kind: str, base_models: Sequence[str], facts: Mapping[str, str]) -> str:
    """`kind` is gguf or exl3."""
    metadata: dict[str, object] = {"base_model": list(base_models)} if base_models else {}
    if len(base_models) > 1:  # or the Hub takes it for a merge
        metadata["base_model_relation"] = "quantized"
    metadata["tags"] = ["dflash", "speculative-decoding", "draft-model", kind]
    lines = [
        f"---\n{yaml.safe_dump(metadata, sort_keys=False)}---",
        SIGNATURE,
        f"\n# {escaped(title)}\n",
        "A DFlash drafter for speculative decoding. It speeds up its target and generates nothing by itself.",
        "The original drafter's licence applies.\n",
        "| Provenance | |\n| --- | --- |",
        *(f"| {label} | {escaped(value)} |" for label, value in facts.items()),
    ]
    return "\n".join(lines) + "\n"
