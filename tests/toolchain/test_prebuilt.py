"""engine install --prebuilt, against a local server."""

import platform
import shlex

import pytest

from specdec import progress, storage
from specdec.commands.engine import install_engine
from specdec.errors import ExternalError, InputError
from specdec.toolchain import archives, hardware
from specdec.toolchain.llamacpp import binary, install, prebuilt
from tests.support.cli import specdec, specdec_json
from tests.support.fake_builds import GPU_LISTING, numbered
from tests.support.models import DEMO, write_json
from tests.support.releases import ReleaseServer, flat_zip, tarball
from tests.support.servers import ONE_THREAD

TAG = "b12377"
THIS_PLATFORM = prebuilt.this_platform()
FOR_CPU = f"llama-{TAG}-bin-ubuntu-x64.tar.gz"
LINUX = "x64 arm64 s390x 26.04-s390x vulkan-x64 vulkan-arm64 rocm-10.0-x64 sycl-fp16-x64 openvino-2026.4.1-x64"
WINDOWS = "cpu-x64 cpu-arm64 vulkan-x64 rocm-10.0-x64 sycl-x64 opencl-adreno-arm64"
NAMES = [
    *(f"llama-{TAG}-bin-ubuntu-{kind}.tar.gz" for kind in LINUX.split()),
    *(f"llama-{TAG}-bin-win-{kind}.zip" for kind in WINDOWS.split()),
    *(f"llama-{TAG}-{kind}.tar.gz" for kind in ("bin-macos-arm64", "bin-macos-x64", "bin-android-arm64", "ui")),
    *(f"{part}llama-{TAG}-bin-ubuntu-cuda-{v}-x64.tar.gz" for part in ("", "cudart-") for v in ("12.8", "13.5")),
    *(f"{part}-bin-win-cuda-{v}-x64.zip" for part in (f"llama-{TAG}", "cudart-llama") for v in ("12.4", "13.5")),
]


@pytest.fixture(autouse=True)
def host(monkeypatch, tmp_path):
    """The releases, seen from an x86 Linux machine with no GPU, no compiler and no engine."""
    monkeypatch.setenv("PATH", str(tmp_path / "empty"))
    monkeypatch.delenv("CXX", raising=False)
    pretend(monkeypatch, "Linux", "x86_64")
    with ReleaseServer() as server:
        monkeypatch.setenv(prebuilt.ADDRESS_VARIABLE, server.address)
        yield server


def pretend(monkeypatch, system, machine, gpu=None, cuda=(0, 0), rocm=False):
    monkeypatch.setattr(platform, "system", lambda: system)
    monkeypatch.setattr(platform, "machine", lambda: machine)
    monkeypatch.setattr(hardware, "gpus", lambda: [hardware.Gpu(name=gpu)] if gpu else [])
    monkeypatch.setattr(hardware, "newest_cuda", lambda: cuda)
    monkeypatch.setattr(prebuilt, "_has_rocm", lambda: rocm)


def saying(answer, tag=TAG, more=None, links=None):
    program = f"#!/bin/sh\necho {shlex.quote(answer)}\n".encode()
    return tarball(f"llama-{tag}", {"llama-server": program, **(more or {})}, links)


def installed():
    return sorted(path.name for path in storage.cache_path("engines").glob("*"))


def test_a_release_is_installed_and_swept_without_a_compiler(host, llama_server, smol_gguf):
    """The commands run in processes of their own, which see this machine as it is."""
    system, processor = THIS_PLATFORM
    program = f'#!/bin/sh\nexec {shlex.quote(str(llama_server))} "$@"\n'.encode()
    packed = tarball(f"llama-{TAG}", {"llama-server": program})
    host.publish(TAG, {f"llama-{TAG}-bin-{system}-{kind}{processor}.tar.gz": packed for kind in ("", "vulkan-")})
    host.publish("v1.0.0", {"nightly-tag.txt": f"{TAG}\n".encode()}, latest=True)
    assert "downloaded by specdec" in specdec("engine", "install", "--prebuilt").stdout
    write_json(prompts := storage.cache_path("prompts.json"), ["Count from 1 to 20."])
    workload = ("--n-max", 3, "--prompts", prompts, "--max-tokens", 8, "--passes", 2)
    result = specdec_json("sweep", DEMO, "--target", smol_gguf, *workload, "--", *ONE_THREAD)
    assert result["engine"]["version"].endswith(f"release {TAG}")
    assert [trial["tokens_per_second"] > 0 for trial in result["trials"]] == [True, True]


