"""The choices that a user has. The command line reads them, so nothing heavy is imported."""

from dataclasses import dataclass
from enum import StrEnum


class Strategy(StrEnum):
    """Which weak instances to prefer. A number is the variance of the noise added to agreement."""

    HIGH = "high"
    NOISE_01 = "high+0.1"
    NOISE_05 = "high+0.5"
    NOISE_10 = "high+1.0"
    LOW = "low"
    RANDOM = "random"


@dataclass(frozen=True)
class Filters:
    """Each drops the weak instances whose wording speaks against their label."""

    triggers: bool = True
    negation: bool = True
    enumerations: bool = True


@dataclass(frozen=True)
class Selection:
    strategy: Strategy = Strategy.NOISE_01
    count: int = 100
    seed: int = 0
