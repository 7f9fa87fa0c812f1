"""What the search is told that it may vary, from a first start of the real server."""

from types import SimpleNamespace

import pytest

from specdec.engines.options import parse_options
from specdec.entries.settings_file import open_settings
from specdec.search.entry_options import with_entry
from specdec.search.sweep import prepared_sweep
from tests.support.entries import entry_file


@pytest.fixture
def host_of(llama_server, smol_gguf, tmp_path, monkeypatch):
    def host(flags="", ram=100, name="start.sh"):
        """`ram` is in sizes of the model."""
        size = ram * smol_gguf.stat().st_size
        monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=size, total=size))
        entry = open_settings(entry_file(tmp_path / name, f"-m {smol_gguf} -c 4096 {flags}", llama_server)).entry(None)
        options = parse_options(methods="ngram", servers=[llama_server])
        with with_entry(options, entry) as own, prepared_sweep(own, False) as sweep:
            return sweep.prepared.host

    return host


@pytest.mark.parametrize(("ram", "may_pin", "fits"), [(1.4, True, True), (1.2, False, True), (1, False, False)])
def test_weights_go_into_ram_only_as_far_as_it_is_free(host_of, ram, may_pin, fits):
    host = host_of(ram=ram)
    assert ("load-mode" in host.free_keys, host.fits_in_ram) == (may_pin, fits)


def test_the_users_way_of_loading_and_of_streaming_stays(host_of, monkeypatch):
    assert {"load-mode", "stream-batch"} & {*host_of("--load-mode mmap").free_keys} == {"stream-batch"}
    monkeypatch.setenv("GGML_OP_OFFLOAD_MIN_BATCH", "8")
    assert {"load-mode", "stream-batch"} & {*host_of().free_keys} == {"load-mode"}


def test_an_ini_takes_no_variable(host_of):
    assert [host_of(name=name).takes_variables for name in ("start.sh", "models.ini")] == [True, False]
