"""The failures that specdec explains. Each kind has its exit code."""


class SpecdecError(Exception):
    """A failure with its cause, the facts behind it and the next step."""

    exit_code = 3

    def __init__(self, message: str, *, detail: str = "", fix: str = "") -> None:
        super().__init__(message)
        self.message = message
        self.detail = detail
        self.fix = fix
        self.facts: dict[str, object] = {}  # further fields for --json

    def __str__(self) -> str:
        return "\n".join(part for part in (self.message, self.detail, self.fix) if part)


class RefusedError(SpecdecError):
    """The question was understood and the answer is no."""

    exit_code = 1


class InputError(SpecdecError):
    """The arguments or the files that they name are wrong."""

    exit_code = 2


class NothingToTuneError(InputError):
    """The entry is sound, but what was asked does not apply to it."""


class ExternalError(SpecdecError):
    """The engine, the network or the disk failed."""

    exit_code = 3


class OutOfMemoryError(ExternalError):
    """The engine could not fit this setting."""
