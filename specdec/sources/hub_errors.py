"""Say what a failure of the Hub means for the user."""

import difflib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx2
from huggingface_hub import errors as hub
from huggingface_hub import get_session
from pydantic import ValidationError

from specdec.errors import ExternalError, InputError, SpecdecError
from specdec.sources.published import PUBLISHED_TARGETS
from specdec.storage import did_you_mean

_LOG_IN = "log in with `hf auth login` or set HF_TOKEN"


class WrongReplyError(Exception):
    """Something answered, but not as the Hub does."""


@contextmanager
def explained(repo: str) -> Iterator[None]:
    _require_client()
    try:
        yield
    except (WrongReplyError, ValidationError) as error:
        raise ExternalError(
            f"the reply for {repo} is not the Hub's",
            detail=str(error) if isinstance(error, WrongReplyError) else "It is not the listing that was asked for.",
            fix="If this network has a login page, sign in. Otherwise check your proxy and HF_ENDPOINT.",
        ) from error
    except UnicodeEncodeError as error:
        raise InputError(
            "the Hub's token has a character that can't be sent", fix=f"Copy it anew: {_LOG_IN}."
        ) from error
    except (httpx2.HTTPError, httpx2.InvalidURL, hub.OfflineModeIsEnabled, hub.HFValidationError) as error:
        raise _explain(error, repo) from error


def _require_client() -> None:
    """The client reads the proxy variables when it is made. Their values are not shown: they may hold a password."""
    try:
        get_session()
    except ImportError as error:
        raise ExternalError(
            "a SOCKS proxy is set, and the package for it is not installed",
            fix="Run `pip install socksio` in specdec's environment, or unset ALL_PROXY.",
        ) from error
    except (ValueError, httpx2.InvalidURL) as error:
        raise ExternalError(
            "the proxy in ALL_PROXY, HTTPS_PROXY or HTTP_PROXY can't be used",
            fix="Write it as http://HOST:PORT or socks5://HOST:PORT, and check NO_PROXY.",
        ) from error


def _explain(error: BaseException, repo: str) -> SpecdecError:
    if isinstance(error, hub.GatedRepoError):
        return InputError(f"{repo} is gated", fix=f"Accept its terms at https://huggingface.co/{repo}, then {_LOG_IN}.")
    if isinstance(error, hub.RevisionNotFoundError):
        return InputError(f"{repo} has no such revision", fix="Check the branch, tag or commit after the @.")
    if isinstance(error, hub.HFValidationError):
        return InputError(f"{repo} is not a valid repository name", fix="Write it as owner/repo.")
    if isinstance(error, hub.OfflineModeIsEnabled):
        return ExternalError(
            f"{repo} is not in the cache, and HF_HUB_OFFLINE is set", fix="Unset it and run the command once online."
        )
    if not isinstance(error, hub.HfHubHTTPError):
        return ExternalError(
            f"the Hub could not be reached for {repo}",
            detail=type(error).__name__,
            fix="Check the connection and HF_ENDPOINT, then run the command again: downloads resume.",
        )
    status = error.response.status_code
    if isinstance(error, hub.RepositoryNotFoundError) or status == 404:
        return _missing(repo)
    if status in (401, 403):
        return InputError(
            f"the Hub refused access to {repo} (HTTP {status})",
            fix=_suggestion(repo)
            or did_you_mean(Path(repo))
            or f"Check the name and HF_ENDPOINT. If it is private, {_LOG_IN}.",
        )
    if status == 429:
        return ExternalError("the Hub is limiting your requests", fix=f"Wait a few minutes, or {_LOG_IN}.")
    return ExternalError(f"the Hub failed for {repo} (HTTP {status})", fix="Run the command again later.")


def _missing(repo: str) -> InputError:
    if suggestion := _suggestion(repo):
        return InputError(f"{repo} looks misspelt: the Hub has no such repository", fix=suggestion)
    return InputError(
        f"{repo} is neither a local path nor a repository on the Hub",
        fix=did_you_mean(Path(repo)) or f"Check the name. If it is private, {_LOG_IN}.",
    )


def _suggestion(repo: str) -> str | None:
    known = {name.lower(): name for pair in PUBLISHED_TARGETS.items() for name in pair}
    close = difflib.get_close_matches(repo.lower(), known, n=1, cutoff=0.85)
    return f"Did you mean {known[close[0]]}?" if close and close[0] != repo.lower() else None
