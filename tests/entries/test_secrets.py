"""A diff shows the change, and no secret of any shape."""

import pytest

from specdec.errors import SpecdecError
from tests.support.entries import DFLASH, settings_with, with_drafting

RUN = "llama-server -m /m.gguf -c 400"
SWAP = "models:\n  a:\n    cmd: "
FILES = {
    "plain": f"{SWAP}{RUN} --api-key hunter2 -hft hunter3\n",
    "equals": f"{SWAP}{RUN} --api-key=hunter2,hunter3\n",
    "dash": f"{SWAP}{RUN} --api-key -hunter2\n",
    "quoted": f"{SWAP}'{RUN} --api-key ''my hunter \"2\" hunter'''\n",
    "escaped": f'{SWAP}"{RUN} --api-key \\"my\\\\\\" hunter\\""\n',
    "folded": f"{SWAP}{RUN} --api-key\n      hunter2\n",
    "json": f"""{SWAP}|\n      {RUN} --ui-config '{{"apiKey": "hunter2"}}' --draft-max 9\n""",
    "macro": f"macros:\n  key: hunter2\n{SWAP}{RUN} --api-key ${{key}}  # was hunter3\n",
    "env below": f"{SWAP}{RUN}\n    env: [HF_TOKEN=hunter2]\n",
    "one line": f"models:\n  a: {{cmd: {RUN}, env: [HF_TOKEN=hunter2, AUTH=hunter3]}}\n",
    "one line in all": f"{{apiKeys: [hunter2], models: {{a: {{cmd: {RUN}}}, b: {{cmd: docker -e hunter3}}}}}}\n",
    "variable": f"KEY=hunter2; {RUN} --api-key $KEY\n",
    "prefix": f"PASS=hunter2 LLAMA_API_KEY=hunter3 exec {RUN}\n",
    "default": f'{RUN} --api-key "${{NO_SUCH_KEY:-hunter2}}"\n',
    "joined quotes": f"""{RUN} --api-key 'it'"'"'s hunter'\n""",
    "own line": f"{RUN} --api-key \\\n  hunter==\n",
    "next command": f'{RUN} & curl -H "Authorization: Bearer hunter2" localhost\n',
    "address": f"{RUN} -mmu https://me:hunter2@example.invalid/a\n",
    "ini": "[a]\nm = /m.gguf\ndraft-max = 9 ; the key was hunter3\napi-key = hunter2",
}


def file_for(tmp_path, text):
    return settings_with(tmp_path / ("a.yaml" if "models:" in text else "config"), text)


@pytest.mark.parametrize("shape", FILES)
def test_a_diff_shows_no_secret(tmp_path, shape):
    old = file_for(tmp_path, FILES[shape])
    new = with_drafting(old, "a")
    diff = old.diff_to(new, "a")
    assert "hunter" not in diff and new.text.count("hunter") == old.text.count("hunter")
    assert "draft-dflash" in diff and "/models/d.gguf" in diff


def test_a_diff_has_only_the_changed_lines_and_hides_only_values(tmp_path):
    old = file_for(tmp_path, f"# mine\nexec {RUN} --port $PORT --api-key 400-gguf\necho done\n")
    shown = f"exec {RUN} --port $PORT --api-key [hidden]"
    assert old.diff_to(with_drafting(old), "a").splitlines()[2:] == ["@@ -2 +2 @@", f"-{shown}", f"+{shown} {DFLASH}"]


@pytest.mark.parametrize(
    "text",
    [
        f"{SWAP}{RUN} --api-key hunter2: x: y\n",
        f"{SWAP}{RUN} --api-key 'hunter2\n",
        f"{SWAP}docker run -e KEY=hunter2 image\n",
        f"macros:\n  m: --api-key hunter2 --spec-type ngram-mod\n{SWAP}{RUN} ${{m}}\n",
        f"{RUN} --api-key 'hunter2\n",
        f"{RUN}\n--api-key hunter2\n",
        "[a]\napi-key hunter2\n",
    ],
)
def test_a_refusal_quotes_no_secret(tmp_path, text):
    with pytest.raises(SpecdecError) as refusal:
        with_drafting(file_for(tmp_path, text), "a")
    assert "hunter" not in str(refusal.value)
