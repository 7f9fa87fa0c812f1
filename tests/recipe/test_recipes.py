"""Reading recipes, what they may do, and saving them."""

import json
import re
import tomllib

import jsonschema
import pytest

import specdec
from specdec.engines.options import SweepOptions
from specdec.errors import InputError
from specdec.recipe import schema, trust
from specdec.recipe.inputs import open_inputs
from specdec.recipe.job import Job
from specdec.recipe.reading import read_recipe
from specdec.recipe.saving import save_sweep_recipe
from specdec.results.permissions import PERMISSIONS
from specdec.sources.published import PUBLISHED_TARGETS
from tests.support import cli
from tests.support.models import DEMO, ROOT, SWA

RECIPES = ROOT / "recipes"
SHIPPED = sorted(path for path in RECIPES.rglob("*.toml") if "out" not in path.relative_to(RECIPES).parts)
SCHEMA = json.loads((RECIPES / "recipe.schema.json").read_text())


@pytest.fixture
def recipe(tmp_path):
    def write(text):
        (tmp_path / "repo").mkdir(exist_ok=True)
        (path := tmp_path / "repo" / "r.toml").write_text(text)
        return path

    return write


@pytest.mark.parametrize("path", SHIPPED, ids=lambda path: path.stem)
def test_a_shipped_recipe_is_valid_and_says_whether_it_was_run(path):
    text = path.read_text()
    jsonschema.validate(tomllib.loads(text), SCHEMA)
    assert re.search(r"(?m)^# Status: (run|not run)\b", text)
    assert (path.parent / re.match(r"#:schema (.+)", text)[1]).samefile(RECIPES / "recipe.schema.json")
    needed = {step.permission for step in trust.needed_permissions(read_recipe(path), path)}
    assert needed == ({"programs"} if path.stem == "two-engine-versions" else set())


def test_every_pair_of_dflashs_authors_has_a_recipe():
    recipes = map(read_recipe, (RECIPES / "published").glob("*.toml"))
    pairs = {drafter: target for drafter, target in PUBLISHED_TARGETS.items() if drafter.startswith("z-lab/")}
    assert {recipe.drafter: recipe.target for recipe in recipes} == pairs


def test_the_shipped_schema_is_current():
    assert schema.json_schema() == SCHEMA, "Write it anew, as CONTRIBUTING.md says."
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"sweep": {"nmax": [2]}}, SCHEMA)


def test_a_recipe_can_say_all_that_the_commands_can():
    keys = {key for table in (schema.Recipe, schema.ConvertTable, schema.SweepTable) for key in table.model_fields}
    assert SweepOptions.model_fields.keys() - keys == {"drafters", "fresh", "entry", "typed_flags"}


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ('# n_mx\ndrafter = "d"\n\n[sweep]\nn_mx = [\n 2,\n]', "line 5: sweep.n_mx: no such key. Did you mean n_max?"),
        (
            'drafter = "d"\nsweep = { Max-Tokens = 9 }',
            "line 2: sweep.Max-Tokens: no such key. Did you mean max_tokens?",
        ),
        ('drafter = "d"\n[swep]\nn_max = [2]', "line 2: swep: no such key. Did you mean sweep?"),
        (
            'drafter = "d"\n[sweep]\nquant = "f16"',
            "line 3: sweep.quant: no such key. Did you mean quant, under [convert]?",
        ),
        ('[sweep]\ntarget = "t"', "line 2: sweep.target: no such key. Did you mean target, at the top?"),
        ('drafter = "d"\n[sweep]\nmax_tokens = "9"', "line 3: sweep.max_tokens: It should be a valid integer"),
        ('drafter = "d"\n[sweep]\npasses = 1', "line 3: sweep.passes: It should be greater than or equal to 2"),
        ('drafter = "d"\n[sweep]\nn_max = "auto"\npasses = 2', "line 4: sweep.passes: --n-max auto chooses"),
        ('drafter = "d"\n[sweep]\nn_max = [0]', "line 3: sweep.n_max: "),
        ('drafter = "d"\n[convert]\nquant = "q9"', "line 3: convert.quant: 'q9' is not a GGUF type"),
        ('drafter = "d"\n[sweep]\n[require]\nacceptance = 60', "line 4: require.acceptance: It should be less"),
        ('drafter = "d"\n[require]\nspeedup = 1.2', "line 2: require: It needs a [sweep] table"),
        ('drafter = "d\\u0000"', "line 1: drafter: It is empty, or holds a NUL"),
        ("", "drafter: Name a drafter"),
        ('drafter = "d"\n[convert]\ndraft_vocab = "32k"', "line 3: convert.draft_vocab: '32k' is not a number of rows"),
        ('drafter = "d"\n[convert]\nprompts = "p.json"', "line 3: convert.prompts: a conversion's prompts only choose"),
        ('[sweep]\nprompts = "http://localhost:1"', "line 2: sweep.prompts: What an address gives can't be pinned"),
        ("format = 2", "newer specdec"),
        ('drafter = "C:\\models"', "single quotes"),
    ],
)
def test_a_mistake_gets_its_line_and_its_remedy(recipe, text, problem):
    with pytest.raises(InputError) as error:
        read_recipe(recipe(text))
    assert problem in str(error.value)


