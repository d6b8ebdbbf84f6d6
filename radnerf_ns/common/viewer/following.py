"""Pictures of training for a camera that stands still.

nerfstudio draws those at full size, and so on a CPU minutes apart. These are smaller, and come every few seconds.
"""

from time import monotonic

from nerfstudio.viewer.render_state_machine import RenderStateMachine
from nerfstudio.viewer.utils import CameraState
from nerfstudio.viewer.viewer import VISER_NERFSTUDIO_SCALE_RATIO, Viewer
from nerfstudio.viewer_legacy.server.viewer_utils import IOChangeException

from radnerf_ns.common.errors import note_once

_INTERVAL = 3.0
_SHARE = 0.07
"""Of the time, at most."""


class Follower:
    def __init__(self, viewer: Viewer) -> None:
        self._viewer, self._step_due, self._picture_due = viewer, 0.0, 0.0
        self._seconds = _SHARE * _INTERVAL
        """What to ask of nerfstudio for a frame, so that it takes its share. It reckons by rays alone."""

    def follow(self, step: int) -> None:
        """Between two training steps, in their thread."""
        viewer = self._viewer
        if monotonic() < self._step_due or not (machines := list(viewer.render_statemachines.values())):
            return
        viewer.update_step(step)
        assert viewer.train_lock
        with viewer.train_lock:  # a page's own picture can take long, and must not count as ours
            start = monotonic()
        self._step_due = start + _INTERVAL
        if start < self._picture_due:
            return
        still = [machine for machine in machines if machine.state == "high"]
        for machine in still:
            self._draw(machine, viewer.get_camera_state(machine.client))
        spent = monotonic() - start
        if still:
            self._seconds *= min(max(_SHARE * _INTERVAL / spent, 0.5), 2)
            self._seconds = min(max(self._seconds, 0.05), _INTERVAL)
        self._picture_due = start + spent / _SHARE
        self._step_due = min(max(self._step_due, self._picture_due), start + 2 * _INTERVAL)

    def _draw(self, own: RenderStateMachine, camera: CameraState) -> None:
        """Through a second state machine, which is never started, so the page's own stays at rest."""
        painter = RenderStateMachine(self._viewer, VISER_NERFSTUDIO_SCALE_RATIO, own.client)
        painter.target_fps, painter.output_keys = 1 / self._seconds, own.output_keys  # type: ignore[assignment]
        try:
            outputs = painter._render_img(camera)
            if own.state == "high":
                painter._send_output_to_viewer(outputs)
        except IOChangeException:
            pass
        except Exception as error:  # a picture must not end the training
            note_once(f"The viewer could not follow training. {error}")