@pytest.mark.parametrize(
    ("machine", "expected"),
    [
        (("Linux", "x86_64"), ["ubuntu-x64"]),
        (("Linux", "aarch64"), ["ubuntu-arm64"]),
        (("Linux", "x86_64", "RTX 5090", (13, 5)), ["ubuntu-cuda-13.5-x64"] * 2 + ["ubuntu-vulkan-x64"]),
        (("Linux", "x86_64", "RTX 3060", (13, 0)), ["ubuntu-cuda-12.8-x64"] * 2 + ["ubuntu-vulkan-x64"]),
        (("Linux", "x86_64", "Tesla T4", (12, 2)), ["ubuntu-vulkan-x64"]),
        (("Linux", "x86_64", "AMD GPU"), ["ubuntu-vulkan-x64"]),
        (("Linux", "x86_64", "AMD GPU", (0, 0), True), ["ubuntu-rocm-10.0-x64", "ubuntu-vulkan-x64"]),
        (("Linux", "x86_64", "Intel GPU"), ["ubuntu-vulkan-x64"]),
        (("Darwin", "arm64"), ["macos-arm64"]),
        (("Darwin", "x86_64"), ["macos-x64"]),
        (("Windows", "AMD64"), ["win-cpu-x64"]),
        (("Windows", "AMD64", "RTX 3060", (12, 9)), ["win-cuda-12.4-x64"] * 2 + ["win-vulkan-x64"]),
        (("FreeBSD", "amd64"), []),
    ],
)
def test_the_archives_suit_the_machine(host, monkeypatch, machine, expected):
    host.publish(TAG, dict.fromkeys(NAMES, b""))
    pretend(monkeypatch, *machine)
    variants = prebuilt.suitable_variants(prebuilt.read_release(TAG))
    names = [asset.name for variant in variants for asset in variant.archives]
    assert [name.partition("-bin-")[2].removesuffix(".zip").removesuffix(".tar.gz") for name in names] == expected


def test_cudas_libraries_lie_beside_the_program(host, monkeypatch):
    pretend(monkeypatch, "Linux", "x86_64", "RTX 3060", (12, 8))
    name = f"llama-{TAG}-bin-ubuntu-cuda-12.8-x64"
    programs = saying(
        numbered(12377) + GPU_LISTING, more={"libllama.so.1": b"code"}, links={"libllama.so": "libllama.so.1"}
    )
    libraries = tarball(f"cudart-{name}", {"libcudart.so.12": b"cuda"})
    host.publish(TAG, {f"{name}.tar.gz": programs, f"cudart-{name}.tar.gz": libraries})
    install_engine(prebuilt=True, tag=TAG)
    folder = storage.cache_path("engines", f"llama.cpp-release-{TAG}-cuda")
    assert {file.name for file in folder.iterdir()} == {
        "llama-server",
        "libllama.so",
        "libllama.so.1",
        "libcudart.so.12",
    }
    assert (folder / "libllama.so").read_bytes() == b"code"


def test_a_build_that_finds_no_gpu_gives_way_to_vulkan(host, monkeypatch):
    pretend(monkeypatch, "Linux", "x86_64", "AMD GPU", rocm=True)
    listing = "Available devices:\n  Vulkan0: AMD Radeon RX 7900 XTX (RADV NAVI31) (24560 MiB, 24000 MiB free)\n"
    answers = {"rocm-10.0": numbered(12377), "vulkan": numbered(12377) + listing}
    host.publish(TAG, {f"llama-{TAG}-bin-ubuntu-{kind}-x64.tar.gz": saying(text) for kind, text in answers.items()})
    events = []
    with progress.listening(events.append):
        install_engine(prebuilt=True, tag=TAG)
    assert installed() == [f"llama.cpp-release-{TAG}-vulkan"]
    assert ["finds no GPU" in event.message for event in events if event.kind == "warning"] == [True]


