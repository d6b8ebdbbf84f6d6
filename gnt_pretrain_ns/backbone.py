"""The frozen 2D backbone, whose features tell a task's head what things are. A run names it, and never stores it."""

import hashlib
import json
import math
import os
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from safetensors import SafetensorError

from gnt_pretrain_ns.corpus.index import cache_folder
from gnt_pretrain_ns.corpus.scene import Scene
from gnt_pretrain_ns.network.precision import compute_dtype
from radnerf_ns.common.checkpoints.files import save_array
from radnerf_ns.common.errors import InputError
from radnerf_ns.common.hub import hub_file
from radnerf_ns.common.whole_files import write_whole

DEFAULT, NONE = "dinov2-small", "none"
_REPOSITORY = "facebook/dinov2-small"
_FILES = "config.json", "model.safetensors"
_MOST_PATCHES, _LEAST_PATCH_PIXELS = 640, 7
"""Attention's time grows with the square of the patches. Small photographs are enlarged, but at most twofold."""
_READ_PIXELS = 250_000
"""As the small network trains on. Read at a rendering's larger size, a photograph would miss the cache."""
_IMAGENET_MEAN, _IMAGENET_STD = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])


class Backbone:
    def __init__(self, name: str, device: torch.device) -> None:
        """`name` is DEFAULT, which may raise the hub's `UnavailableError`, or a folder that transformers saved."""
        config, self._weights = (
            hub_file(_REPOSITORY, file) if name == DEFAULT else Path(name, file) for file in _FILES
        )
        self._device = device
        try:
            described, status = json.loads(config.read_bytes()), self._weights.stat()
            self._version = status.st_size, status.st_mtime_ns
            self._patch, self.channels = int(described["patch_size"]), int(described["hidden_size"])
            if not described["model_type"].startswith("dino"):
                raise ValueError(f"it is a {described['model_type']}")
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise _no_backbone(name, error) from None

    def features(self, scene: Scene, view: int) -> np.ndarray:
        """float16 [h, w, channels], covering the photograph. They are computed once, and kept in the user's cache."""
        if scene.cameras.sizes[view].prod() > 1.01 * _READ_PIXELS:  # one that is already reduced has been rounded
            scene = scene.within(_READ_PIXELS)
        size = scene.cameras.sizes[view]
        shrink = max(_LEAST_PATCH_PIXELS, math.sqrt(size.prod() / _MOST_PATCHES))
        patches = np.maximum((size / shrink).round().astype(int), 1)
        pixels = cv2.resize(scene.read(view), self._patch * patches, interpolation=_resampling(shrink / self._patch))
        digest = hashlib.sha1(os.fsencode(f"{self._weights} {self._version} {pixels.shape}") + pixels.tobytes())
        entry = cache_folder("features") / digest.hexdigest()
        with suppress(OSError, ValueError, EOFError):
            return np.load(entry)
        features = self._compute(pixels[..., :3]).reshape(*patches[::-1], -1)
        with suppress(OSError, InputError):  # a cache that cannot be written only costs time
            write_whole(entry, lambda partial: save_array(partial, features))
        return features

    @torch.no_grad()
    def _compute(self, rgb: np.ndarray) -> np.ndarray:
        network, count = self._network, rgb[..., 0].size // self._patch**2
        image = torch.from_numpy((rgb / 255 - _IMAGENET_MEAN) / _IMAGENET_STD).permute(2, 0, 1)[None]
        with torch.autocast(self._device.type, enabled=False):
            tokens = network(image.to(self._device, network.dtype)).last_hidden_state
        return tokens[0, -count:].half().cpu().numpy()  # after the class token and any registers

    @cached_property
    def _network(self) -> Any:
        """Importing transformers takes seconds, which cached features spare."""
        import transformers

        transformers.logging.disable_progress_bar()
        folder, dtype = self._weights.parent, compute_dtype("auto", self._device)
        try:
            return transformers.AutoModel.from_pretrained(folder, dtype=dtype, use_safetensors=True).to(self._device)
        except (OSError, ValueError, RuntimeError, SafetensorError) as error:
            raise _no_backbone(str(folder), error) from None


def _resampling(shrink: float) -> int:
    return cv2.INTER_AREA if shrink > 1 else cv2.INTER_CUBIC


def _no_backbone(name: str, error: Exception) -> InputError:
    return InputError(
        f"{name}: holds no DINO backbone ({error}). "
        f"Give --backbone {DEFAULT}, {NONE}, or a folder with its {' and '.join(_FILES)}."
    )
