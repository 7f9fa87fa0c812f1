"""What a server's writer gives back."""

from dataclasses import dataclass, field

from specdec.publish.servers.deployment import Deployment

_UNMEASURED = "Not measured on"


@dataclass(frozen=True)
class Settings:
    text: str
    marks: list[str] = field(default_factory=list)  # how they differ from what was measured; they go with the text
    command: list[str] = field(default_factory=list)

    @property
    def is_translated(self) -> bool:
        return any(mark.startswith(_UNMEASURED) for mark in self.marks)


def unmeasured(deployment: Deployment, server: str) -> str:
    return f"{_UNMEASURED} {server}: the sweep ran on {deployment.engine}, and the best n-max may differ."
