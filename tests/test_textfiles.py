"""Recipes and configs, as editors and PowerShell save them, give what clean ones give."""

import pytest

import specdec
from specdec.recipe.reading import read_recipe
from tests.support.models import ROOT, header_of, make_drafter

pytestmark = pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])


def resave(source, path, encoding):
    path.write_bytes(("\n" + source.read_text() + "\n\n").replace("\n", "\r\n").encode(encoding))
    return path


def test_a_recipe(tmp_path, encoding):
    clean = ROOT / "recipes" / "demo.toml"
    assert read_recipe(resave(clean, tmp_path / "私の recipe.toml", encoding)) == read_recipe(clean)


def test_configs(tiny_target, tmp_path, encoding):
    def network():
        values = header_of(specdec.convert(drafter, tiny_target).output).values
        return {key: value for key, value in values.items() if not key.startswith("specdec.")}

    drafter = make_drafter(tmp_path / "drafter")
    clean = network()
    for config in (drafter / "config.json", tiny_target / "config.json", tiny_target / "tokenizer_config.json"):
        resave(config, config, encoding)
    assert network() == clean
