"""`radnerf export`, `video` and `predict` on rad-nerf, read back by other programs' readers."""

import json
import shutil
import sys

import av
import numpy as np
import open3d
import pytest
import torch
import trimesh
from nerfstudio.cameras.cameras import Cameras
from nerfstudio.scripts import exporter
from PIL import Image
from playwright.sync_api import sync_playwright
from scipy.spatial import KDTree
from trimesh.visual import TextureVisuals

from gnt_pretrain_ns.methods import nerf_finetune
from radnerf_ns import cli
from radnerf_ns.api import Run
from radnerf_ns.commands import export
from radnerf_ns.common.errors import InputError
from radnerf_ns.export import depth_maps, files, texture
from radnerf_ns.export.exposure import matching_gains, tone_curves
from radnerf_ns.export.sky import is_sky, shows_sky
from radnerf_ns.scene.projection import Projection
from tests.support.surfaces import all_true_points, true_points

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def exported(trained, tmp_path_factory):
    folder, run = tmp_path_factory.mktemp("exports"), Run(trained.base_dir)
    maps = depth_maps.render_depth_maps(run.pipeline.model, run.pipeline.datamanager.train_dataset, export._up(run))
    with pytest.MonkeyPatch.context() as patch:  # all four begin alike
        patch.setattr(export, "opened_run", lambda *_: run)
        patch.setattr(export, "render_depth_maps", lambda *_: maps)
        for suffix in (".glb", ".obj", ".ply", ".html"):
            cli.export(trained.base_dir, folder / f"my scene{suffix}", faces=40_000)
    return folder / "my scene"


@pytest.mark.parametrize("suffix", [".obj", ".ply", ".glb"])
def test_surfaces_are_where_the_captures_are(exported, capture, suffix):
    file, truth = exported.with_suffix(suffix), all_true_points(capture)
    if suffix == ".ply":
        points = np.asarray(open3d.io.read_point_cloud(str(file)).points)
    else:
        points = trimesh.load_scene(file).to_mesh().sample(200_000)
        points = points[:, [0, 2, 1]] * [1, -1, 1] if suffix == ".glb" else points  # from y up
    near = truth[np.linalg.norm(truth, axis=1) < 2.5]
    # In metres. The cameras are 3 m from the middle, where a pixel spans 4 cm.
    points = points[np.linalg.norm(points, axis=1) < 3]
    assert np.median(KDTree(truth).query(points)[0]) < 0.1 and np.median(KDTree(points).query(near)[0]) < 0.1


@pytest.mark.parametrize("suffix", [".obj", ".glb"])
def test_the_texture_is_the_photographs(exported, capture, suffix):
    (mesh,) = trimesh.load_scene(exported.with_suffix(suffix)).dump()
    vertices = mesh.vertices[:, [0, 2, 1]] * [1, -1, 1] if suffix == ".glb" else mesh.vertices
    points, photograph = true_points(capture, 8), np.asarray(Image.open(capture / "images/0008.png"), float)
    is_near = np.linalg.norm(points, axis=-1) < 2.5
    colours = mesh.visual.to_color().vertex_colors[KDTree(vertices).query(points[is_near])[1], :3]
    assert np.abs(colours - photograph[is_near]).mean() < 0.7 * np.abs(colours.mean(0) - photograph[is_near]).mean()
    assert (mesh.face_normals[:, 1 if suffix == ".glb" else 2] > 0).mean() > 0.7  # the ground faces up


def test_map_coordinates_keep_their_millimetres(tmp_path):
    vertices = np.array([[0, 0, 0], [0.013, 0, 0], [0, 0.027, 0.001]]) + np.array([5e5, 5e6, 300])
    visual = TextureVisuals(np.eye(3)[:, :2], image=Image.new("RGB", (4, 4)))
    mesh = trimesh.Trimesh(vertices, [[0, 1, 2]], visual=visual, process=False)
    contents = files.obj(mesh, tmp_path / "a.obj") | {tmp_path / "a.glb": files.glb(mesh, np.array([0, 1.0, 0]))}
    for file, data in (contents | {tmp_path / "a.ply": files.ply(vertices, np.eye(3), None, ())}).items():
        file.write_bytes(data)
    for name in ("a.obj", "a.glb", "a.ply"):
        assert np.abs(trimesh.load_scene(tmp_path / name).dump()[0].vertices - vertices).max() < 1e-4


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on the PATH")
def test_the_page_shows_the_mesh_and_turns_it_with_no_network(exported, tmp_path):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page, requests = browser.new_page(viewport={"width": 200, "height": 150}, offline=True), []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(exported.with_suffix(".html").as_uri())
        page.wait_for_selector("body[data-drawn]")
        page.screenshot(path=tmp_path / "0.png")
        page.mouse.move(50, 50)
        page.mouse.down()
        page.mouse.move(100, 50)
        page.screenshot(path=tmp_path / "1.png")
    before, after = (np.asarray(Image.open(tmp_path / f"{n}.png"), float)[40:90] for n in (0, 1))
    assert len(requests) == 1 and before.std((0, 1)).min() > 10 and np.abs(after - before).mean() > 5


