"""tune on a server that is running. The stand-ins only wait: specdec sends a user's server nothing."""

import os
import subprocess
import sys
from contextlib import ExitStack

import psutil
import pytest

import specdec
from specdec.entries import handover
from specdec.entries.inspection import read_inspection
from specdec.entries.launch import OWN_MARK
from specdec.errors import InputError, RefusedError
from specdec.toolchain.llamacpp.flags import last_value
from specdec.toolchain.llamacpp.program import Binary
from tests.exports.test_applying import SHORT
from tests.support import cli
from tests.support.entries import entry_file
from tests.support.paced_build import paced_build

# Like llama-swap: it listens, and starts a server.
PROXY = """
import socket, subprocess, sys
listener = socket.create_server(("127.0.0.1", 0))
print(listener.getsockname()[1], flush=True)
subprocess.run(sys.argv[1:])
"""


@pytest.fixture
def build(tmp_path):
    """With --alias it only waits, as the user's server. specdec's own starts have no alias."""
    build = paced_build(tmp_path / "build")
    first, rest = build.path.read_text().split("\n", 1)
    waits = 'case " $* " in *" --alias "*) echo ready; read -r _; exit;; esac'
    build.path.write_text(f"{first}\n{waits}\necho \"$GGML_OURS$GGML_THEIRS\" >> '{tmp_path}/seen'\n{rest}")
    return build


@pytest.fixture
def start(build, model):
    def start(alias="chat", flags="", before=(), **variables):
        command = [*before, build.path, "-m", model.name, "--alias", alias, "-c", "400", *flags.split()]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        process = stack.enter_context(subprocess.Popen(command, cwd=model.parent, env=os.environ | variables, **pipes))
        process.said = [*iter(process.stdout.readline, "ready\n")]
        return process

    with ExitStack() as stack:
        yield start


def heard(call, **keywords):
    events = []
    with specdec.listening(events.append):
        return call(**keywords), [event.message for event in events]


def test_without_a_model_the_running_server_is_tuned_and_left_running(start, build, tmp_path, monkeypatch):
    server = start(flags="--spec-type ngram-mod --api-key hunter2", GGML_THEIRS="theirs", LLAMA_ARG_N_PARALLEL="1")
    monkeypatch.setenv("GGML_OURS", "ours")
    tuning, messages = heard(specdec.tune, **SHORT)

    assert (server.poll(), str(build.path) in messages[0]) == (None, True)
    assert tuning.trial("current").command[3:] == ["--spec-type", "ngram-mod", "--parallel", "1", "-c", "400"]
    assert (tmp_path / "seen").read_text().split()[-1] == "theirs"
    assert last_value(tuning.by_hand.set_flags, "--spec-type") == "draft-dflash"
    assert "kept" in last_value(tuning.by_hand.set_flags, "--spec-draft-model")
    assert "hunter2" not in tuning.model_dump_json()


def test_a_process_is_found_by_its_id_its_address_and_its_name(start, build, model):
    first, second = start("one", "--port 8101"), start("two", "--port 8102 --api-key hunter2", A_KEY="x", GGML_X="1")
    with pytest.raises(InputError, match="several") as caught:
        specdec.preview()
    assert all(f"specdec tune --from {each.pid} " in caught.value.fix for each in (first, second))

    ways = [{"from_file": source} for source in (second.pid, ":8102", "http://127.0.0.1:8102/v1")] + [{"name": "two"}]
    for entry in (specdec.preview(**way).entry for way in ways):
        assert (entry.pid, entry.program, entry.environment["GGML_X"]) == (second.pid, str(build.path), "1")
        assert (entry.arguments[1], entry.arguments[-2:]) == (str(model), ["--api-key", "[hidden]"])
        assert "A_KEY" not in entry.environment


def test_a_proxys_address_or_id_leads_to_the_server_that_it_started(start):
    start("other")
    proxy = start(before=[sys.executable, "-c", PROXY])
    (child,) = psutil.Process(proxy.pid).children()
    for source in (f"localhost:{int(proxy.said[0])}", proxy.pid):
        assert specdec.preview(from_file=source).entry.pid == child.pid


@pytest.mark.skipif(sys.platform != "linux" or psutil.cpu_count() < 2, reason="needs Linux and two cores")
def test_the_cores_that_a_process_is_held_to_are_kept(start):
    *others, core = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(start().pid, {core})
    assert specdec.preview().entry.wrapper == ["taskset", "-c", str(core)] * bool(others)


def test_another_users_server_is_taken_only_when_it_is_named(start, monkeypatch):
    theirs = start()
    start("measured", **{OWN_MARK: "1"})
    monkeypatch.setattr(psutil.Process, "username", lambda process: "they" if process.pid == theirs.pid else "we")
    with pytest.raises(InputError, match="no llama-server of yours") as caught:
        specdec.tune()

    assert caught.value.fix.splitlines()[1:] == [f"specdec tune --from {theirs.pid}   (chat, another user's)"]
    assert specdec.preview(from_file=theirs.pid).entry.pid == theirs.pid