def test_the_last_installed_is_used_and_none_is_downloaded_twice(host):
    for tag in ("b12000", TAG):
        host.publish(tag, {f"llama-{tag}-bin-ubuntu-x64.tar.gz": saying(numbered(tag[1:]), tag)})
    for tag in (TAG, "b12000", TAG):
        install_engine(prebuilt=True, tag=tag)
        assert binary.find_server(None, False).version.endswith(f"release {tag}")
    assert host.asked.count(f"/files/{FOR_CPU}") == 1


SOUND = numbered(12377)


@pytest.mark.parametrize(
    ("archive", "changes", "message"),
    [
        (saying(SOUND), {"digest": f"sha256:{'0' * 64}"}, "is damaged"),
        (saying(SOUND), {"digest": None}, "no published SHA-256"),
        (saying(SOUND), {"size": 10**6}, "cut off"),
        (saying(SOUND, more={"../../../../stray": b"x"}), {}, "reaches outside"),
        (saying(SOUND, links={"libllama.so": "../../stray"}), {}, "reaches outside"),
        (saying(SOUND, links={"libllama.so": "/stray"}), {}, "reaches outside"),
        (b"<html>", {}, "can't be unpacked"),
        (saying("version GLIBC_2.43 not found"), {}, "does not start here\nversion GLIBC"),
        (tarball("llama", {"llama-server": b"for another processor"}), {}, "does not start"),
        (tarball("llama", {"LICENSE": b""}), {}, "does not start"),
    ],
    ids=range(10),
)
def test_a_bad_archive_leaves_nothing(host, home, archive, changes, message):
    host.publish(TAG, {FOR_CPU: archive}, latest=True, **changes)
    with pytest.raises(ExternalError, match=message):
        install_engine(prebuilt=True)
    assert (installed(), list(home.rglob("stray"))) == ([], [])


def test_a_broken_connection_leaves_nothing_and_the_next_try_works(host):
    host.publish(TAG, {FOR_CPU: saying(SOUND)}, latest=True)
    host.cut.add(f"/files/{FOR_CPU}")
    with pytest.raises(ExternalError, match="could not be read"):
        install_engine(prebuilt=True)
    assert installed() == []
    host.cut.clear()
    assert install_engine(prebuilt=True).supports_dflash


def test_a_windows_archive_is_flat_and_stays_inside(tmp_path):
    archive = tmp_path / "win.zip"
    archive.write_bytes(flat_zip({"llama-server.exe": b"MZ", "ggml.dll": b"MZ"}))
    assert (archives.unpack(archive, tmp_path / "files", "") / "llama-server.exe").is_file()
    for name in ("..\\stray", "C:/stray"):
        archive.write_bytes(flat_zip({name: b""}))
        with pytest.raises(ExternalError, match="reaches outside"):
            archives.unpack(archive, tmp_path / "other", "")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"prebuilt": True, "tag": "b1"}, "has no release b1"),
        ({"prebuilt": True, "tag": "../latest"}, "not the tag"),
        ({"prebuilt": True, "tag": ""}, "not the tag"),
        ({"tag": TAG}, "Add --prebuilt"),
        ({"prebuilt": True, "source": "."}, "no --source"),
    ],
)
def test_wrong_arguments(options, message):
    with pytest.raises(InputError, match=message):
        install_engine(**options)


def test_a_mirrors_password_is_not_shown(host, monkeypatch):
    host.pages["/latest"] = b"<html>"
    monkeypatch.setenv(prebuilt.ADDRESS_VARIABLE, host.address.replace("//", "//me:secret@"))
    with pytest.raises(ExternalError, match="does not describe a release") as raised:
        install_engine(prebuilt=True)
    assert "secret" not in str(raised.value)


def test_someone_who_is_asked_is_offered_the_download_first(host, monkeypatch):
    host.publish(TAG, {FOR_CPU: saying(SOUND)}, latest=True)
    monkeypatch.setattr(install, "_require_compiler", lambda: None)
    questions = []
    with pytest.raises(InputError):
        binary.find_server(None, lambda question: bool(questions.append(question)))
    assert (["official release" in question for question in questions], host.asked) == ([True, False], [])
    assert binary.find_server(None, lambda question: True).release == TAG


def test_agreeing_to_everything_still_builds(host):
    with pytest.raises(ExternalError, match=r"C\+\+ compiler(.|\n)*--prebuilt"):
        binary.find_server(None, True)
    assert host.asked == []
