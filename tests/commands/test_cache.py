import re
import shutil
from pathlib import Path

import specdec
from specdec.commands import cache
from tests.support.cli import specdec_json
from tests.support.models import DEMO, ROOT


def test_the_cache_shows_and_frees_one_kind(smol_folder, home):
    drafter = Path(specdec.convert(DEMO, smol_folder).output)
    size = sum(file.stat().st_size for file in drafter.parent.iterdir())
    (home / "mine.txt").write_text("not specdec's")
    assert {kind["name"]: kind["size_bytes"] for kind in specdec_json("cache")["kinds"]}["drafters"] == size
    assert specdec_json("cache", "--clear", "targets")["freed_bytes"] == 0
    assert "engines" in specdec_json("cache", "--clear", "drafters,../..", status=2)["error"]["fix"]
    assert specdec_json("cache", "--clear", "all")["freed_bytes"] >= size
    assert (drafter.exists(), (home / "mine.txt").exists()) == (False, True)


def test_every_folder_that_is_written_can_be_cleared():
    source = "".join(path.read_text() for path in (ROOT / "specdec").rglob("*.py"))
    written = set(re.findall(r'\bcache_path\(\s*"([\w-]+)"', source))
    assert (
        {"drafters", "results"}
        < written - {"locks"}
        <= {folder for _, folders in cache._KINDS.values() for folder in folders}
    )


def test_a_folder_that_is_linked_to_another_disk_is_emptied_of_specdecs_files(sound, home, tmp_path):
    size = Path(sound).stat().st_size
    (link := home / "v1" / "drafters").symlink_to(shutil.move(link, tmp_path / "other-disk"))
    (link / "mine.gguf").write_text("not specdec's")
    assert specdec.cache(clear="drafters").freed_bytes == size
    assert (link.is_symlink(), [file.name for file in (tmp_path / "other-disk").iterdir()]) == (True, ["mine.gguf"])
