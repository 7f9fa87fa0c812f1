import gzip
import json

import pytest

import specdec
from specdec.errors import InputError
from tests.support.models import DATA
from tests.support.results import make_result

INPUTS = {
    "sweep": [make_result()],
    "synthetic": [make_result(synthetic=True)],
    "several": [make_result(), make_result(), DATA / "logs"],
    "log": [DATA / "logs" / "dflash-n4.log"],
}


@pytest.mark.parametrize("form", ["html", "md", "csv"])
@pytest.mark.parametrize("name", INPUTS)
def test_an_earlier_report_is_replaced(tmp_path, name, form):
    specdec.report(INPUTS[name], output=(file := tmp_path / f"r.{form}"))
    specdec.report(make_result("/other.gguf"), output=file)
    assert "other.gguf" in file.read_text(encoding="utf-8")


@pytest.mark.parametrize(
    "own", ["GGUF\0", "My post\n\n{report}", "{report}\nMy notes:\n\n- one\n", "{start}\n\nA remark\n\n|{end}"]
)
def test_any_other_file_needs_force(tmp_path, own):
    specdec.report(make_result(), output=(file := tmp_path / "README.md"))
    report = file.read_text(encoding="utf-8")
    start, _, end = report.partition("\n\n|")
    file.write_text(text := own.format(report=report, start=start, end=end), encoding="utf-8")
    with pytest.raises(InputError, match="--force"):
        specdec.report(make_result(), output=file)
    assert file.read_text(encoding="utf-8") == text
    specdec.report(make_result(), output=file, force=True)
    assert file.read_text(encoding="utf-8") == report


def test_a_private_report_stays_private(tmp_path):
    specdec.report(make_result(), output=(file := tmp_path / "r.md"))
    file.chmod(0o600)
    specdec.report(make_result("/other.gguf"), output=file)
    assert file.stat().st_mode & 0o777 == 0o600


def test_a_folder_gives_packed_logs_and_dockers_too(tmp_path):
    log = DATA / "logs" / "dflash-n4.log"
    lines = [json.dumps({"log": line, "stream": "stderr"}) for line in log.read_text().splitlines(keepends=True)]
    (tmp_path / "container.json").write_text("\n".join(lines))
    (tmp_path / "old.log.gz").write_bytes(gzip.compress(log.read_bytes()))
    expected = specdec.report(log).sections[0].trials[0].tokens_per_second
    assert [row.tokens_per_second for row in specdec.report(tmp_path).sections[0].trials] == [expected] * 2
