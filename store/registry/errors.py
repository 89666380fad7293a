"""The model registry's exceptions."""

from kithrec.errors import KithrecError
from kithrec.model.bundle import BundleError


class RegistryUnavailableError(KithrecError):
    """The directory or object store at KITHREC_MODELS_URL cannot be read or written."""


class MissingModelsError(RegistryUnavailableError):
    """The store has had an active model, and the registry is missing or empty."""

    def __init__(self, url: str) -> None:
        self.cause = f"this store's models are missing from {url}"
        super().__init__(f"{self.cause}: check KITHREC_MODELS_URL and its volume, or run `kithrec train`")


class InvalidRecordError(RegistryUnavailableError):
    """A record exists and cannot be used. Treating it as absent would lose history and prune models."""


class CorruptRecordError(InvalidRecordError):
    """A record is invalid, and not because it is in another release's format."""


class ForeignModelError(BundleError):
    """A model was trained on another store."""
