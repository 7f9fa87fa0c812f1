"""Compare with a golden file, or write it."""

import json
import os
import re
from pathlib import Path

import yaml

from tests.support.models import DATA, DEMO

RECORDING = os.environ.get("SPECDEC_TEST_RECORD") == "1"
GOLDEN = Path(__file__).parent / "golden"
STORED = GOLDEN / "stored"


class Dumper(yaml.SafeDumper):
    def represent_scalar(self, tag, value, style=None):
        return super().represent_scalar(tag, value, "|" if "\n" in value else style)


def without_additions(value, golden):
    if isinstance(value, dict) and isinstance(golden, dict):
        return {key: without_additions(value[key], golden[key]) for key in golden if key in value}
    if isinstance(value, list) and isinstance(golden, list) and len(value) == len(golden):
        return list(map(without_additions, value, golden))
    return value


def assert_as_released(name, value):
    file = GOLDEN / f"{name}.yaml"
    if RECORDING:
        file.parent.mkdir(exist_ok=True)
        text = yaml.dump(value, Dumper=Dumper, default_flow_style=None, sort_keys=False, allow_unicode=True, width=120)
        file.write_text(text, encoding="utf-8")
    golden = yaml.safe_load(file.read_bytes())
    assert without_additions(value, golden) == golden


def field_names(value):
    """The keys at every depth, without their values. A list has those of all its items."""
    if isinstance(value, list):
        return {key: inner for item in value for key, inner in field_names(item).items()}
    return {key: field_names(inner) for key, inner in value.items()} if isinstance(value, dict) else {}


def neutral(value, places):
    """The same JSON on any machine. `places` maps this one's paths and addresses to what stands for them."""
    text = json.dumps(value)
    places = {DEMO.parent: "/models", DATA: "/models", os.environ["SPECDEC_HOME"]: "/cache"} | places
    for place in sorted(places, key=lambda place: -len(str(place))):
        text = text.replace(str(place), places[place])
    # The cache's layout is not a promise, so its folders are only told apart.
    for number, folder in enumerate(dict.fromkeys(re.findall(r'/cache/[^"\s]+/', text)), 1):
        text = text.replace(folder, f"/cache/{number}/")
    return json.loads(text)
