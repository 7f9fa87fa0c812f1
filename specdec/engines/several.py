"""Several engines as one, so that a sweep can hold them against each other."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import replace

from specdec.engines.protocol import Engine, Session, Setting
from specdec.results.result import EngineInfo


class SeveralEngines:
    """Each runs the setting that has its name. A setting's options only describe its engine, and reach none."""

    def __init__(self, engines: Mapping[str, Engine]) -> None:
        self._engines = engines

    def info(self) -> EngineInfo:
        each = [engine.info() for engine in self._engines.values()]
        is_mixed = len({info.name for info in each}) > 1
        versions = " / ".join(
            dict.fromkeys(f"{info.name} {info.version}" if is_mixed else info.version for info in each)
        )
        return EngineInfo(
            name="several engines" if is_mixed else each[0].name,
            version=f"({versions})" if is_mixed else versions,
            devices=list(dict.fromkeys(device for info in each for device in info.devices)),
            flags=each[0].flags if all(info.flags == each[0].flags for info in each) else [],
        )

    def command(self, setting: Setting) -> list[str]:
        return self._engines[setting.id].command(replace(setting, options={}))

    def start(self, setting: Setting) -> AbstractContextManager[Session]:
        return self._engines[setting.id].start(replace(setting, options={}))

    def close(self) -> None:
        for engine in self._engines.values():
            engine.close()