def test_a_label_runs_points_carry_their_classes(make_gnt, corpus, tmp_path, monkeypatch):
    monkeypatch.setattr(depth_maps, "_MOST_VIEWS", 4)
    trainer = make_gnt(corpus / "scene_0001", 5, {"task": "semantic"}, nerf_finetune)
    trainer.train()
    cli.export(trainer.base_dir, file := tmp_path / "points.ply")
    points, task = open3d.t.io.read_point_cloud(str(file)).point, trainer.pipeline.model.task
    assert len(np.unique(points["class"].numpy())) > 1 and points["class"].numpy().max() < len(task.classes)
    assert f"comment class 1 {json.dumps(task.classes[1])}".encode() in file.read_bytes()


@pytest.mark.parametrize("show", [None, "depth"])
def test_a_video_is_h264_and_moves(trained, tmp_path, monkeypatch, capsys, show):
    monkeypatch.setenv("PATH", "")
    cli.video(trained.base_dir, tmp_path / "a.mp4", show=show, seconds=0.25, height=37, every_frame=bool(show))
    with av.open(tmp_path / "a.mp4") as container:
        stream, frames = container.streams.video[0], [frame.to_ndarray() for frame in container.decode(video=0)]
        assert (stream.codec_context.name, stream.pix_fmt, stream.height, len(frames)) == ("h264", "yuv420p", 36, 6)
    assert np.std(frames, 0).mean() > 2 and f"{show or 'sharp'}, orbit" in capsys.readouterr().out


def test_files_that_are_there_stay_and_bad_names_are_refused(trained, exported, tmp_path):
    (tmp_path / "a.jpg").write_text("mine")
    for command, file, cause in (
        (cli.export, exported.with_suffix(".glb"), "already there"),
        (cli.export, tmp_path / "a.obj", "a.jpg is already there"),
        (cli.export, tmp_path / "a.stl", "ends in .glb"),
        (lambda *given: cli.video(*given, show="colour"), tmp_path / "a.mp4", "one of: rgb"),
    ):
        with pytest.raises(InputError, match=cause):
            command(trained.base_dir, file)
    assert [file.name for file in tmp_path.iterdir()] == ["a.jpg"]


def test_ns_export_names_our_command_where_it_cannot_serve(trained, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["ns-export", "gaussian-splat"])
    with pytest.raises(InputError, match="radnerf export"):
        exporter.ExportGaussianSplat(trained.base_dir / "config.yml", tmp_path).main()


def test_a_gnts_other_scene_is_opened_by_name_and_poisson_is_refused(pretrained, trained, tmp_path, monkeypatch):
    assert Run(pretrained.base_dir, "scene_0002").pipeline.datamanager.active.name == "scene_0002"
    with pytest.raises(InputError, match="no scene to choose"):
        cli.video(trained.base_dir, tmp_path / "a.mp4", scene="scene_0002")
    monkeypatch.setattr(sys, "argv", ["ns-export", "poisson"])
    with pytest.raises(InputError, match="radnerf export"):
        exporter.ExportPoissonMesh(pretrained.base_dir / "config.yml", tmp_path).main()


def test_predict_writes_z_depth_in_the_captures_unit(trained, capture, tmp_path):
    cli.predict(trained.base_dir, tmp_path)
    truth = np.asarray(Image.open(capture / "depth/0008.png")) / 1000
    ratios = np.load(tmp_path / "0008.npy")[truth > 0] / truth[truth > 0]
    assert len(list(tmp_path.iterdir())) == 32 and np.median(np.abs(ratios - 1)) < 0.05


