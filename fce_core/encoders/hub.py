"""Fetching files from huggingface.co, with a message for each way in which that fails."""

from collections.abc import Sequence
from pathlib import Path

from huggingface_hub import get_token, hf_hub_download, try_to_load_from_cache
from huggingface_hub.errors import (
    GatedRepoError,
    HfHubHTTPError,
    HFValidationError,
    LocalEntryNotFoundError,
    RemoteEntryNotFoundError,
    RepositoryNotFoundError,
    RevisionNotFoundError,
)

from fce_core.runtime.errors import FceError

_TOKENS_PAGE = "https://huggingface.co/settings/tokens"


def download_first(hub_id: str, filenames: Sequence[str], way_out: str) -> Path | None:
    """The first of these files that `owner/name[@revision]` has, or None if it has none.

    The hub's client reads HF_TOKEN, or the token of `hf auth login`, by itself.
    """
    repo, _, revision = hub_id.partition("@")
    for filename in filenames:
        try:
            return Path(hf_hub_download(repo, filename, revision=revision or None))
        except RemoteEntryNotFoundError:
            continue
        except Exception as error:  # the hub's client and its transport share no base class
            if isinstance(error, LocalEntryNotFoundError):
                # With no hub to ask, the cache may hold a later choice, or know that there is none.
                known = [
                    try_to_load_from_cache(repo, name, revision=revision or None)
                    for name in filenames
                ]
                if paths := [entry for entry in known if isinstance(entry, str)]:
                    return Path(paths[0])
                if None not in known:
                    return None
            # Neither chained nor quoted: an error about a request can hold the request's token.
            raise FceError(_explain(error, hub_id, filename, way_out)) from None
    return None


def _explain(error: Exception, hub_id: str, filename: str, way_out: str) -> str:
    repo, _, revision = hub_id.partition("@")
    page = f"https://huggingface.co/{repo}"
    # The client wraps what kept it from the hub in an error about its cache.
    cause = error.__cause__ or error if isinstance(error, LocalEntryNotFoundError) else error
    status = cause.response.status_code if isinstance(cause, HfHubHTTPError) else None
    token = get_token()
    has_token = token is not None

    if isinstance(cause, HFValidationError):
        return f"'{hub_id}' is not the name of a model on huggingface.co. Give hf-hub:OWNER/NAME."
    if token and not (token.isascii() and token.isprintable()):
        return "Your Hugging Face token has characters that no token has. Set HF_TOKEN again."
    if status == 401 and has_token:
        return (
            f"huggingface.co rejected your token when asked for {repo}. It may be mistyped, "
            f"expired or revoked. Make a new one at {_TOKENS_PAGE}, and set HF_TOKEN to it."
        )
    if isinstance(cause, GatedRepoError) and not has_token:
        return (
            f"{repo} needs a Hugging Face token, and HF_TOKEN is not set. Ask for access at "
            f"{page}, make a token at {_TOKENS_PAGE}, and set HF_TOKEN to it."
        )
    if isinstance(cause, GatedRepoError):
        return (
            f"{repo} is gated, and the account of your token has not been given access. "
            f"Accept its terms at {page}, and wait for its makers to approve."
        )
    if isinstance(cause, RepositoryNotFoundError):
        return (
            f"huggingface.co has no model {repo}. Check the spelling. If it is private, set "
            "HF_TOKEN to a token that can read it."
        )
    if isinstance(cause, RevisionNotFoundError):
        return f"{repo} has no revision '{revision}'."
    if status == 403 and has_token:
        return (
            f"huggingface.co refused to give {filename} of {repo} (HTTP 403). A fine-grained token "
            f"needs permission to read gated repositories: see {_TOKENS_PAGE}.\n{way_out}"
        )
    if status:
        reason = f"HTTP {status}"
    elif isinstance(cause, OSError) and cause.strerror:
        reason = cause.strerror  # such as a full disk
    else:
        reason = type(cause).__name__
    return f"Cannot fetch {filename} of {repo} from huggingface.co ({reason}).\n{way_out}"
