"""fetch, with the real Hub client: against the real Hub, and against a local one for its faults."""

from pathlib import Path

import pytest

from tests.support.cli import specdec, specdec_json
from tests.support.models import DEMO, SMOL_REPO, SWA, header_of

WEIGHTS = "model.safetensors"


@pytest.fixture
def pair(hub, smol_folder):
    metadata = {path.name: path.read_bytes() for path in smol_folder.glob("*.json")}
    hub.publish("org/target", **metadata, **{WEIGHTS: bytes(1000)})
    return hub.publish("org/drafter", SWA, **{"README.md": b"It needs the target model `org/target`."})


def test_the_real_hub_gives_only_the_targets_metadata(internet, tmp_path):
    fetched = specdec_json("fetch", DEMO, env={"HF_HUB_CACHE": str(tmp_path)})
    assert fetched["target"]["reference"] == f"{SMOL_REPO}@{fetched['target']['commit']}"
    assert "base_model" in fetched["target_found_by"]
    names = {path.name for path in tmp_path.glob("*/snapshots/*/*")}
    assert names >= {"config.json", "tokenizer.json", "tokenizer_config.json", "generation_config.json"}
    assert WEIGHTS not in names


@pytest.mark.parametrize("gives_sizes", [True, False])
def test_a_fetched_pair_works_offline(hub, pair, gives_sizes):
    hub.gives_sizes = gives_sizes
    fetched = specdec_json("fetch", "org/drafter", env=hub.env)
    assert (fetched["drafter"]["commit"], fetched["target"]["name"]) == (pair, "org/target")
    assert Path(fetched["drafter"]["files"][-1]).read_bytes() == (SWA / WEIGHTS).read_bytes()
    assert hub.bytes_sent(WEIGHTS) < (SWA / WEIGHTS).stat().st_size + 10_000

    hub.status = 503
    assert specdec_json("fetch", "org/drafter", env=hub.env) == fetched
    converted = specdec_json("convert", "org/drafter", env=hub.env | {"HF_HUB_OFFLINE": "1"})
    assert header_of(converted["output"]).get("specdec.drafter", str) == f"org/drafter@{pair}"


def test_a_revision_stays_pinned_when_the_repository_changes(hub, pair):
    newer = hub.publish("org/drafter", DEMO)
    for name, commit in ((f"org/drafter@{pair}", pair), ("org/drafter", newer)):
        assert specdec_json("fetch", name, "--target", "org/target", env=hub.env)["drafter"]["commit"] == commit


def test_a_cut_download_resumes_in_the_next_run(hub, pair):
    specdec_json("verify", "org/drafter", env=hub.env)
    hub.sent.clear()
    hub.allowance = 6_000_000
    assert "resume" in specdec_json("fetch", "org/drafter", env=hub.env, status=3)["error"]["fix"]
    hub.allowance = None
    fetched = specdec_json("fetch", "org/drafter", env=hub.env)
    assert Path(fetched["drafter"]["files"][-1]).read_bytes() == (SWA / WEIGHTS).read_bytes()
    assert hub.bytes_sent(WEIGHTS) == (SWA / WEIGHTS).stat().st_size


def test_a_gguf_target_costs_only_its_header(hub, pair, smol_gguf):
    with smol_gguf.open("rb") as file:
        hub.publish("org/quants", **{"m-F16.gguf": file.read(), "m-Q2_K.gguf": b""})
    specdec_json("fetch", "org/drafter", "--target", "org/quants:f16", env=hub.env)
    assert hub.bytes_sent("m-F16.gguf") < 4_000_000
    offline = hub.env | {"HF_HUB_OFFLINE": "1"}
    assert specdec_json("convert", "org/drafter", "--target", "org/quants:f16", env=offline)["size_bytes"]


def test_the_table_of_published_drafters_names_the_target(hub, pair):
    hub.publish("z-lab/Qwen3-4B-DFlash-b16", SWA)
    hub.commits["Qwen/Qwen3-4B", "main"] = commit, _ = hub.commits["org/target", "main"]
    hub.commits["Qwen/Qwen3-4B", commit] = hub.commits["org/target", "main"]
    done = specdec("fetch", "z-lab/Qwen3-4B-DFlash-b16", env=hub.env)
    assert "The target is Qwen/Qwen3-4B, going by the table" in done.stderr


def test_an_unknown_target_is_asked_for():
    assert "--target" in specdec_json("fetch", SWA, status=2)["error"]["fix"]


@pytest.mark.parametrize(
    ("name", "named"),
    [
        ("org/drafter", "org/target is gated"),
        ("org/absent", "neither a local path nor a repository"),
        ("z-lab/Qwen3.5-9B-DFlsh", "Did you mean z-lab/Qwen3.5-9B-DFlash?"),
        ("org/drafter@v9", "no such revision"),
        ("org/drafter/model.safetensor", "Did you mean org/drafter/model.safetensors?"),
    ],
)
def test_each_refusal_has_its_own_message(hub, pair, name, named):
    hub.gated.add("org/target")
    done = specdec("fetch", name, env=hub.env)
    assert done.returncode == 2
    assert named in done.stderr


def test_offline_without_a_cache(hub):
    error = specdec_json("fetch", "org/drafter", env=hub.env | {"HF_HUB_OFFLINE": "1"}, status=3)["error"]
    assert "HF_HUB_OFFLINE" in error["message"]
