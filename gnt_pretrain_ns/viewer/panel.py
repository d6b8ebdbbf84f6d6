"""GNT in the viewer: the scene, its sources, and the curriculum."""

from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np

from gnt_pretrain_ns.corpus.corpus import Corpus, Entry
from gnt_pretrain_ns.corpus.curriculum import Stage
from gnt_pretrain_ns.datamanager import CorpusDataManager
from gnt_pretrain_ns.model import GntModel, Viewing
from gnt_pretrain_ns.tasks.semantic import Semantic, palette
from radnerf_ns.common.errors import InputError, note_once
from radnerf_ns.common.viewer.panel import Outlook, Panel
from radnerf_ns.common.viewer.paths import PathNamer

_MAX_SCENES = 500
_SOURCE_COLOUR = (255, 140, 0)


class SourcePanel(Panel):
    stage: Stage | None = None
    """Of the last training step."""
    _is_loading = False

    def __init__(self, model: GntModel, data: CorpusDataManager) -> None:
        self._model, self._data = model, data

    def install(self) -> None:
        gui, model = self.viser_server.gui, self._model
        self._entries = _choices(self._data.corpus, self._data.active)
        count, self._shown = model.renderer.sources, model.scene
        with gui.add_folder("Sources"):
            self._scene = gui.add_dropdown("Scene", list(self._entries), disabled=True)
            self._count = gui.add_slider("Count", 1, max(16, count), 1, count)
            self._excluded = gui.add_slider("Excluded", 0, 16, 1, 0, hint="The nearest views that are left out")
            self._in_use = gui.add_text("In use", "", hint="The sources' photographs, as their cameras are labelled")
            self._shortfall = gui.add_markdown("")
            self._curriculum = gui.add_text("Training", "not training", disabled=True, hint="The curriculum's stage")
        if isinstance(model.task, Semantic):
            with gui.add_folder("Labels"):
                self.add_legend(model.task.classes, palette(model.task.channels))
        model.viewing = Viewing(model.scene, Stage(count))
        self._entry, self._namer = self._data.active, PathNamer(self.viewer.datapath)
        self._scene.on_update(lambda _: self._change_scene())
        for slider in (self._count, self._excluded):
            slider.on_update(lambda _: self._change_sources())

    def outlook(self) -> Outlook:
        scene = self._model.viewing.scene if self._model.viewing else self._model.scene
        cameras = scene.cameras[scene.train]
        return Outlook(np.dstack([cameras.rotations * [1, -1, -1], cameras.positions]), scene.depths.typical)

    def _change_sources(self) -> None:
        with self.changing():
            assert self._model.viewing
            self._model.viewing = replace(self._model.viewing, stage=Stage(self._count.value, self._excluded.value))

    def _change_scene(self) -> None:
        """Its photographs are read first, and outside the lock: they may be many, or one may be bad."""
        entry, viewer = self._entries[self._scene.value], self.viewer
        self._scene.disabled = self._is_loading = True
        try:
            scene, views = self._data.scene(entry), self._data.training_views(entry)
            for camera in viewer.camera_handles.values():
                camera.remove()
            viewer.init_scene(views, viewer.train_state)
            viewer.set_camera_visibility(viewer.hide_images.visible)
            with self.changing():
                self._model.viewing = Viewing(scene, Stage(self._count.value, self._excluded.value))
            self._entry = entry
            self.offer_commands("--scene", entry.name)
            for client in self.viser_server.get_clients().values():
                self.look_at_subject(client)
        except InputError as error:
            note_once(f"The viewer cannot show {entry.name}. {error}")
        finally:
            self._is_loading = False

    def refresh(self) -> None:
        has_drawn_cameras = hasattr(self.viewer, "train_state") and not self._is_loading
        if self._scene.disabled and has_drawn_cameras:
            self._scene.disabled = False
        viewing = self._model.viewing
        assert viewing
        if viewing.scene is not self._shown:
            self.mark_cameras({}, viewing.scene.cameras.rotations, viewing.scene.cameras.positions)
        self._shown, views = viewing.scene, viewing.sources
        cameras, names = self._shown.cameras, [Path(image).stem for image in self._shown.images]
        self.mark_cameras(dict.fromkeys(views, _SOURCE_COLOUR), cameras.rotations, cameras.positions, names)
        self._namer.name_new_paths(self._entry.name)
        shortfall = f"Only {len(views)}: the other views are excluded, or see too little of what this camera sees."
        if self._shortfall.content != (shortfall := shortfall * (0 < len(views) < viewing.stage.sources)):
            self._shortfall.content = shortfall
        texts = [(self._in_use, " ".join(names[view] for view in views))]
        if stage := self.stage:
            irregular = ", irregular" * (stage.irregular_share > 0)
            texts.append((self._curriculum, f"{stage.sources} sources, k = {stage.excluded}{irregular}"))
        for control, text in texts:
            if control.value != text:
                control.value = text


def _choices(corpus: Corpus, active: Entry) -> dict[str, Entry]:
    """The scenes to offer, by their labels: the active one, the scored ones, and then the rest."""
    held_out = set(corpus.scored if corpus.is_zero_shot else ())
    choices: dict[str, Entry] = {}
    for entry in (active, *corpus.scored, *corpus.entries):
        choices.setdefault(entry.name + " (held out)" * (entry in held_out), entry)
    return dict(islice(choices.items(), _MAX_SCENES))
