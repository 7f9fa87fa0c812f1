"""Whole commands: wrappers, and `docker run`."""

import shlex

import pytest

from specdec.entries.entry import anchored, entry_of, flags_start
from specdec.toolchain.llamacpp.flags import values_of, words_of

IMAGE = "example/llama.cpp:server"


def read(line, **environment):
    return entry_of(shlex.split(line), environment)


@pytest.mark.parametrize(
    ("start", "wrapper", "variables"),
    [
        ("taskset -c 0-3", "taskset -c 0-3", {}),
        ("exec nice -n -5 numactl --interleave=all --", "nice -n -5 numactl --interleave=all --", {}),
        ("env A= /usr/bin/taskset 0x3 env B=2", "/usr/bin/taskset 0x3", {"A": "", "B": "2"}),
        ("sudo -u chat chrt -f 10", "chrt -f 10", {}),
    ],
)
@pytest.mark.parametrize("program", ["/opt/llama-server", "llama serve"])
def test_a_wrapper_is_kept_apart_from_the_program(start, wrapper, variables, program):
    line = f"{start} {program} -m a.gguf -c 64"
    entry = read(line)

    assert (entry.wrapper, entry.environment) == (tuple(wrapper.split()), variables)
    assert (entry.program, entry.other_program) == (program.split(), None)
    assert words_of(entry.flags) == line.split()[flags_start(line.split()) :] == ["-m", "a.gguf", "-c", "64"]
    assert entry.user == ("chat" if "sudo" in start else None)


@pytest.mark.parametrize(
    ("line", "other"),
    [
        ("taskset -c 0 vllm serve model", "taskset"),
        ("python -m llama_cpp.server", "python"),
        ("docker compose run llama-server -m a.gguf", "docker"),
        ("docker run -p 80:80", "docker"),
        ("docker run example/chat-ui", "example/chat-ui"),
        ("docker run vllm/vllm-openai --model a.gguf", "vllm/vllm-openai"),
        (f"docker run --entrypoint bash {IMAGE} -c 'llama-server -m a.gguf'", "bash"),
        (f"docker run {IMAGE}", None),
        ("docker run mine -m /models/a.gguf", None),
        ("podman run --entrypoint=/bin/llama mine serve -hf a/b", None),
        ("", "nothing"),
    ],
)
def test_what_is_no_llama_server_is_named(line, other):
    assert read(line).other_program == other


def test_a_container_keeps_its_devices_and_loses_its_name_and_address():
    line = (
        "sudo podman --runtime runc run -dit --name chat --restart=always --net inner -p8080:80 -l host=chat"
        " --gpus all --init -v /srv/m:/models:ro --mount type=bind,src=/srv/t,dst=/t/ -v cache:/root"
        f" -e LLAMA_ARG_N_PARALLEL=2 --env=A=b=c -e PASSED -e UNSET_IN_TESTS {IMAGE} --server -m /models/a.gguf"
    )
    entry = read(line, PASSED="on", KEPT_OUT="1")

    kept = f"--gpus all --init -v /srv/m:/models:ro -v /srv/t:/t -v cache:/root {IMAGE} --server"
    assert (entry.container.engine, entry.container.words) == (("podman", "--runtime", "runc"), kept.split())
    assert (entry.program, entry.environment) == (None, {"A": "b=c", "PASSED": "on"})
    assert values_of(entry.flags) == {"--parallel": "2", "--model": "/models/a.gguf"}
    assert words_of(entry.arguments) == line.split()[flags_start(line.split()) :] == ["-m", "/models/a.gguf"]


def test_paths_lead_through_the_innermost_mount_and_back(tmp_path):
    mounts = f"-v '{tmp_path}:/m' -v '{tmp_path / 'other'}:/m/big' -v named:/m/cache -w /m"
    container = read(f"docker run {mounts} {IMAGE}").container

    assert container.outside("a.gguf") == str(tmp_path / "a.gguf")
    assert container.outside("/m/big/b.gguf") == str(tmp_path / "other" / "b.gguf")
    assert [*map(container.outside, ("/m/cache/c.gguf", "/m/../d.gguf", "/models/e.gguf"))] == [None] * 3
    assert container.inside(str(tmp_path / "a.gguf")) == "/m/a.gguf"
    assert container.inside(str(tmp_path / "big" / "hidden.gguf")) is None


def test_mounts_and_variables_are_found_beside_the_file(tmp_path):
    (tmp_path / "models").mkdir()
    (tmp_path / "a.env").write_text(
        "\ufeff# mine\r\nLLAMA_ARG_CTX_SIZE=64\r\nLLAMA_ARG_THREADS=1\r\nA='x'\r\n", "utf-8"
    )
    line = f"docker run -e LLAMA_ARG_THREADS=2 --env-file a.env -v ./models:/models {IMAGE} -m /models/a.gguf"
    entry = anchored(read(line), tmp_path / "start.sh")

    assert values_of(entry.flags) == {"--ctx-size": "64", "--threads": "2", "--model": "/models/a.gguf"}
    assert entry.environment == {"A": "'x'"}
    assert entry.container.outside("/models/a.gguf") == str(tmp_path / "models" / "a.gguf")
    assert "a.env" in anchored(read(line), tmp_path / "models" / "start.sh").notes[0]
