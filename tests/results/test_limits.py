"""Result files that stand for more than they look, or were tampered with."""

import json
import random
from contextlib import suppress

import pytest

import specdec
from specdec.errors import InputError, SpecdecError
from tests.support.results import make_result

RESULTS = {
    "deep": (make_result().model_dump_json()[:-1] + ', "x":' + "[" * 600 + "]" * 600 + "}", "nested more than 20"),
    "lists": (json.dumps({"trials": [[]] * 500_000}), "holds more than"),
    "values": (json.dumps({"trials": [0] * 3_000_002}), "holds more than"),
}


@pytest.mark.parametrize("name", RESULTS)
def test_a_result_beyond_a_limit_is_refused(tmp_path, name):
    text, message = RESULTS[name]
    (file := tmp_path / "r.json").write_text(text)
    with pytest.raises(InputError, match=message):
        specdec.report(file)


def test_a_model_given_as_a_result_is_not_read(tmp_path):
    with (file := tmp_path / "model.gguf").open("wb") as model:
        model.truncate(60 * 10**6)
    with pytest.raises(InputError, match="too large"):
        specdec.export(file)


def test_a_result_with_impossible_figures_is_judged_or_refused(tmp_path):
    chance, file, judged = random.Random(3), tmp_path / "r.json", 0
    for _ in range(300):
        stored = make_result().model_dump(mode="json")
        for trial in chance.sample(stored["trials"], 2):
            for holder in chance.choice([[trial], trial["samples"]]):
                key = chance.choice([key for key, value in holder.items() if isinstance(value, int | float | list)])
                holder[key] = [] if isinstance(holder[key], list) else chance.choice([0, -1, 10**9])
            trial["error"] = chance.choice([None] * 5 + ["it crashed"])
        file.write_text(json.dumps(stored))
        with suppress(SpecdecError):
            specdec.report(file)
            judged += bool(specdec.export(file))
    assert judged > 150
