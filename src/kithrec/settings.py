"""Settings, read from `KITHREC_*` variables."""

from pathlib import Path
from urllib.parse import urlsplit

from pydantic import Field, SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from kithrec.errors import KithrecError


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="KITHREC_", env_ignore_empty=True, frozen=True)

    home: Path = Field(default_factory=lambda: Path.home() / ".kithrec")
    database_url: SecretStr | None = None
    models_url: SecretStr | None = None
    api_key: SecretStr | None = None
    read_key: SecretStr | None = None
    blend: bool = True
    rating_scale: float | None = Field(default=None, ge=0, allow_inf_nan=False)
    schedule: str = "0 3 * * *"
    keep_models: int = Field(default=5, ge=2)

    @field_validator("home")
    @classmethod
    def _make_absolute(cls, home: Path) -> Path:
        return home.expanduser().absolute()

    @field_validator("models_url")
    @classmethod
    def _reject_password(cls, url: SecretStr | None) -> SecretStr | None:
        if url and urlsplit(url.get_secret_value()).password is not None:
            raise ValueError("give credentials in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, not in the URL")
        return url

    def create_home(self) -> None:
        """Create `home` with mode 0700, as it contains the API key and users' data."""
        self.home.mkdir(mode=0o700, parents=True, exist_ok=True)


def load_settings() -> Settings:
    try:
        return Settings()
    except ValidationError as error:
        causes = (f"KITHREC_{str(cause['loc'][0]).upper()}: {cause['msg']}" for cause in error.errors())
        raise KithrecError("; ".join(causes)) from None
