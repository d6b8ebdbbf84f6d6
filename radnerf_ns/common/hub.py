"""Files from the Hugging Face hub."""

from pathlib import Path


class UnavailableError(Exception):
    """Its text is the cause, in one line."""


def hub_file(repository: str, name: str) -> Path:
    """From the hub's cache, or else downloaded into it."""
    import huggingface_hub as hub

    if isinstance(cached := hub.try_to_load_from_cache(repository, name), str):
        return Path(cached)
    try:
        # With no network this fails at once, where the download would retry for long and log each try.
        hub.get_hf_file_metadata(hub.hf_hub_url(repository, name), timeout=5)
        return Path(hub.hf_hub_download(repository, name))
    except Exception as error:  # the hub's errors, and its HTTP client's, share no narrower base
        reason = " ".join(f"{type(error).__name__}: {error}".split())
        raise UnavailableError(f"{repository} is not cached and could not be downloaded ({reason})") from error
