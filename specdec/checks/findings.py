"""What a check says."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, computed_field

from specdec.catalog import LLAMA_CPP, EngineName
from specdec.errors import RefusedError
from specdec.formats.description import Drafter, Model, Sidecar, Target

Severity = Literal["error", "warning", "note", "unchecked"]
WeightState = Literal["sound", "not finite", "blank", "undecodable"]


@dataclass(frozen=True)
class Finding:
    check: str
    severity: Severity
    message: str
    fix: str = ""


@dataclass(frozen=True)
class Origin:
    """The drafter that a GGUF is said to be made from."""

    name: str
    drafter: Drafter | None = None  # None: it could not be read
    is_same: bool = False  # its sizes and a sample of its weights are the GGUF's
    is_outdated: bool = False  # its repository has since replaced it
    has_rope_order: bool | None = True  # the GGUF's rows are as llama.cpp's rope pairs them; None: can't be told

    @property
    def original(self) -> Drafter | None:
        """The drafter, if the GGUF was indeed made from it."""
        return self.drafter if self.is_same else None


@dataclass(frozen=True)
class ServerFacts:
    """The llama-server that the user has. Without a name: none, so it will be the one that specdec builds."""

    name: str = ""
    version: str = ""
    methods: frozenset[str] = frozenset()
    is_chosen: bool = False  # not merely found on PATH
    is_other_fork: bool = False
    is_pinned: bool = False  # of the commit that specdec builds
    features: Mapping[str, bool | None] = field(default_factory=dict)  # by build_features' names; None: not known


@dataclass(frozen=True)
class AnyPair:
    """A drafter with a target, and all else that the checks may look at."""

    drafter: Drafter | Target  # a Sidecar, or a plain draft model
    target: Target
    _: KW_ONLY
    engine: EngineName = LLAMA_CPP
    server: ServerFacts | None = None  # None: not looked for
    weights: Mapping[str, WeightState] = field(default_factory=dict)  # by tensor, if they were read

    @property
    def models(self) -> list[Model]:
        return [self.drafter, self.target]

    @property
    def local_files(self) -> list[Path]:
        """Those of the models' files that are on this machine."""
        named = ((model.source, name) for model in self.models for name in model.files)
        return [source.path(name) for source, name in named if name in source.files and source.is_here(name)]

    @property
    def is_for_pinned_build(self) -> bool:
        """Only of the llama.cpp that specdec builds is it certain what it lacks."""
        return self.engine == LLAMA_CPP and self.server is not None and (self.server.is_pinned or not self.server.name)


@dataclass(frozen=True)
class SidecarPair(AnyPair):
    drafter: Sidecar


@dataclass(frozen=True)
class Pair(AnyPair):
    drafter: Drafter
    trained_for: str | None = None  # the repository that the drafter names as its target
    target_found_by: str | None = None  # None: the user named it
    trained_target: Target | None = None  # that repository's metadata, where it was needed and could be had
    origin: Origin | None = None
    token_map: Sequence[int] | None = None  # the tokens of a cut head, if they could be read

    @property
    def original(self) -> Drafter | None:
        return self.origin.original if self.origin else None

    @property
    def models(self) -> list[Model]:
        return [*super().models, self.origin.drafter] if self.origin and self.origin.drafter else super().models

    @property
    def is_named_target(self) -> bool:
        source = self.target.source
        return bool(self.trained_for) and source.label.lower() == str(self.trained_for).lower() and bool(source.repo)


class Verification(BaseModel):
    drafter: str
    target: str
    verdict: Literal["matched", "not ruled out", "incompatible"]
    findings: list[Finding]
    engine: EngineName | None = None  # the one that the pair was judged for
    dialect: str | None = None
    loads_in: list[str] = []
    files: list["Verification"] = []  # one for each GGUF, where a name fits several

    @computed_field  # type: ignore[prop-decorator]
    @property
    def compatible(self) -> bool:
        return not any(finding.severity == "error" for finding in self.findings)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def complete(self) -> bool:
        return not any(finding.severity == "unchecked" for finding in self.findings)


class IncompatibleError(RefusedError):
    def __init__(self, verification: Verification) -> None:
        errors = [finding for finding in verification.findings if finding.severity == "error"]
        super().__init__(
            f"{verification.drafter} can't draft for {verification.target}",
            detail="\n".join(finding.message for finding in errors),
            fix="\n".join(dict.fromkeys(finding.fix for finding in errors)),
        )
        self.facts = verification.model_dump(mode="json")
