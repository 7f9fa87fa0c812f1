"""What a server's writer gives back."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class ServerSettings:
    text: str
    marks: list[str] = field(default_factory=list)  # how they differ from what was measured; they go with the text
    command: list[str] = field(default_factory=list)
    translated_for: str | None = None  # the engine, if it is not the one that was measured
