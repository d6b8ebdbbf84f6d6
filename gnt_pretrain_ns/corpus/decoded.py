"""Decoded images, kept for the batches that follow. Reading them is most of the work of making one."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from contextlib import nullcontext

import numpy as np

from gnt_pretrain_ns.corpus.scene import Scene


class DecodedImages:
    """Those used last, up to a number of bytes. Nobody may write to what it gives."""

    def __init__(self, most_bytes: float, *, is_shared: bool = False) -> None:
        """Only one that `is_shared` by threads has a lock, which a render that the viewer cuts off would leave held."""
        self._room, self._lock = most_bytes, threading.Lock() if is_shared else nullcontext()
        self._images: OrderedDict[Hashable, np.ndarray] = OrderedDict()

    def __call__(self, read: Callable[[Scene, int], np.ndarray], scene: Scene, view: int) -> np.ndarray:
        """`read(scene, view)`"""
        key = read, scene.images[view], scene.cameras.size(view)
        with self._lock:
            if key in self._images:
                self._images.move_to_end(key)
                return self._images[key]
        image = read(scene, view)
        with self._lock:
            if key not in self._images:
                self._images[key], self._room = image, self._room - image.nbytes
            while self._room < 0:
                self._room += self._images.popitem(last=False)[1].nbytes
        return image