@pytest.fixture
def full_gpu(monkeypatch):
    monkeypatch.setattr(Binary, "memory_mib", lambda binary: {"CUDA0: card": (24000, 900)})
    monkeypatch.setattr(Binary, "devices", [])


def test_where_two_do_not_fit_it_goes_on_once_the_user_has_stopped_theirs(start, full_gpu):
    server, warnings = start(), []

    def stop_when_told(event):
        if event.kind == "warning" and f"Stop process {server.pid}" in event.message:
            warnings.append((event.message, server.poll()))
            server.stdin.close()

    with specdec.listening(stop_when_told):
        assert specdec.tune(**SHORT).by_hand
    assert [("900 of 24,000 MiB free" in message, status) for message, status in warnings] == [(True, None)]


def test_a_busy_servers_entry_is_saved_without_its_secrets_for_the_next_run(start, home, monkeypatch):
    server = start(flags="--api-key hunter2", HF_TOKEN="hunter3", LLAMA_API_KEY="hunter4", GGML_THEIRS="1")
    monkeypatch.setattr(psutil.Process, "cpu_percent", lambda process, interval: 100)
    monkeypatch.setattr(handover, "_WAIT_SECONDS", 0)
    with pytest.raises(RefusedError, match="in the way"):
        specdec.tune(**SHORT)
    assert server.poll() is None
    assert b"hunter" not in b"".join(file.read_bytes() for file in home.rglob("*") if file.is_file())

    server.communicate()
    tuning, messages = heard(specdec.tune, **SHORT)
    assert ("which was stopped" in messages[0], tuning.entry.served.context) == (True, 400)
    assert specdec.preview().entry.environment["GGML_THEIRS"] == "1"


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({}, "specdec tune MODEL"),
        ({"from_file": os.getpid()}, f"localhost:{os.getpid()}"),
        ({"from_file": "localhost:8"}, "specdec sweep --url http://localhost:8"),
        ({"from_file": "http://me:hunter2@gpu-box.example:80/v1"}, "specdec sweep --url http://gpu-box.example:80"),
        ({"from_file": "localhost:99999"}, "as in http://localhost:8080"),
    ],
    ids=["nothing", "another program", "a closed port", "another machine", "no port"],
)
def test_where_nothing_runs_the_next_step_is_named(keywords, words):
    with pytest.raises(InputError) as caught:
        specdec.tune(**keywords)
    assert words in caught.value.fix


def test_a_process_has_no_file_to_apply_to(start, build):
    with pytest.raises(InputError, match="has no file"):
        specdec.tune(from_file=start().pid, apply=True)
    assert build.starts() == []


def test_a_dry_run_needs_neither_the_program_nor_the_model(tmp_path):
    start = "LLAMA_ARG_THREADS=2 LLAMA_API_KEY=hunter2 MY_LOGIN=hunter3 nice /gone/llama-server"
    file = entry_file(tmp_path / "start.sh", "-m /gone/a.gguf --api-key -hunter4 -hft=hunter5 --port 80", start)
    entry = cli.specdec_json("tune", "--from", file, "--dry-run")["entry"]

    assert (entry["program"], entry["wrapper"]) == ("/gone/llama-server", ["nice"])
    assert entry["arguments"] == ["-m", "/gone/a.gguf", "--api-key", "[hidden]", "-hft=[hidden]", "--port", "80"]
    assert entry["environment"] == {"LLAMA_ARG_THREADS": "2", "LLAMA_API_KEY": "[hidden]", "MY_LOGIN": "[hidden]"}
    printed = cli.specdec("tune", "--from", file, "--dry-run").stdout
    assert ("/gone/a.gguf" in printed, "hunter" in printed) == (True, False)


def test_dockers_account_of_a_container_gives_its_devices_mounts_and_ports():
    found = read_inspection(
        "docker",
        {
            "Image": "sha256:1",
            "Config": {"Env": ["LLAMA_ARG_HOST=0.0.0.0"], "WorkingDir": "/app", "User": ""},
            "HostConfig": {
                "NetworkMode": "bridge",
                "NanoCpus": 4_000_000_000,
                "Devices": [{"PathOnHost": "/dev/kfd", "PathInContainer": "/dev/kfd"}],
                "DeviceRequests": [{"Driver": "", "Count": -1, "DeviceIDs": None}],
            },
            "Mounts": [{"Source": "/srv/m", "Destination": "/models", "RW": False}],
            "NetworkSettings": {"Ports": {"8080/tcp": [{"HostPort": "8187"}], "9000/tcp": None}},
        },
    )
    words = "--cpus 4.0 --device /dev/kfd:/dev/kfd --gpus all --workdir /app -v /srv/m:/models:ro sha256:1"
    assert (found.container.words, found.ports) == (words.split(), {8187})
    assert found.variables == {"LLAMA_ARG_HOST": "0.0.0.0"}
