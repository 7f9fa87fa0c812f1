"""specdec inspect."""

from tests.support.cli import specdec as run
from tests.support.cli import specdec_json
from tests.support.dialects import in_dialect
from tests.support.models import DEMO_EXL3


def test_inspect_tells_a_drafter_from_a_target(sound, smol_gguf, tmp_path):
    fork = specdec_json("inspect", in_dialect(sound, tmp_path / "x.gguf", "dflash-draft"))
    assert (fork["role"], fork["details"]["dialect"]) == ("drafter", "dflash-draft")
    assert (fork["details"]["target_layer_ids"], fork["details"]["sliding_layers"]) == ([1, 5, 9], [0])
    target = specdec_json("inspect", smol_gguf)
    assert (target["role"], target["layers"], target["details"]["has_mtp"]) == ("target", 30, False)
    assert "loads in          exllamav3" in run("inspect", DEMO_EXL3).stdout
