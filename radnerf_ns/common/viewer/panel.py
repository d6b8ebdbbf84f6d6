"""A method's own part of nerfstudio's viewer, which finds it among the pipeline's attributes."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from time import sleep
from typing import Any

import numpy as np
from nerfstudio.viewer.viewer import VISER_NERFSTUDIO_SCALE_RATIO, Viewer
from nerfstudio.viewer.viewer_elements import ViewerControl
from PIL import Image, ImageDraw
from viser.transforms import SO3

from radnerf_ns.common.metrics.pictures import png_uri

Colour = tuple[int, ...]
_REFRESH_SECONDS, _LINE = 0.3, 28
_TRAINING_SHARE = 0.96
"""Of the time, beside a still camera. nerfstudio spaces its renders by this, and resets it to 0.9 with each scene."""


class Panel(ViewerControl):
    def _setup(self, viewer: Viewer) -> None:
        super()._setup(viewer)
        self._marks: dict[int, Any] = {}
        self._marked: dict[int, Colour] = {}
        self.install()
        threading.Thread(target=self._keep_fresh, daemon=True).start()

    def install(self) -> None:
        """Adds the controls."""

    def refresh(self) -> None:
        """Called a few times a second while someone watches. A render cannot do this, since it may be cut off."""

    def _keep_fresh(self) -> None:
        while True:
            sleep(_REFRESH_SECONDS)
            if self.viser_server.get_clients():
                self.viewer.train_util = _TRAINING_SHARE
                self.refresh()

    @contextmanager
    def changing(self) -> Iterator[None]:
        """For a change that must fall between steps and renders. It is then rendered."""
        assert self.viewer.train_lock
        with self.viewer.train_lock:
            yield
        self.viewer._trigger_rerender()

    def add_legend(self, names: Sequence[str], colours: np.ndarray) -> None:
        """As a picture, since the page would run names in Markdown as MDX."""
        image = Image.new("RGB", (440, _LINE * len(names)), (37, 38, 43))
        draw = ImageDraw.Draw(image)
        for row, (name, colour) in enumerate(zip(names, colours.tolist(), strict=True)):
            draw.rectangle((4, row * _LINE + 4, 36, (row + 1) * _LINE - 4), tuple(colour))
            draw.text((48, row * _LINE + 3), " ".join(name.split()), (220, 220, 220), font_size=18)
        # image_root is unused, but viser warns without one.
        self.viser_server.gui.add_markdown(f"![Legend]({png_uri(image.save)})", image_root=Path())

    def mark_cameras(self, colours: dict[int, Colour], rotations: np.ndarray, positions: np.ndarray) -> None:
        """Outlines these cameras, of all whose OpenCV axes are given, and no others."""
        for view in [view for view, colour in self._marked.items() if colours.get(view) != colour]:
            self._marks.pop(view).remove()
        for view in colours.keys() - self._marks.keys():
            self._marks[view] = self.viser_server.scene.add_camera_frustum(
                f"/marks/{view}",
                fov=1.2,
                aspect=1.3,
                scale=1.5 * self.viewer.config.camera_frustum_scale,
                color=np.array(colours[view]),
                wxyz=SO3.from_matrix(rotations[view]).wxyz,
                position=VISER_NERFSTUDIO_SCALE_RATIO * positions[view],
            )
        self._marked = colours
