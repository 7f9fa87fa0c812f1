"""Recipes that are far from any that a person writes."""

import pytest

from specdec.errors import InputError
from specdec.recipe.reading import read_recipe


def test_hundreds_of_wrong_keys_get_the_first_ones_lines(tmp_path):
    (recipe := tmp_path / "r.toml").write_text("".join(f"key{number} = 1\n" for number in range(2000)))
    with pytest.raises(InputError) as refusal:
        read_recipe(recipe)
    assert [line.split(": ")[:2] for line in refusal.value.detail.splitlines()] == [
        [f"line {n + 1}", f"key{n}"] for n in range(20)
    ]


def test_a_file_without_an_end_is_refused(tmp_path):
    (recipe := tmp_path / "r.toml").symlink_to("/dev/zero")
    with pytest.raises(InputError, match=r"at most 1\.0 MB"):
        read_recipe(recipe)


@pytest.mark.parametrize("line", ["{} = 1", "[{}]", "x = {{ {} = 1 }}"])
def test_a_key_of_very_many_parts_is_refused(tmp_path, line):
    (recipe := tmp_path / "r.toml").write_text(line.format(" . ".join(["a", "'b c'", r'"d\""'] * 11)))
    with pytest.raises(InputError, match="more than 32 parts"):
        read_recipe(recipe)
