"""llama.cpp's config.ini, which gives every one of its programs their defaults."""

import os
from pathlib import Path

from specdec.entries.change import Change
from specdec.entries.entry import Entry
from specdec.entries.formats import router_ini
from specdec.entries.formats.command import NAME
from specdec.textfiles import read_text
from specdec.toolchain.llamacpp.flags import Flag

_OWN_FOLDER = "APPDATA" if os.name == "nt" else "XDG_CONFIG_HOME"


def places() -> tuple[Path, Path]:
    """The system's, and the user's, which overrules it."""
    system = os.environ.get("PROGRAMDATA", "") if os.name == "nt" else "/etc"
    own = os.environ.get(_OWN_FOLDER) or Path.home() / ".config"
    return Path(system, "llama.cpp", "config.ini"), Path(own, "llama.cpp", "config.ini")


def is_one(text: str, path: Path) -> bool:
    """A router's presets may have the same name, but they have a section for each model."""
    has_models = any(name not in ("*", router_ini.DEFAULT) for name in router_ini.section_names(text))
    return path.absolute() in places() or (path.name == "config.ini" and bool(text.strip()) and not has_models)


def read(text: str, path: Path) -> dict[str, Entry]:
    system, own = places()
    is_own = path.absolute() == own
    inherited = _flags(read_text(system), system) if is_own and system.is_file() else []
    # The server that is measured gets these as flags. If it read the file as well, its drafting could not be varied.
    environment = {_OWN_FOLDER: str(own.parent)} if is_own else {}
    return {NAME: Entry(None, [*inherited, *_flags(text, path)], environment, name=NAME)}


def edit(text: str, path: Path, name: str, change: Change) -> str:
    section = router_ini.DEFAULT if router_ini.DEFAULT in router_ini.section_names(text) else "*"
    return router_ini.edit(text, path, section, change)


def notes(path: Path, entry: Entry) -> list[str]:
    """No flag takes back the drafting that such a file sets."""
    system, own = places()
    read_too = [] if entry.container else [system] if path.absolute() == own else [system, own]
    found = filter(os.path.isfile, read_too)
    return [f"llama.cpp also reads {file}, so its settings are in every measurement." for file in found]


def _flags(text: str, path: Path) -> list[Flag]:
    """Only [*] and the default section count."""
    has_default = router_ini.DEFAULT in router_ini.section_names(text)
    entries = router_ini.read(text if has_default else f"{text}\n[{router_ini.DEFAULT}]", path)
    return [*entries[router_ini.DEFAULT].flags]
