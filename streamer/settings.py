"""Every setting, from arguments, the environment or a TOML file, in that order of precedence."""

import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import (
    BaseModel,
    BeforeValidator,
    ByteSize,
    Field,
    SecretStr,
    ValidationError,
    model_validator,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from streamer.errors import SettingsError

MEMBERS = ("vanilla", "tuned", "metalabeler", "llda", "neighbours", "lexical", "fused")
# A row of the validation buffer has 16 bits a label: the truth, MULE, and the members.
MAX_MEMBERS = 14
CONFIG_FILE = "streamer.toml"
NLM_URL = "https://ftp.ncbi.nlm.nih.gov/pubmed"
# What is kept for each feature, for each citation in the windows, and for MeSH and its labels.
_FEATURE_BYTES, _WINDOW_BYTES, _LABEL_BYTES = 22, 2_710, 44_000_000


def _split(value: Any) -> Any:
    return [name.strip() for name in value.split(",")] if isinstance(value, str) else value


class ModelSettings(BaseModel):
    """What shapes a model. A state records these, and refuses others."""

    members: Annotated[tuple[str, ...], NoDecode, BeforeValidator(_split)] = Field(
        default=MEMBERS, min_length=1, max_length=MAX_MEMBERS
    )
    memory: ByteSize = Field(default=ByteSize(4 * 10**9), ge=60 * 10**6, le=64 * 10**9)
    window: int = Field(default=50_000, ge=1, le=65_535)
    llda_resampled: int = Field(default=3, ge=0, le=100)
    learn_automated: bool = True
    adapt: bool = True
    mule_baseline: str = "best"
    mule_alpha: float = Field(default=0.1, gt=0, le=1)
    mule_buffer: int = Field(default=10_000, ge=1, le=1_000_000)
    mule_period: int = Field(default=2_000, ge=1)
    mule_test: Literal["guarded", "mcnemar", "none"] = "guarded"
    mule_criterion: Literal["micro_f", "label_f"] = "micro_f"

    @model_validator(mode="after")
    def _check_members(self) -> Self:
        for name in self.members:
            if name not in MEMBERS and ":" not in name:
                raise ValueError(f"no member {name!r}: name {', '.join(MEMBERS)} or module:Class")
            if self.members.count(name) > 1:
                raise ValueError(f"member {name!r} is named twice")
        if self.mule_baseline not in ("best", *self.members):
            raise ValueError(f"mule_baseline {self.mule_baseline!r} is not among the members")
        return self

    @property
    def features(self) -> int:
        """How many buckets features are hashed into."""
        return 1 << min(22, (self.memory // 128).bit_length() - 1)

    @property
    def window_size(self) -> int:
        """The window, as far as a tenth of the budget holds it."""
        return min(self.window, self.memory // 10 // _WINDOW_BYTES)

    @property
    def weight_bytes(self) -> int:
        """The rest of the budget, which goes to the linear weights."""
        tables = _FEATURE_BYTES * self.features + _WINDOW_BYTES * self.window_size + _LABEL_BYTES
        return self.memory - tables


class Settings(BaseSettings, ModelSettings):
    """The model's settings, and where things are."""

    model_config = SettingsConfigDict(env_prefix="STREAMER_", env_ignore_empty=True)

    state: Path | None = None
    database_url: SecretStr | None = None
    keep_snapshots: int = Field(default=2, ge=2)
    keep_days: int = Field(default=7, ge=0, le=36_500)
    lease_seconds: float = Field(default=10, ge=1, le=3_600)
    nlm_url: str = NLM_URL
    mesh_url: str | None = None

    kafka_brokers: Annotated[tuple[str, ...], NoDecode, BeforeValidator(_split)] = Field(
        default=("127.0.0.1:9092",), min_length=1
    )
    kafka_prefix: str = Field(default="", pattern=r"^[A-Za-z0-9._-]{0,100}$")
    kafka_citations_topic: str | None = Field(default=None, pattern=r"^[A-Za-z0-9._-]{1,249}$")
    kafka_partitions: int = Field(default=6, ge=1, le=10_000)
    kafka_replicas: int | None = Field(default=None, ge=1, le=100)
    kafka_security_protocol: Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"] = "PLAINTEXT"
    kafka_sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] = "PLAIN"
    kafka_sasl_username: str | None = None
    kafka_sasl_password: SecretStr | None = None
    kafka_ssl_cafile: Path | None = None
    kafka_ssl_certfile: Path | None = None
    kafka_ssl_keyfile: Path | None = None
    kafka_ssl_password: SecretStr | None = None
    health_host: str = "127.0.0.1"
    health_port: int | None = Field(default=None, ge=0, le=65_535)
    api_host: str = "127.0.0.1"
    api_port: int = Field(default=8000, ge=0, le=65_535)
    api_token: SecretStr | None = None

    def model(self) -> ModelSettings:
        return ModelSettings(**self.model_dump(include=set(ModelSettings.model_fields)))

    def chosen(self) -> dict[str, Any]:
        """The model's settings that the user gave, rather than left to default."""
        return self.model_dump(include=self.model_fields_set & set(ModelSettings.model_fields))


Kind = TypeVar("Kind", bound=ModelSettings)


def load_settings(given: Mapping[str, Any]) -> Settings:
    """Settings from `given`, then `STREAMER_*`, then `$STREAMER_CONFIG` or ./streamer.toml."""
    path, stored = Path(os.environ.get("STREAMER_CONFIG", CONFIG_FILE)), {}
    if "STREAMER_CONFIG" in os.environ or path.exists():
        try:
            stored = tomllib.loads(path.read_text("utf-8-sig"))
        except ValueError as error:
            raise SettingsError(f"{path}: {error}") from None
    stored = {key: v for key, v in stored.items() if not os.environ.get(f"STREAMER_{key.upper()}")}
    return validated(Settings, {**stored, **given})


def validated(kind: type[Kind], values: Mapping[str, Any]) -> Kind:
    if unknown := values.keys() - kind.model_fields.keys():
        raise SettingsError(f"there is no setting {min(unknown)!r}")
    try:
        return kind(**values)
    except ValidationError as error:
        first = error.errors()[0]
    place = f"setting {first['loc'][0]}: " if first["loc"] else ""
    raise SettingsError(place + first["msg"].removeprefix("Value error, "))