def test_a_run_answers_density_and_colour_at_points(trained, capture):
    run, top = Run(trained.base_dir), json.loads((capture / "transforms.json").read_text())
    eye, ends = np.array(top["frames"][9]["transform_matrix"])[:3, 3], true_points(capture, 9)[55:70:3, 10:90:8]
    shares = np.linspace(0.3, 1.3, 101)
    found = run.query(eye + shares[:, None, None, None] * (ends - eye))
    steps = np.linalg.norm(ends - eye, axis=-1) * 0.01
    weights = -np.diff(np.exp(-np.cumsum(found["density"].numpy() * steps, 0)), axis=0, prepend=1)
    assert np.median(np.tensordot(shares, weights, 1) / weights.sum(0)) == pytest.approx(1, abs=0.05)
    rgb = (weights[..., None] * found["rgb"].numpy()).sum(0) / weights.sum(0)[..., None]
    photograph = np.asarray(Image.open(capture / "images/0009.png"))[55:70:3, 10:90:8] / 255
    assert np.median(weights.sum(0)) > 0.9 and np.abs(rgb - photograph).mean() < 0.1
    assert run.query(np.empty((0, 3)))["rgb"].shape == (0, 3)


def test_a_texture_holds_nothing_that_is_masked_or_unused(trained, monkeypatch):
    dataset = trained.pipeline.datamanager.train_dataset
    red, mask = np.full((72, 96, 4), [255, 0, 0, 255], np.uint8), np.arange(96) < np.full((72, 1), 48)
    monkeypatch.setattr(dataset, "read", lambda view: (red, mask))
    atlas = texture._atlas(dataset, [0], torch.ones(1, 3))[0]
    is_red = np.asarray(texture._only_used(atlas, np.array([[[0, 0], [1, 0], [0, 0.2]]])))[..., 0] == 255
    assert is_red[:5, :48].all() and not is_red[:, 48:].any() and not is_red[30:].any()


def test_the_sky_is_told_by_its_lack_of_parallax():
    """Beside a wall at z = -2, which the depth takes the sky for."""
    c2w = torch.eye(4)[:3].repeat(3, 1, 1)
    c2w[:, 0, 3] = torch.tensor([0, -0.2, 0.2])
    cameras = Cameras(c2w, 40.0, 40.0, 32.0, 24.0, 64, 48)
    rays = [cameras.generate_rays(view) for view in range(3)]
    points = torch.stack([each.origins - 2 * each.directions / each.directions[..., 2:] for each in rays])
    seen = points.where(points[..., :1] > 0, 2 * rays[0].directions)
    photographs, others = 0.5 + 0.3 * (9 * seen[..., :1]).sin().expand(-1, -1, -1, 3), Projection.of(cameras[1:], "cpu")
    sky = is_sky(photographs[0], torch.zeros(3), points[0], torch.tensor([0, 1.0, 0]), photographs[1:], others)
    assert sky[:24, :22].all() and not sky[:, 40:].any() and not sky[24:].any()


def test_patches_of_a_ceiling_are_no_sky():
    beige, blue = torch.tensor([[[0.73, 0.7, 0.62]], [[0.65, 0.75, 0.89]]]).expand(-1, 10, -1)
    assert shows_sky(blue, 100) and shows_sky(beige, 20) and not shows_sky(beige, 100) and not shows_sky(blue[:0], 0)


def test_exposures_are_matched_despite_highlights_and_nothing_clips():
    torch.manual_seed(0)
    exposures, is_seen = torch.tensor([0.6, 1, 1.2, 0.8, 1])[:, None], torch.rand(1, 5, 400) < 0.6
    values, is_seen[:, 4] = exposures * (0.2 + 0.5 * torch.rand(1, 1, 400)), False
    values[:, 0, :20] = 0.95
    gains = matching_gains(values, is_seen)[0]
    matched = (gains * exposures[:, 0])[:4]
    assert matched.max() / matched.min() < 1.02 and gains[4] == 1
    curves = tone_curves(torch.tensor([1.5, 1, 0.5]))[:, 0]
    assert curves[60].tolist() == [90, 60, 30] and curves[200, 0] < curves[240, 0] < curves[255, 0] == 255
