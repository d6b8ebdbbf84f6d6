"""A training batch, and the changes to it that leave its views consistent."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from gnt_pretrain_ns.corpus.witnesses import WitnessViews
from gnt_pretrain_ns.geometry.cameras import PerspectiveCameras
from gnt_pretrain_ns.geometry.reference_frame import ReferenceFrame

_FLAWED_SHARE, _EXPOSURE_ERROR, _AIM_ERROR_PIXELS = 0.6, 0.05, 0.5


@dataclass(frozen=True)
class Batch:
    """One target view and its sources, in the reference frame. Pixels are as `Scene.read` gives."""

    source_pixels: np.ndarray
    """[V, H, W, 4]"""
    sources: PerspectiveCameras
    target_pixels: np.ndarray
    """[h, w, 4]"""
    target: PerspectiveCameras
    pixels: np.ndarray
    """Integers [R, 2]: the rays' columns and rows in the target."""
    truth: np.ndarray | None
    """[R], for a task."""
    depths: np.ndarray | None
    """[R], z-depths or NaN, where the cost volume learns from depth maps."""
    witnesses: WitnessViews | None
    """For a task."""
    reference: ReferenceFrame
    excluded: int
    """How many candidates are nearer than the nearest source."""
    noise_seed: int

    @property
    def directions(self) -> np.ndarray:
        """[R, 3]"""
        return self.target.directions(self.pixels + 0.5)[0]


def mirrored(batch: Batch) -> Batch:
    """Left to right."""
    witnesses = batch.witnesses
    return replace(
        batch,
        source_pixels=np.stack([cv2.flip(pixels, 1) for pixels in batch.source_pixels]),
        sources=batch.sources.mirrored(),
        target_pixels=cv2.flip(batch.target_pixels, 1),
        target=batch.target.mirrored(),
        pixels=batch.pixels * [-1, 1] + [batch.target.sizes[0, 0] - 1, 0],
        witnesses=witnesses and replace(witnesses, cameras=witnesses.cameras.mirrored(), is_mirrored=True),
        reference=replace(batch.reference, up=batch.reference.up * [-1, 1, 1]),
    )


def jittered(batch: Batch, rng: np.random.Generator, keeps_hue: bool) -> Batch:
    """In other colours, with other near and typical depths, and often with sources off in exposure and aim."""
    colours = np.eye(4, 5)  # an affine map of a pixel's channels, which leaves the mask alone
    channels = np.arange(3) if keeps_hue else rng.permutation(3)
    mixing = np.eye(3)[channels] * rng.uniform(0.7, 1.5) + rng.normal(0, 0.08, (3, 3))
    colours[:3, :3], colours[:3, 4] = mixing, 128 * (1 - mixing.sum(1)) + rng.uniform(-30, 30)
    sources, reference, witnesses = batch.sources, batch.reference, batch.witnesses
    flaws = rng.random() * (rng.random() < _FLAWED_SHARE)  # how far off the sources are, from 0 to 1
    exposures = 1 + flaws * rng.normal(0, _EXPOSURE_ERROR, (len(sources), 1, 1)) * [[1], [1], [1], [0]]
    return replace(
        batch,
        source_pixels=np.stack(list(map(cv2.transform, batch.source_pixels, exposures * colours))),
        sources=replace(sources, centres=sources.centres + flaws * rng.normal(0, _AIM_ERROR_PIXELS, (len(sources), 2))),
        target_pixels=cv2.transform(batch.target_pixels, colours),
        witnesses=witnesses
        and replace(witnesses, lent_pixels=[cv2.transform(pixels, colours) for pixels in witnesses.lent_pixels]),
        reference=replace(
            reference, near=reference.near * rng.uniform(0.8, 1.4), typical=reference.typical * rng.lognormal(0, 0.2)
        ),
    )
