"""Where and how pretrained models run, and what to say when one cannot be loaded."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
import transformers
from safetensors import SafetensorError

from streamer.errors import SettingsError


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def fastest_dtype() -> torch.dtype:
    """bfloat16 is three times as fast where the hardware has it, and far slower elsewhere."""
    if torch.cuda.is_available():
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32


@contextmanager
def loading(role: str, name: str) -> Iterator[None]:
    transformers.logging.set_verbosity_error()  # type: ignore[no-untyped-call]
    transformers.logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    try:
        yield
    except (OSError, ValueError, SafetensorError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise SettingsError(
            f"cannot use the {role} {name} ({cause}); name a model's folder, "
            "or install a hub model with `hf download ID`"
        ) from error
