"""Rad-NeRF in the viewer: which colour is which decoder, and which decoder each training camera favours."""

import numpy as np
import torch
from nerfstudio.cameras.cameras import Cameras

from radnerf_ns.common.viewer.panel import Outlook, Panel
from radnerf_ns.field.outputs import gate_legend
from radnerf_ns.field.rays import Rays, axes_of
from radnerf_ns.model import RadNerfModel

_MAX_CAMERAS = 512


class GatePanel(Panel):
    def __init__(self, model: RadNerfModel, cameras: Cameras) -> None:
        self._model, self._c2w = model, cameras.camera_to_worlds[:: len(cameras) // _MAX_CAMERAS + 1]

    def install(self) -> None:
        names, colours = gate_legend(self._model.field.decoder_count)
        self._colours = (255 * colours).byte().numpy()
        self._legend = self.add_legend(names, self._colours, on_top=True)
        self._legend.visible = False
        with self.viser_server.gui.add_folder("Gate"):
            self._is_tinting = self.viser_server.gui.add_checkbox("Tint cameras", True, hint="By the gate's choice")

    def outlook(self) -> Outlook:
        field, c2w = self._model.field, self._c2w.cpu()
        ahead = ((field.centre.cpu() - c2w[..., 3]) * axes_of(c2w)).sum(1)
        return Outlook(c2w.double().numpy(), max(float(ahead.median()), 3 * float(field.near)))

    @torch.no_grad()
    def refresh(self) -> None:
        if self._legend.visible != (shows_gate := self.viewer.control_panel.output_render == "gate"):
            self._legend.visible = shows_gate
        c2w = self._c2w.to(self._model.device)
        central_rays = Rays(c2w[..., 3], axes_of(c2w), axes_of(c2w))
        favoured = self._model.field.routing.scores(central_rays).argmax(0).tolist() if self._is_tinting.value else []
        poses = self._c2w.cpu().numpy() * np.array([1, -1, -1, 1])
        colours = {view: tuple(self._colours[k].tolist()) for view, k in enumerate(favoured)}
        self.mark_cameras(colours, poses[..., :3], poses[..., 3])
