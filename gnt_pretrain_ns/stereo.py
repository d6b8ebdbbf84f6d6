"""The packaged network as multi-view stereo, for another method's photographs."""

import numpy as np
import torch
from nerfstudio.cameras.cameras import Cameras
from torch import Tensor

from gnt_pretrain_ns.corpus.scene import Scene
from gnt_pretrain_ns.geometry.cameras import PerspectiveCameras, Similarity
from gnt_pretrain_ns.geometry.reference_frame import DepthRange
from gnt_pretrain_ns.network.config import Sampling
from gnt_pretrain_ns.network.gnt import Gnt
from gnt_pretrain_ns.network.precision import compute_dtype
from gnt_pretrain_ns.rendering.predictor import Predictor
from gnt_pretrain_ns.rendering.renderer import Renderer
from gnt_pretrain_ns.weights.pretrained import PACKAGED, load_pretrained
from radnerf_ns.common.captures.annotations import Legend
from radnerf_ns.common.dataset import CaptureDataset, sizes_of

_SOURCES = 4
_COUNTS = Sampling(48, 4)


class Stereo:
    def __init__(self, dataset: CaptureDataset, depths: DepthRange, pixels: int, device: torch.device) -> None:
        """All of the dataset's views are sources, reduced to so many pixels. Its cameras must be perspective."""
        pretrained = load_pretrained(PACKAGED)
        with torch.random.fork_rng(devices=[]):
            network = Gnt(pretrained.network)
        network.load_state_dict(pretrained.weights)
        dtype = compute_dtype("auto", device)
        self._renderer = Renderer(Predictor(network.to(device)), _COUNTS, _SOURCES, dtype, chunk_rays=None)
        self._scene = _scene_of(dataset, depths).within(pixels)

    def warm_up(self) -> None:
        self._renderer.warm_up(self._scene)

    def __call__(self, c2w: Tensor, directions: Tensor) -> Tensor:
        """Distance and confidence [R, 2] along rays [R, 3] of a camera [3, 4], whose own photograph is a source."""
        pose = c2w.double().cpu().numpy()
        rays = pose[None, :, 3], directions.double().cpu().numpy()
        outputs = self._renderer.render(self._scene, *rays, pose[:, :3] * [1, -1, -1], with_own=True)
        return torch.cat([outputs["depth"], outputs["confidence"]], 1)


def _scene_of(dataset: CaptureDataset, depths: DepthRange) -> Scene:
    views, none = np.arange(len(dataset)), (None,) * len(dataset)
    return Scene(
        cameras=_perspective(dataset.cameras),
        images=tuple(map(str, dataset.image_filenames)),
        masks=tuple(str(file) if file else None for file in map(dataset.mask_file, views.tolist())),
        depth_maps=none,
        label_images=none,
        legend=Legend(),
        train=views,
        test=views[:0],
        depths=depths,
        up=np.array([0, 0, 1.0]),  # which only a task's head reads
        capture_transform=Similarity(np.zeros(3), np.eye(3), 1.0),
        layout="",
        stated_depths=None,
        masking=dataset.masking,
        correction={},
        camera_error=None,
        notes=(),
    )


def _perspective(cameras: Cameras) -> PerspectiveCameras:
    c2w, terms = cameras.camera_to_worlds.double().numpy(), cameras.distortion_params
    return PerspectiveCameras(
        rotations=c2w[:, :, :3] * [1, -1, -1],
        positions=c2w[:, :, 3],
        focals=torch.cat([cameras.fx, cameras.fy], 1).double().numpy(),
        centres=torch.cat([cameras.cx, cameras.cy], 1).double().numpy(),
        distortion=np.zeros((len(c2w), 6)) if terms is None else terms.double().numpy(),
        sizes=sizes_of(cameras).numpy(),
    )
