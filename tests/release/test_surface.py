"""Every flag, function, field and exit code of the release is still there."""

import inspect
import json
import typing

import pytest
import typer
from pydantic import TypeAdapter

import specdec
from specdec.cli.main import app
from tests.release.recording import STORED, assert_as_released
from tests.support import cli
from tests.support.models import DATA, DEMO, ROOT
from tests.support.openai_server import stand_in

FUNCTIONS = {name: value for name in specdec.__all__ if inspect.isfunction(value := getattr(specdec, name))}
SWEEP_KEYWORDS = {
    **dict.fromkeys(["drafter", "target_weights", "draft_model", "eagle3"], DEMO),
    **{"methods": "dflash,ngram", "quant": ["bf16"], "causal": True, "self_contained": True, "bits": 4},
    **{"prompts": DATA / "prompts.json", "system": "Be brief.", "max_tokens": 8, "temperature": 0.5, "top_p": 0.9},
    **{"thinking": False, "depth": 64, "concurrency": 2, "context": 512, "budget": "1m", "passes": 2, "fresh": True},
    **{"n_max": [2, 4], "vary": {"p-min": [0, 0.5]}, "engine": "llama-server", "engine_flags": ["-t", "1"]},
    **{"server": ["llama-server"], "python": ["python"]},
}


def default_of(parameter):
    return None if parameter.default in ((), []) else parameter.default


def parameters_of(command):
    found = {name: parameters_of(inner) for name, inner in getattr(command, "commands", {}).items()}
    for place, parameter in enumerate(sorted(command.params, key=lambda each: each.param_type_name)):
        facts = {
            "value": not getattr(parameter, "is_flag", False),
            "repeats": parameter.multiple or parameter.nargs == -1,
            "required": parameter.required,
            "default": default_of(parameter),
        }
        if parameter.param_type_name == "argument":
            found[f"argument {place + 1}"] = facts | {"name": parameter.metavar or parameter.name.upper()}
        else:
            found |= {spelling: facts.copy() for spelling in (*parameter.opts, *parameter.secondary_opts)}
    return found


def arguments_of(function):
    return {
        name: ({"required": True} if argument.default is argument.empty else {"default": default_of(argument)})
        | ({} if argument.kind is argument.KEYWORD_ONLY else {"position": place})
        for place, (name, argument) in enumerate(inspect.signature(function).parameters.items())
        if argument.kind is not argument.VAR_KEYWORD
    }


def keys_of(schema, node=None, within=()):
    node = schema if node is None else node
    if kind := node.get("$ref", "").rpartition("/")[2]:
        return {} if kind in within else keys_of(schema, schema["$defs"][kind], (*within, kind))
    keys = {name: keys_of(schema, inner, within) for name, inner in node.get("properties", {}).items()}
    for inner in (*node.get("anyOf", ()), node.get("items"), node.get("additionalProperties")):
        keys |= keys_of(schema, inner, within) if isinstance(inner, dict) else {}
    return keys


def test_commands_and_flags():
    assert_as_released("flags", parameters_of(typer.main.get_command(app)))


def test_python_names_and_arguments():
    names = {name: arguments_of(FUNCTIONS[name]) if name in FUNCTIONS else {} for name in specdec.__all__}
    assert_as_released("functions", names)


def test_fields_of_the_returned_types():
    types = {name: typing.get_type_hints(each)["return"] for name, each in FUNCTIONS.items() if name != "listening"}
    assert_as_released("returned", {name: keys_of(TypeAdapter(kind).json_schema()) for name, kind in types.items()})


def test_keys_of_a_recipe():
    assert_as_released("recipe-keys", keys_of(json.loads((ROOT / "recipes" / "recipe.schema.json").read_text())))


def test_sweep_takes_its_keywords(tmp_path):
    """A sweep that accepts its options gets as far as refusing a folder for its result."""

    def refusal(**options):
        with pytest.raises((specdec.SpecdecError, TypeError)) as caught:
            specdec.sweep(output=tmp_path, **options)
        return str(caught.value)

    assert str(tmp_path) in refusal() != refusal(no_such_keyword=1)
    with stand_in("vllm") as server:
        keywords = SWEEP_KEYWORDS | {"url": [server.url]}
        assert {key: refusal(**{key: value}) for key, value in keywords.items()} == dict.fromkeys(keywords, refusal())


def test_exit_codes_and_the_error_object(hub, tmp_path):
    (interrupter := tmp_path / "llama-server").write_text("#!/bin/sh\nkill -INT $PPID\n")
    interrupter.chmod(0o755)
    failures = [
        (1, ["export", STORED / "exllama.json", "--for", "llama-server"]),
        (2, ["inspect", "--no-such-flag"]),
        (2, ["inspect", tmp_path / "absent.gguf"]),
        (3, ["inspect", "lab/not-cached"]),
        (130, ["doctor", "--server", interrupter]),
    ]
    for status, arguments in failures:
        printed = cli.specdec_json(*arguments, status=status, env=hub.env | {"HF_HUB_OFFLINE": "1"})
        assert printed["error"].keys() >= {"message", "detail", "fix"}
