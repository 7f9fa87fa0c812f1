"""Finding the drafters for a target."""

import pytest

import specdec
from tests.support.cli import specdec as run
from tests.support.cli import specdec_json
from tests.support.dialects import in_dialect
from tests.support.lettered import TOKENS, lettered_drafter, lettered_target
from tests.support.models import DEMO, edit_json, make_drafter
from tests.support.serving_build import hollow_gguf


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


@pytest.mark.parametrize("on_the_hub", [True, False])
def test_the_drafters_beside_a_target_are_listed(hub, smol_gguf, tmp_path, on_the_hub):
    folder = tmp_path / "models"
    folder.mkdir()
    (folder / "smol-F16.gguf").symlink_to(smol_gguf)
    specdec.convert(DEMO, smol_gguf, quant="f16", output=folder / "dflash-smol-F16.gguf")
    for name in ("mtp-smol-F16.gguf", "eagle3-smol-F16.gguf", "other-Q8_0.gguf", "mtp-other-Q8_0.gguf"):
        (folder / name).touch()
    if on_the_hub:
        hub.publish("org/smol-GGUF", folder)
    place, target = ("org/smol-GGUF", "org/smol-GGUF:F16") if on_the_hub else (folder, folder / "smol-F16.gguf")
    answer = specdec_json("fetch", "--target", target, env=hub.env)
    assert [found["name"] for found in answer["drafters"]] == [f"{place}/dflash-smol-F16.gguf"]
    assert answer["unread"] == [f"{place}/{method}-smol-F16.gguf" for method in ("eagle3", "mtp")]


def test_what_lies_beside_a_target_is_known_by_its_content(tmp_path):
    folder = tmp_path / "models"
    folder.mkdir()
    target = lettered_target(folder / "target.gguf")
    converted = specdec.convert(lettered_drafter(tmp_path / "drafter"), target, output=folder).output
    small = hollow_gguf(folder / "small.gguf", depth=0, tokens=TOKENS)
    hollow_gguf(folder / "other-family.gguf", depth=0, tokens=TOKENS[::-1])
    (folder / "stranger.gguf").write_text("not a model")
    found = specdec.fetch(target=target)
    assert [(each.name, each.method) for each in found.drafters] == [(str(converted), "dflash"), (str(small), "draft")]
    assert found.unread == []


def test_a_target_is_searched_for_without_its_quantisers_prefix(hub, original, tiny_target):
    hub.publish("quantiser/Maker_Tiny-1B-Base", tiny_target)
    hub.publish("a/Tiny-1B-DFlash", original)
    answer = specdec_json("fetch", "--target", "quantiser/Maker_Tiny-1B-Base", env=hub.env)
    assert [found["name"] for found in answer["drafters"]] == ["a/Tiny-1B-DFlash"]


def test_a_drafter_for_a_related_model_comes_last(hub, original, tiny_target):
    hub.publish("maker/Tiny-1B-Chat", tiny_target)
    for owner, base in (("a", b"maker/Tiny-1B"), ("b", b"maker/Tiny-1B-Chat")):
        hub.publish(f"{owner}/Tiny-1B-Chat-DFlash", original, **{"README.md": b"---\nbase_model: %b\n---\n" % base})
    first, second = run("fetch", "--target", "maker/Tiny-1B-Chat", env=hub.env).stdout.split("a/Tiny-1B-Chat-DFlash")
    assert "b/Tiny-1B-Chat-DFlash" in first
    assert ("related" in first, "related" in second) == (False, True)
