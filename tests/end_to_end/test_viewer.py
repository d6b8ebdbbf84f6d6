"""The real page in headless Chromium, on `ns-viewer`."""

import io
import shutil
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest
from nerfstudio.utils.eval_utils import eval_setup
from nerfstudio.viewer.render_state_machine import RenderStateMachine
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from gnt_pretrain_ns.methods import nerf_finetune
from radnerf_ns.common.viewer import following
from radnerf_ns.common.viewer.paths import PathNamer
from tests.support import commands

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on the PATH")]
PATIENCE = 90
OFFLINE = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--disable-background-networking"]


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.2)
    return result


class Page:
    def __init__(self, page):
        self.page = page

    def control(self, label, selector="input"):
        return self.page.locator(f'div:has(> div > p > label:text-is("{label}")) {selector}').first

    def choose(self, label, option):
        self.control(label).click()
        self.page.get_by_role("option", name=option, exact=True).dispatch_event("click")  # it may be off screen

    def enter(self, label, value):
        self.control(label, "input:visible").fill(str(value))
        self.control(label, "input:visible").blur()

    def picture(self):
        """The part of the window that the panel leaves free, coarsely."""
        shot = self.page.screenshot(clip={"x": 0, "y": 60, "width": 300, "height": 300})
        return np.asarray(Image.open(io.BytesIO(shot)).convert("RGB").reduce(6), float) / 255

    def shows(self, test):
        def look():
            return [picture] if test(picture := self.picture()) else None

        return until(look)[0]

    def settles(self, test):
        """A picture that stays, since the viewer sends a coarse frame before a fine one."""

        def holds(picture):
            time.sleep(2)
            return np.abs(self.picture() - picture).mean() < 0.005

        return self.shows(lambda picture: test(picture) and holds(picture))

    def changes(self, before, by=0.03):
        return self.shows(lambda picture: np.abs(picture - before).mean() > by)


@contextmanager
def opened_page(port):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE)
        page = browser.new_page(viewport={"width": 680, "height": 380})
        page.set_default_timeout(1000 * PATIENCE)
        page.goto(f"http://127.0.0.1:{port}", wait_until="domcontentloaded")
        yield Page(page)


@contextmanager
def viewing(run):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = "--viewer.websocket-port", port
    command = [*commands.module("nerfstudio.scripts.viewer.run_viewer"), "--load-config", run / "config.yml", *options]
    log = run / "viewer_output.txt"
    with log.open("w") as file, subprocess.Popen(list(map(str, command)), stdout=file, stderr=file) as server:
        try:
            until(lambda: server.poll() is not None or "127.0.0.1" in log.read_text())
            with opened_page(port) as page:
                page.page.get_by_text("Hide Train Cams").click()
                page.enter("Max res", 128)
                yield page
        finally:
            server.kill()
    assert "Traceback" not in log.read_text()


def test_rad_nerf(trained):
    with viewing(trained.base_dir) as page:
        colours = page.settles(lambda picture: picture.std((0, 1)).min() > 0.05)
        expect(page.page.get_by_text("Pause Training")).to_be_hidden()
        expect(page.control("Mesh")).to_have_value(f"radnerf export {trained.base_dir} mesh.glb")
        before = colours
        for output in ("gate", "rgb_0", "depth", "rgb_1", "disagreement", "normals", "rgb"):
            page.choose("Output type", output)
            before = page.changes(before)
            expect(page.page.get_by_alt_text("Legend")).to_be_visible(visible=output == "gate")
        page.shows(lambda picture: np.abs(picture - colours).mean() < 0.03)
        page.page.locator('div:has(> div > p > label:text-is("Enable")) input').last.check()  # the crop box
        page.changes(colours)


