"""Other learners, for the races. They need the extra `peers`."""

import importlib.util
from collections.abc import Mapping
from typing import Any

from igl_dist.bench.context import Unavailable
from igl_dist.bench.races.contestant import Contestant, LabelledImages

# Kind: (module, class, the library that it needs beside PyTorch)
PEERS = {
    "mlp": ("networks", "Mlp", "torch"),
    "cnn": ("networks", "Cnn", "torch"),
    "whitened-cnn": ("whitened", "WhitenedCnn", "torch"),
    "sound-cnn": ("whitened", "SoundCnn", "torch"),
    "torchlogix": ("logic", "Torchlogix", "torchlogix"),
    "torchtsetlin": ("tsetlin", "Torchtsetlin", "torchtsetlin"),
}


def open_peer(
    kind: str, recipe: Mapping[str, Any], images: LabelledImages, device: str, threads: int
) -> Contestant:
    module, name, library = PEERS[kind]
    for needed in ("torch", library):
        if importlib.util.find_spec(needed) is None:
            raise Unavailable(f"{needed} is not installed; install igl-dist[peers]")
    import torch

    if device == "cuda" and not torch.cuda.is_available():
        raise Unavailable(f"PyTorch {torch.__version__} cannot use the GPU")
    torch.set_num_threads(threads)
    peer = getattr(importlib.import_module(f"{__name__}.{module}"), name)
    return peer(peer.Options.model_validate(recipe), images, torch.device(device))  # type: ignore[no-any-return]
