import os

import pytest

import specdec
from specdec.errors import InputError
from specdec.results.result_file import keep_result, read_result
from tests.support import cli
from tests.support.results import make_result


def test_export_and_report_take_the_last_of_the_kept_results():
    results = [make_result(f"/{name}.gguf", engine_flags=["--lora", "mine.gguf"]) for name in ("first", "second")]
    paths = [keep_result(result) for result in results]
    assert [*map(read_result, paths)] == results
    for path, time in zip(paths, (1, 2), strict=True):
        os.utime(path, (time, time))
    assert "/second.gguf" in cli.specdec_json("export")["command"]
    keep_result(results[0])  # as a sweep does that finds it measured already
    assert cli.specdec_json("report")["sections"][0]["title"] == "first.gguf"

    sizes = {kind.name: kind.size_bytes for kind in specdec.cache().kinds}
    assert sizes["results"] == sum(path.stat().st_size for path in paths)
    specdec.cache(clear="results")
    for verb in (specdec.export, specdec.report):
        with pytest.raises(InputError, match="none is kept"):
            verb()