OVERSTEPS = [
    ("programs", '[sweep]\nservers = ["./server"]'),
    ("programs", '[sweep]\npythons = ["./server"]'),
    ("urls", '[sweep]\nurls = ["http://127.0.0.1:9"]'),
    *(
        ("flags", f"[sweep]\nengine_flags = {json.dumps(flags.split())}")
        for flags in (
            *("--host 0.0.0.0", "--port=80", "--rpc 127.0.0.1:9", "--path /", "--tools all", "--log-file x"),
            *("--slot_save_path x", "-lcd x", "--lora x", "--mmproj-url x", "-t --log-prompts-dir x", "--new-flag"),
            *("--ctx-size=1", "-c 1 -- x", "--spec-type suffix:suffix_corpus=x", "--spec-synth-len 3"),
        )
    ),
    ("flags", '[sweep]\nvary = { log-prompts-dir = ["x"] }'),
    ("flags", "[sweep]\nvary = { agent = [false, true] }"),
    ("flags", '[sweep]\nvary = { mlock = ["--agent"] }'),
    ("flags", '[sweep]\nvary = { p-min = ["0.5 --spec-type x"] }'),
    ("flags", '[sweep]\nvary = { p-min = ["0.5,suffix_corpus=x"] }'),
    ("paths", '[sweep]\nprompts = "../private.txt"'),
    ("paths", '[sweep]\nprompts = "~/private.txt"'),
    ("paths", '[sweep]\nprompts = "link.txt"'),
    ("paths", '[convert]\ndraft_vocab = 9\nprompts = "../private.txt"'),
    ("paths", '[convert]\ndraft_vocab = ["full", "../rows.json"]'),
    ("paths", 'target = "../private.txt"'),
    ("paths", '[sweep]\ndraft_models = [".."]'),
    ("paths", '[sweep]\noutput = "../../r.toml"'),
    ("paths", '[sweep]\noutput = "~/result.json"'),
    ("paths", '[convert]\noutput = "../x.gguf"'),
    ("paths", '[convert]\noutput = "OUTSIDE/x.gguf"'),
    ("paths", '[convert]\noutput = "linked/x.gguf"'),
    ("paths", '[convert]\noutput = "."'),
]


