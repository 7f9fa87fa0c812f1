"""Finding and building llama-server. `make test` itself runs the real build."""

import pytest

from specdec.errors import ExternalError, InputError
from specdec.toolchain import hardware
from specdec.toolchain.llamacpp import binary, install, source_tree
from tests.support.cli import specdec
from tests.support.fake_builds import CURRENT, GPU_LISTING, OLD, OLD_IK, fake_build


@pytest.fixture
def old_server(tmp_path):
    return fake_build(tmp_path / "old", OLD)


def test_a_named_server_without_dflash_is_refused(old_server):
    with pytest.raises(ExternalError, match=r"too old(.|\n)*9222(.|\n)*engine install"):
        binary.find_server(old_server, False)


def test_a_server_needs_only_the_methods_that_will_run(old_server, monkeypatch):
    assert binary.find_server(old_server, False, methods=["mtp"]).path == old_server
    monkeypatch.setenv("PATH", str(old_server.parent))
    assert binary.find_server(None, False, methods=["mtp"]).path == old_server


@pytest.mark.parametrize(
    ("on_path", "own", "origin"),
    [
        (CURRENT, CURRENT + GPU_LISTING, "built by specdec"),
        (CURRENT + GPU_LISTING, CURRENT + GPU_LISTING, "PATH"),
        (OLD_IK + "types: dflash", CURRENT, "built by specdec"),
        ("cannot open shared object file", CURRENT, "built by specdec"),
    ],
)
def test_the_better_server_is_preferred(on_path, own, origin, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(fake_build(tmp_path / "bin", on_path).parent))
    monkeypatch.setattr(install, "built_servers", lambda: [fake_build(tmp_path / "own", own)])
    assert binary.find_server(None, False).origin == origin


def test_the_fork_is_recognised_by_its_answer(old_server, tmp_path):
    fork = binary.named_server(fake_build(tmp_path / "any-name", OLD_IK))
    assert (fork.flavour, fork.methods) == ("ik_llama.cpp", {"mtp", "draft"})
    assert binary.named_server(old_server).flavour == "llama.cpp"


def test_the_order_of_servers(llama_server, old_server, monkeypatch):
    monkeypatch.setattr(install, "built_servers", lambda: [llama_server])
    monkeypatch.setenv("PATH", str(old_server.parent))
    assert binary.find_server(None, False).origin == "built by specdec"
    monkeypatch.setenv("PATH", str(llama_server.parent))
    assert binary.find_server(None, False).origin == "PATH"
    monkeypatch.setenv(binary.SERVER_VARIABLE, str(llama_server))
    assert binary.find_server(None, False).origin == binary.SERVER_VARIABLE
    assert binary.find_server(llama_server, False).origin == "--server"
    assert "runs DFlash" in specdec("engine", "list").stdout


def test_a_cpu_build_beside_a_gpu_is_a_warning(old_server, monkeypatch):
    cpu_only = binary.Binary(old_server, "test")
    monkeypatch.setattr(hardware, "is_apple_silicon", lambda: False)
    monkeypatch.setattr(hardware, "nvidia_gpus", list)
    assert binary.idle_gpu_warning(cpu_only) is None
    monkeypatch.setattr(hardware, "nvidia_gpus", lambda: [hardware.Gpu(name="RTX 3060")])
    assert "RTX 3060" in binary.idle_gpu_warning(cpu_only)


def test_a_missing_compiler_is_found_before_any_download(monkeypatch, tmp_path, home):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CXX", raising=False)
    with pytest.raises(ExternalError, match=r"C\+\+ compiler"):
        install.install(None, True)
    assert not list(home.glob("*/engines/*"))


def test_a_source_package_must_have_the_pinned_hash(tmp_path):
    (tmp_path / "source.tar.gz").write_bytes(b"something else")
    with pytest.raises(InputError, match="SHA-256"):
        install.install(tmp_path / "source.tar.gz", True)


def test_a_limit_on_paths_is_named_before_any_download(monkeypatch):
    """Every system has such a limit, though only Windows has one that the real tree passes."""
    monkeypatch.setattr(source_tree, "_LONGEST_PATH", 5000)
    with pytest.raises(
        ExternalError, match=r"needs paths of 5\d{3} characters(.|\n)*LongPathsEnabled(.|\n)*--prebuilt"
    ):
        source_tree.pinned_tree()


def test_the_longest_path_is_the_real_trees(llama_tree):
    assert max(len(str(path.relative_to(llama_tree))) for path in llama_tree.rglob("*")) == source_tree._LONGEST_PATH
