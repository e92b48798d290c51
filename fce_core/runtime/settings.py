"""Where FCE keeps its state, read from `FCE_*` environment variables."""

import tempfile
from pathlib import Path

from pydantic import Field, SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from fce_core.runtime.errors import FceError


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="FCE_", env_ignore_empty=True, frozen=True)

    home: Path = Path("~/.fce")
    database_url: SecretStr | None = None
    s3_endpoint: str | None = None
    s3_access_key: SecretStr | None = None
    s3_secret_key: SecretStr | None = None
    s3_bucket: str = "fce"
    cache_gb: float = Field(default=20, gt=0)
    # Shared by every worker on a machine, whatever its home, since they share its GPUs.
    device_locks: Path = Path(tempfile.gettempdir(), "fce-devices")
    dashboard_url: str = "http://127.0.0.1:8501"
    dashboard_password: SecretStr | None = None
    prefect_ui_url: str | None = None

    @field_validator("home")
    @classmethod
    def _absolute(cls, home: Path) -> Path:
        return home.expanduser().absolute()

    def writable_home(self) -> Path:
        """The home, made if need be. It holds copies of patients' images, so it is private."""
        try:
            self.home.mkdir(mode=0o700, parents=True, exist_ok=True)
            for folder in ("scratch", "locks"):
                (self.home / folder).mkdir(exist_ok=True)
            tempfile.TemporaryFile(dir=self.home).close()
        except OSError as error:
            raise FceError(
                f"Cannot keep FCE's files in {self.home}: {error.strerror}. "
                "Set FCE_HOME to a folder that you can write to."
            ) from error
        return self.home


def read_settings() -> Settings:
    try:
        return Settings()
    except ValidationError as error:
        # The value is left out, as it may be a secret in the wrong variable.
        fault = error.errors()[0]
        raise FceError(f"FCE_{str(fault['loc'][0]).upper()}: {fault['msg']}.") from None
