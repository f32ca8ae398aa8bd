"""Networks to and from safetensors files."""

from pathlib import Path
from typing import TypeVar

import safetensors.torch
from safetensors import SafetensorError
from torch import nn

from streamer.qa.folder import reading, writing

Network = TypeVar("Network", bound=nn.Module)


def save(network: nn.Module, path: Path) -> None:
    # On a GPU an LSTM's weights share one buffer, which safetensors refuses; copies do not.
    tensors = {name: value.to("cpu", copy=True) for name, value in network.state_dict().items()}
    with writing(path) as file:
        file.write(safetensors.torch.save(tensors))


def load(network: Network, path: Path) -> Network:
    with reading(path, SafetensorError, RuntimeError):
        network.load_state_dict(safetensors.torch.load(path.read_bytes()))
    return network
