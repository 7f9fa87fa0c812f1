"""Finding the drafters for a target."""

from tests.support.cli import specdec as run
from tests.support.cli import specdec_json
from tests.support.dialects import in_dialect
from tests.support.models import edit_json, make_drafter


def test_the_drafters_for_a_target_are_listed(hub, original, sound, tiny_target, tmp_path):
    edit_json(tiny_target / "config.json", mtp_num_hidden_layers=1)
    hub.publish("Qwen/Qwen3.6-27B", tiny_target)
    hub.publish("z-lab/Qwen3.6-27B-DFlash", original)
    hub.publish(
        "a/Qwen3.6-27B-DFlash-GGUF", **{"x.gguf": in_dialect(sound, tmp_path / "x.gguf", "dflash-draft").read_bytes()}
    )
    hub.publish("a/Qwen3.6-27B-DFlash-narrow", make_drafter(tmp_path / "narrow", hidden_size=32))
    hub.publish("a/Qwen3.6-27B-DSpark-empty", **{"README.md": b""})
    hub.publish("a/another-DFlash", original)
    answer = specdec_json("fetch", "--target", "Qwen/Qwen3.6-27B", env=hub.env)
    assert [(d["name"], d["official"], d["needs_repair"]) for d in answer["drafters"]] == [
        ("z-lab/Qwen3.6-27B-DFlash", True, False),
        ("a/Qwen3.6-27B-DFlash-GGUF/x.gguf", False, True),
    ]
    assert (answer["has_mtp"], answer["unread"]) == (True, ["a/Qwen3.6-27B-DSpark-empty"])
    assert "has an MTP head" in run("fetch", "--target", "Qwen/Qwen3.6-27B", env=hub.env).stdout
    assert run("fetch").returncode == 2
