"""Names and defaults that the command line shows without loading any machinery."""

from enum import StrEnum
from importlib.util import find_spec

from streamer.errors import SettingsError

ENCODER = "deepset/roberta-base-squad2"
JUDGE = "google/flan-t5-base"
EPOCHS = 3
SQUAD_SAMPLE = 4000


class System(StrEnum):
    SCORERS = "scorers"
    SINGLE = "single"
    ENSEMBLE = "ensemble"
    COMBINED = "combined"


def require_extra() -> None:
    if not all(map(find_spec, ("safetensors", "torch", "transformers"))):
        raise SettingsError("the neural reader needs: pip install 'mesh-streamer[qa]'")
