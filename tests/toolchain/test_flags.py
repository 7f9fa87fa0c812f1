"""How settings are spelt as llama-server's flags."""

from specdec.toolchain.llamacpp.flags import option_flags


def test_false_turns_off_what_is_on_by_default():
    options = {"kv-offload": False, "mlock": False, "no-repack": True}
    assert option_flags(options, "--kv-offload, --no-kv-offload\n--mlock") == ["--no-kv-offload", "--no-repack"]
