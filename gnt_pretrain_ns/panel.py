"""GNT in the viewer: the scene, its sources, and the curriculum."""

from dataclasses import replace

from gnt_pretrain_ns.corpus.corpus import Entry
from gnt_pretrain_ns.corpus.curriculum import Stage
from gnt_pretrain_ns.datamanager import CorpusDataManager
from gnt_pretrain_ns.model import GntModel, Viewing
from gnt_pretrain_ns.tasks.semantic import Semantic, palette
from radnerf_ns.common.panel import Panel

_MAX_SCENES = 500
_SOURCE_COLOUR = (255, 140, 0)


class SourcePanel(Panel):
    stage: Stage | None = None
    """Of the last training step."""

    def __init__(self, model: GntModel, data: CorpusDataManager) -> None:
        self._model, self._data = model, data

    def install(self) -> None:
        gui, model, corpus = self.viser_server.gui, self._model, self._data.corpus
        self._entries: dict[str, Entry] = {}
        for entry in (self._data.active, *corpus.scored, *corpus.entries)[:_MAX_SCENES]:
            self._entries.setdefault(
                entry.name + " (held out)" * (corpus.is_zero_shot and entry in corpus.scored), entry
            )
        count, self._shown = model.renderer.sources, model.scene
        with gui.add_folder("Sources"):
            self._scene = gui.add_dropdown("Scene", list(self._entries))
            self._count = gui.add_slider("Count", 1, max(16, count), 1, count)
            self._excluded = gui.add_slider("Excluded", 0, 16, 1, 0, hint="The nearest views that are left out")
            self._in_use = gui.add_text("In use", "", disabled=True, hint="The source views, by number")
            self._curriculum = gui.add_text("Training", "not training", disabled=True, hint="The curriculum's stage")
        if isinstance(model.task, Semantic):
            with gui.add_folder("Labels"):
                self.add_legend(model.task.classes, palette(model.task.channels))
        model.viewing = Viewing(model.scene, Stage(count))
        self.on_change(self._scene, self._change_scene)
        for slider in (self._count, self._excluded):
            self.on_change(slider, self._change_sources)

    def _change_sources(self) -> None:
        assert self._model.viewing
        self._model.viewing = replace(self._model.viewing, stage=Stage(self._count.value, self._excluded.value))

    def _change_scene(self) -> None:
        assert self._model.viewing
        entry = self._entries[self._scene.value]
        self._model.viewing = Viewing(self._data.scene(entry), self._model.viewing.stage)
        for camera in self.viewer.camera_handles.values():
            camera.remove()
        self.viewer.init_scene(self._data.training_views(entry), self.viewer.train_state)

    def refresh(self) -> None:
        viewing = self._model.viewing
        if viewing is None:  # while a test view is scored
            return
        if viewing.scene is not self._shown:
            self.mark_cameras({}, viewing.scene.rig.rotations, viewing.scene.rig.positions)
        self._shown, views = viewing.scene, viewing.sources
        self.mark_cameras(dict.fromkeys(views, _SOURCE_COLOUR), self._shown.rig.rotations, self._shown.rig.positions)
        texts = [(self._in_use, " ".join(map(str, views)))]
        if stage := self.stage:
            irregular = ", irregular" * (stage.irregular_share > 0)
            texts.append((self._curriculum, f"{stage.sources} sources, k = {stage.excluded}{irregular}"))
        for control, text in texts:
            if control.value != text:
                control.value = text
