"""Settings files to read and to edit."""

import shlex

from specdec.entries.change import change_between
from specdec.entries.settings_file import open_settings
from specdec.toolchain.llamacpp.flags import parse_flags
from tests.support.paced_build import paced_build

DFLASH = "-md /models/d.gguf --spec-type draft-dflash --spec-draft-n-max 4"
TEMPLATES = {
    "config.yaml": "macros:\n  run: {program} --port ${{PORT}}\nmodels:\n  mine:\n    cmd: |\n      ${{run}} {flags}\n",
    "start.sh": "#!/bin/sh\n{program} \\\n\t{flags} > server.log &\necho started\n",
    "models.ini": "[mine]\n{pairs}",
}


def settings_with(file, text):
    file.write_bytes(text if isinstance(text, bytes) else text.encode())
    return open_settings(file)


def entry_file(file, flags, program="/opt/llama-server"):
    """Of one of the TEMPLATES' kinds, with the one entry `mine`."""
    parsed = parse_flags(shlex.split(flags))
    pairs = "".join(f"{flag.spelling.lstrip('-')} = {''.join(flag.values) or 'true'}\n" for flag in parsed)
    file.write_text(TEMPLATES[file.name].format(program=program, flags=flags, pairs=pairs))
    return file


def paced_entry(folder, model, flags="", name="config.yaml", **pace):
    """An entry on the stand-in whose speeds are known, and that stand-in."""
    build = paced_build(folder / "build", **pace)
    return entry_file(folder / name, f"-m {model} -c 400 {flags}", build.path), build


def with_drafting(settings, name=None, drafting=DFLASH):
    """The same file, with that entry's drafting replaced. Nothing is written."""
    entry = settings.entry(name)
    change = change_between(parse_flags(entry.drafting), parse_flags(shlex.split(drafting)))
    return settings.with_change(entry.name, change)