def test_gnt(make_gnt, corpus):
    trainer = make_gnt(corpus, 30, {"task": "semantic", "pipeline.datamanager.eval_scenes": 0}, nerf_finetune)
    trainer.train()
    with viewing(trainer.base_dir) as page:
        in_use = page.control("In use")
        before = page.shows(lambda picture: picture.std((0, 1)).min() > 0.02)
        expect(page.page.get_by_alt_text("Legend")).to_be_visible()
        for output in ("labels", "features", "depth", "rgb"):
            page.choose("Output type", output)
            before = page.changes(before)
        nearest = until(lambda: in_use.input_value().split())  # of a frame that has settled
        page.enter("Count", 1)
        expect(in_use).to_have_value(nearest[0], timeout=1000 * PATIENCE)
        page.enter("Excluded", 1)
        expect(in_use).to_have_value(nearest[1], timeout=1000 * PATIENCE)
        page.enter("Count", 8)
        until(lambda: len(in_use.input_value().split()) > 1)
        page.choose("Scene", "scene_0002")
        expect(page.control("Scene")).to_be_enabled(timeout=1000 * PATIENCE)
        until(lambda: page.control("Mesh").input_value().endswith("mesh.glb --scene scene_0002"))
        tones = [np.asarray(Image.open(corpus / f"scene_000{i}/images/0009.png")).mean((0, 1)) / 255 for i in (0, 2)]
        page.shows(lambda picture: np.linalg.norm(picture.mean((0, 1)) - tones, axis=1).argmin() == 1)


@pytest.mark.parametrize("method", ["rad-nerf", "gnt"])
def test_the_panels_follow_training(make_trainer, make_gnt, capture, method):
    trainer = (make_gnt if method == "gnt" else make_trainer)(capture, 3, {"vis": "viewer"})
    panel, model = trainer.pipeline.panel, trainer.pipeline.model
    camera = trainer.pipeline.datamanager.train_dataset.cameras[5:6]
    try:
        trainer.train()
        outputs = model.get_outputs_for_camera(camera)
        panel.refresh()
        if method == "gnt":
            assert panel._curriculum.value == "2 sources, k = 8, irregular"
            assert set(panel._marks) == {3, 4, 5, 7}  # the nearest to view 6, of which 8 is a test view
            assert set(panel._in_use.value.split()) == {"0003", "0004", "0005", "0007"}
        else:
            favoured = int(outputs["gate_1"][36, 48] > 0.5)
            assert len(panel._marks) == 28 and panel._marked[5] == tuple(panel._colours[favoured])
            trainer.viewer_state.toggle_cameravis_button()
            panel.refresh()
            assert not panel._marks
    finally:
        trainer.viewer_state.viser_server.stop()


def test_a_still_camera_sees_training_move_and_end(make_trainer, capture, monkeypatch):
    monkeypatch.setattr(following, "_INTERVAL", 0.5)
    trainer = make_trainer(capture, 10**6, {"vis": "viewer", "viewer.quit_on_train_completion": True})
    server = trainer.viewer_state.viser_server
    trainer.viewer_state.control_panel._max_res.value = 64

    drawn, send = [], RenderStateMachine._send_output_to_viewer

    def counted_send(machine, *arguments, **options):
        send(machine, *arguments, **options)
        drawn.extend([] if machine.is_alive() else [trainer.step])  # the page's own machine is a running thread

    monkeypatch.setattr(RenderStateMachine, "_send_output_to_viewer", counted_send)

    def watch():
        try:
            with opened_page(server.get_port()) as page:
                steps = set()
                until(lambda: steps.add(page.page.get_by_text("Step: ").inner_text().split()[1]) or len(steps) > 3)
                until(lambda: len(drawn) > 1)
                trainer.stop_training = True
                expect(page.page.get_by_text("Training is done")).to_be_visible(timeout=1000 * PATIENCE)
                expect(page.page.get_by_text(f"Step: {trainer.step}")).to_be_visible(timeout=1000 * PATIENCE)
                expect(page.page.get_by_text("Pause Training")).to_be_hidden()
        finally:
            trainer.stop_training = True

    with ThreadPoolExecutor() as pool:
        watching = pool.submit(watch)
        trainer.train()
    server.stop()
    watching.result()


def test_a_camera_path_is_rendered_in_the_scene_that_it_was_drawn_in(pretrained, tmp_path, monkeypatch):
    namer, file = PathNamer(tmp_path), tmp_path / "camera_paths/a.json"
    file.parent.mkdir()
    file.write_text('{"fps": 30}')
    namer.name_new_paths("scene_0002")
    namer.name_new_paths("scene_0000")
    monkeypatch.setattr(sys, "argv", ["ns-render", "camera-path", "--camera-path-filename", str(file)])
    assert eval_setup(pretrained.base_dir / "config.yml")[1].datamanager.active.name == "scene_0002"
