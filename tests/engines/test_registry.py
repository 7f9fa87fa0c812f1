"""Which engine takes which option."""

import pytest

import specdec
from specdec.errors import InputError
from tests.support.models import DEMO


@pytest.mark.parametrize(("options", "message"), [({"bits": 4}, "--quant"), ({"pythons": "python"}, "--python")])
def test_another_engines_option_is_refused(options, message, smol_gguf):
    with pytest.raises(InputError, match=message):
        specdec.sweep(DEMO, smol_gguf, engine="llama-server", **options)