@pytest.mark.parametrize(("permission", "text"), OVERSTEPS)
def test_an_overstep_is_refused_before_anything_happens(recipe, tmp_path, permission, text):
    path = recipe(f'drafter = "./d"\n{text.replace("OUTSIDE", str(tmp_path))}')
    (tmp_path / "private.txt").write_text("private")
    (path.parent / "link.txt").symlink_to(tmp_path / "private.txt")
    (path.parent / "out" / "r").mkdir(parents=True)
    (path.parent / "out" / "r" / "linked").symlink_to(tmp_path)
    before = sorted(tmp_path.rglob("*"))
    with pytest.raises(InputError, match=f"--allow {permission}$"):
        specdec.run(path, allow=[other for other in PERMISSIONS if other != permission])
    assert sorted(tmp_path.rglob("*")) == before
    trust.require_allowed(read_recipe(path), path, None, [permission])


@pytest.mark.parametrize("link", ["out", "out/r"])
def test_an_output_folder_that_is_a_link_is_refused(recipe, tmp_path, link):
    path = recipe('drafter = "./d"')
    (path.parent / link).parent.mkdir(exist_ok=True)
    (path.parent / link).symlink_to(tmp_path)
    assert "through the link" in cli.specdec_json("run", path, status=2)["error"]["detail"]


def test_a_recipes_name_cannot_widen_its_output_folder(tmp_path):
    assert trust.default_folder(tmp_path / "...toml") == tmp_path / "out" / "...toml"


def test_a_windows_share_is_not_even_looked_at(recipe):
    path = recipe("drafter = '\\\\host\\share\\d.gguf'")
    assert [step.permission for step in trust.needed_permissions(read_recipe(path), path)] == ["paths"]


def test_tuning_flags_and_models_elsewhere_need_no_permission(recipe):
    path = recipe(
        f'drafter = "{DEMO}"\n[sweep]\nengine_flags = ["-ngl", "-1", "--n_cpu_moe", "4", "-ot", "exps=CPU"]\n'
        'vary = { p-min = [0, 0.5], cache-type = ["q8_0"], tap-shift = [0, 1], flash-attn = ["on"] }'
    )
    assert not list(trust.needed_permissions(read_recipe(path), path))


def test_a_saved_recipe_gives_back_the_sweeps_options(smol_folder, tmp_path):
    (prompts := tmp_path / "my prompts.txt").write_text("Hello")
    options = SweepOptions(
        drafters=[DEMO, SWA],
        target=smol_folder,
        prompts=prompts,
        system='Say "hi"\n\\',
        quant=["q8_0", "f16"],
        causal=False,
        n_max="2,4",
        vary={"p-min": [0, 0.5]},
        temperature=0.7,
        thinking=False,
        budget="5m",
        engine_flags=["-t", "1", "--reasoning-budget-message", ""],
    )
    save_sweep_recipe(options, path := tmp_path / "r.toml")
    recipe = read_recipe(path)
    assert recipe.sweep.prompts == "./my prompts.txt" and recipe.target.startswith("../")
    again = Job(recipe, tmp_path, open_inputs(recipe, tmp_path, {}), [], [], []).options
    resolved = {"drafters": [path.resolve() for path in again.drafters], "target": again.target.resolve()}
    assert again.model_copy(update=resolved) == options


def test_saving_keeps_passwords_out_and_other_files_as_they_are(tmp_path):
    options = SweepOptions(urls=["http://ann:word@127.0.0.1:9/v1"])
    save_sweep_recipe(options, tmp_path / "r.toml")
    save_sweep_recipe(options, tmp_path / "r.toml")
    assert read_recipe(tmp_path / "r.toml").sweep.urls == ["http://127.0.0.1:9/v1"]
    (tmp_path / "mine.toml").write_text("# mine")
    with pytest.raises(InputError, match="no record of writing it"):
        save_sweep_recipe(options, tmp_path / "mine.toml")


def test_saving_what_toml_cannot_hold_is_refused(tmp_path):
    with pytest.raises(InputError, match="not UTF-8"):
        save_sweep_recipe(SweepOptions(urls=["http://127.0.0.1:9"], system="caf\udce9"), tmp_path / "r.toml")
    assert not (tmp_path / "r.toml").exists()
