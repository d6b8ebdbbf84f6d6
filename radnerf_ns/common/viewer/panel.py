"""A method's own part of nerfstudio's viewer, which finds it among the pipeline's attributes."""

import shlex
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from time import sleep
from typing import Any

import numpy as np
from nerfstudio.viewer.viewer import VISER_NERFSTUDIO_SCALE_RATIO, Viewer
from nerfstudio.viewer.viewer_elements import ViewerControl
from viser import ClientHandle
from viser.transforms import SO3

from radnerf_ns.common.captures.poses import central_view, level_up
from radnerf_ns.common.metrics.pictures import legend_image, png_uri
from radnerf_ns.common.viewer.following import Follower

Colour = tuple[int, ...]
_REFRESH_SECONDS = 0.3
_DEPTH_RANGE = 3
"""Times the subject's distance, over which depth's colours spread."""
_COMMANDS = {"Video": ("video", "video.mp4"), "Mesh": ("export", "mesh.glb"), "Web page": ("export", "scene.html")}
_STATES = {"training": "Training", "paused": "Paused", "completed": "Training is done"}


@dataclass(frozen=True)
class Outlook:
    c2w: np.ndarray
    """[V, 3, 4], the training cameras."""
    distance: float
    """From them to the subject."""


class Panel(ViewerControl):
    follower: Follower

    def _setup(self, viewer: Viewer) -> None:
        super()._setup(viewer)
        self._marks: dict[int, Any] = {}
        self._marked: dict[int, Colour] = {}
        self._state: str | None = None
        self._shows_depth = False
        self.follower = Follower(viewer)
        self._status = self.viser_server.gui.add_markdown("", order=viewer.stats_markdown.order)
        self.install()
        self._add_commands()
        self.viser_server.on_client_connect(self.look_at_subject)
        threading.Thread(target=self._keep_fresh, daemon=True).start()

    def install(self) -> None:
        """Adds the controls."""

    def refresh(self) -> None:
        """Called a few times a second while someone watches. A render cannot do this, since it may be cut off."""

    def outlook(self) -> Outlook:
        """Of the scene that is shown."""
        raise NotImplementedError

    def look_at_subject(self, client: ClientHandle) -> None:
        """From the training camera that is most like the others, and just ahead of the photograph drawn there."""
        outlook = self.outlook()
        pose = outlook.c2w[central_view(outlook.c2w)]
        forward, up = -pose[:, 2], level_up(outlook.c2w)
        position = VISER_NERFSTUDIO_SCALE_RATIO * pose[:, 3] + 2 * self.viewer.config.camera_frustum_scale * forward
        with client.atomic():
            client.camera.position = position
            client.camera.look_at = position + VISER_NERFSTUDIO_SCALE_RATIO * outlook.distance * forward
            client.camera.up_direction = up if abs(up @ forward) < 0.95 else pose[:, 1]

    def _add_commands(self) -> None:
        gui = self.viser_server.gui
        with gui.add_folder("Commands"):
            self._commands = {label: gui.add_text(label, "", hint="Copy this into a terminal") for label in _COMMANDS}
        self.offer_commands()

    def offer_commands(self, *options: str) -> None:
        for label, (command, file) in _COMMANDS.items():
            self._commands[label].value = shlex.join(
                ["radnerf", command, str(self.viewer.log_filename.parent), file, *options]
            )

    def _keep_fresh(self) -> None:
        while True:
            sleep(_REFRESH_SECONDS)
            if self.viser_server.get_clients():
                self._show_state()
                self._scale_depth()
                self.refresh()

    def _show_state(self) -> None:
        viewer = self.viewer
        state = viewer.trainer.training_state if viewer.trainer else "completed"
        if state == self._state:
            return
        self._status.content = _STATES[state] if viewer.trainer else ""
        if state == "completed":
            viewer.pause_train.visible = viewer.resume_train.visible = False
        if state != "training" and viewer.trainer:
            with self.changing():
                viewer.update_step(viewer.trainer.step)
        self._state = state

    def _scale_depth(self) -> None:
        """Stretched out to a far horizon, the colours would show all else as one. The user can still change them."""
        controls = self.viewer.control_panel
        if (shows_depth := "depth" in controls.output_render) != self._shows_depth:
            self._shows_depth = shows_depth
            controls._normalize.value = not shows_depth
            controls._max.value = 1 / (_DEPTH_RANGE * self.outlook().distance) if shows_depth else 1.0

    @contextmanager
    def changing(self) -> Iterator[None]:
        """For a change that must fall between steps and renders. It is then rendered."""
        assert self.viewer.train_lock
        with self.viewer.train_lock:
            yield
        self.viewer._trigger_rerender()

    def add_legend(self, names: Sequence[str], colours: np.ndarray, *, on_top: bool = False) -> Any:
        """As a picture, since the page would run names in Markdown as MDX. `on_top` is above the tabs."""
        image = legend_image(names, colours)
        order = self.viewer.stats_markdown.order if on_top else None
        # image_root is unused, but viser warns without one.
        return self.viser_server.gui.add_markdown(f"![Legend]({png_uri(image.save)})", image_root=Path(), order=order)

    def mark_cameras(
        self, colours: dict[int, Colour], rotations: np.ndarray, positions: np.ndarray, names: Sequence[str] = ()
    ) -> None:
        """Outlines these cameras, of all whose OpenCV axes and any names are given, unless the cameras are hidden."""
        colours = colours if self.viewer.hide_images.visible else {}
        for view in [view for view, colour in self._marked.items() if colours.get(view) != colour]:
            for handle in self._marks.pop(view):
                handle.remove()
        for view in colours.keys() - self._marks.keys():
            outline = self.viser_server.scene.add_camera_frustum(
                f"/marks/{view}",
                fov=1.2,
                aspect=1.3,
                scale=1.5 * self.viewer.config.camera_frustum_scale,
                color=np.array(colours[view]),
                wxyz=SO3.from_matrix(rotations[view]).wxyz,
                position=VISER_NERFSTUDIO_SCALE_RATIO * positions[view],
            )
            labels = [self.viser_server.scene.add_label(f"/marks/{view}/name", names[view])] if names else []
            self._marks[view] = [*labels, outline]
        self._marked = colours
