"""A model in a drafter's place, and the reverse. A caller that knows what else was named can give a closer fix."""

from specdec.errors import InputError


class NotADrafterError(InputError):
    def __init__(self, message: str, detail: str) -> None:
        fix = "Name the drafter first, and the model that it drafts for after --target."
        super().__init__(message, detail=detail, fix=fix)


class NotATargetError(InputError):
    def __init__(self, label: str) -> None:
        fix = "After --target, name the model that you want to speed up."
        super().__init__(f"{label} is a drafter, not a target", fix=fix)
