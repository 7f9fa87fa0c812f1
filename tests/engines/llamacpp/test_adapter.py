"""What a sweep prepares or refuses once it knows its engine, before it starts one."""

import pytest

import specdec
from specdec.engines.options import parse_options
from specdec.errors import RefusedError
from specdec.formats.reader import read_drafter
from specdec.search.sweep import prepared_sweep
from specdec.sources.resolve import open_source
from tests.support.fake_builds import CURRENT, fake_build
from tests.support.models import DEMO


@pytest.mark.parametrize(
    "options",
    [{"engine_flags": ["-sm", "layer", "--split_mode", "tensor"]}, {"vary": {"split-mode": ["tensor"]}}],
)
def test_a_split_that_would_crash_is_refused(options, smol_gguf, tmp_path):
    with pytest.raises(RefusedError, match="split by tensor"):
        specdec.sweep(DEMO, smol_gguf, server=fake_build(tmp_path / "build", CURRENT), **options)


@pytest.mark.parametrize("is_converted", [False, True])
def test_self_contained_gives_the_drafter_its_own_tables(is_converted, smol_gguf, tmp_path):
    options = parse_options(
        drafters=specdec.convert(DEMO, smol_gguf).output if is_converted else DEMO,
        target=smol_gguf,
        servers=fake_build(tmp_path / "build", CURRENT),
        engine_flags=["-sm", "tensor"],
        self_contained=True,
    )
    with prepared_sweep(options, False) as sweep:
        (drafter,) = {setting.drafter for setting in sweep.prepared.plan.settings if setting.n_max}
    assert "token_embd.weight" in read_drafter(open_source(drafter)).tensors
