"""What comes out of a run: exports, renderings, the report and the Python API."""

import json
import shutil
from html.parser import HTMLParser

import numpy as np
import open3d
import pytest
import torch
from nerfstudio.cameras.rays import RayBundle
from nerfstudio.scripts import exporter, render
from PIL import Image
from scipy.spatial import KDTree

from gnt_pretrain_ns.methods import nerf_finetune
from radnerf_ns import cli
from radnerf_ns.api import Run
from radnerf_ns.commands.report.summary import Summary, score_rows
from radnerf_ns.common.errors import InputError
from radnerf_ns.common.training import curve
from tests.support.surfaces import all_true_points, true_points

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("without_lpips")]


@pytest.fixture(scope="module")
def runs(trained, make_gnt, capture):
    zero_shot = make_gnt(capture, 0, {"pipeline.model.num_samples": 48}, nerf_finetune)
    zero_shot.train()
    return {"rad-nerf": trained.base_dir, "gnt": zero_shot.base_dir}


def median_distance_from_the_surfaces(points, capture):
    """In metres. The cameras are 3 m from the middle, where a pixel spans 4 cm."""
    assert len(points) > 300
    return np.median(KDTree(all_true_points(capture)).query(points)[0])


def in_the_captures_frame(points, run):
    frame = json.loads((run / "dataparser_transforms.json").read_text())
    transform = np.array(frame["transform"])
    return (np.asarray(points) / frame["scale"] - transform[:, 3]) @ transform[:, :3]


@pytest.mark.parametrize("method", ["rad-nerf", "gnt"])
def test_the_api_renders_in_the_captures_frame_and_units(runs, capture, method):
    run, top = Run(runs[method]), json.loads((capture / "transforms.json").read_text())
    outputs = run.render(run.camera(top["frames"][8]["transform_matrix"], focal=top["fl_x"], width=96, height=72))
    assert (outputs["rgb"] - run.render(run.test_cameras[1])["rgb"]).abs().mean() < 1e-3
    truth = true_points(capture, 8)
    distances = np.linalg.norm(truth - np.array(top["frames"][8]["transform_matrix"])[:3, 3], axis=-1)
    assert np.nanmedian(np.linalg.norm(outputs["points"].numpy() - truth, axis=-1) / distances) < 0.08
    assert np.nanmedian(outputs["depth"][..., 0].numpy() / distances) == pytest.approx(1, abs=0.05)


def test_an_exported_point_cloud_lies_on_the_surfaces_in_metres(runs, capture, tmp_path):
    exporter.ExportPointCloud(
        runs["rad-nerf"] / "config.yml", tmp_path, num_points=5000, num_rays_per_batch=4096, save_world_frame=True
    ).main()
    points = open3d.io.read_point_cloud(str(tmp_path / "point_cloud.ply")).points
    assert median_distance_from_the_surfaces(np.asarray(points), capture) < 0.1


@pytest.mark.parametrize("method", ["rad-nerf", "gnt"])
def test_a_tsdf_mesh_covers_the_surfaces(runs, capture, tmp_path, method):
    exporter.ExportTSDFMesh(
        runs[method] / "config.yml", tmp_path, downscale_factor=1, resolution=[48] * 3, texture_method="tsdf"
    ).main()
    points = in_the_captures_frame(open3d.io.read_triangle_mesh(str(tmp_path / "tsdf_mesh.ply")).vertices, runs[method])
    # nerfstudio's mesh also has a back, up to five voxels behind the surface. So: is each true point near the mesh?
    truth = true_points(capture, 8).reshape(-1, 3)
    voxel = 2 / 48 / json.loads((runs[method] / "dataparser_transforms.json").read_text())["scale"]
    truth, mesh = truth[np.linalg.norm(truth, axis=1) < 2.5], KDTree(points)
    assert np.median(mesh.query(truth)[0]) < voxel < np.median(mesh.query(truth + np.array([0, 0, 0.4]))[0])


def test_a_gnt_refuses_to_paint_a_texture(runs):
    origins = torch.rand(4, 4, 3)
    texels = RayBundle(origins, origins, origins[..., :1], nears=0 * origins[..., :1], fars=origins[..., :1])
    with pytest.raises(InputError, match="texture-method tsdf"):
        Run(runs["gnt"]).pipeline.model.get_outputs_for_camera_ray_bundle(texels)


def test_a_poisson_mesh_lies_on_the_surfaces(runs, capture, tmp_path):
    box = {"obb_center": (0.0,) * 3, "obb_rotation": (0.0,) * 3, "obb_scale": (2.0,) * 3}
    exporter.ExportPoissonMesh(
        runs["rad-nerf"] / "config.yml",
        tmp_path,
        num_points=5000,
        num_rays_per_batch=4096,
        texture_method="point_cloud",
        **box,
    ).main()
    points = open3d.io.read_triangle_mesh(str(tmp_path / "poisson_mesh.ply")).vertices
    assert median_distance_from_the_surfaces(in_the_captures_frame(points, runs["rad-nerf"]), capture) < 0.15


@pytest.mark.parametrize("method", ["rad-nerf", "gnt"])
def test_cameras_export_and_every_path_renders(runs, tmp_path, method):
    config = runs[method] / "config.yml"
    exporter.ExportCameraPoses(config, tmp_path).main()
    frames = json.loads((tmp_path / "transforms_eval.json").read_text())
    keys = [{"camera_to_world": [*np.ravel(frame["transform"]), 0, 0, 0, 1], "fov": 50} for frame in frames[:2]]
    path = {"render_height": 24, "render_width": 32, "seconds": 1, "camera_path": keys}
    (tmp_path / "path.json").write_text(json.dumps(path))
    jobs = {
        "path": lambda **o: render.RenderCameraPath(camera_path_filename=tmp_path / "path.json", **o),
        "between": lambda **o: render.RenderInterpolated(interpolation_steps=2, downscale_factor=3, **o),
        "spiral": lambda **o: render.SpiralRender(seconds=0.25, downscale_factor=3, **o),
    }
    for name, job in jobs.items():
        job(load_config=config, output_path=tmp_path / name, output_format="images").main()
        pictures = [np.asarray(Image.open(file), float) for file in sorted((tmp_path / name).iterdir())]
        assert len(frames) == 4 and pictures[0].std() > 20 and np.std(pictures, 0).mean() > 1


@pytest.mark.parametrize(("method", "prefix"), [("rad-nerf", ""), ("gnt", "scene/")])
def test_each_images_scores_are_given(runs, capture, method, prefix):
    run = Run(runs[method])
    scores = run.pipeline.get_average_eval_image_metrics()
    each = [scores[f"{prefix}images/{view:04d}.png/psnr"] for view in range(0, 32, 8)]
    error = (
        run.render(run.test_cameras[2])["rgb"] - torch.tensor(np.array(Image.open(capture / "images/0016.png"))) / 255
    )
    assert scores["psnr"] == pytest.approx(np.mean(each))
    assert each[2] == pytest.approx(float(-10 * error.square().mean().log10()), abs=0.05)


def test_the_report_stands_alone_and_keeps_names_as_text(runs, make_gnt, corpus, tmp_path, capsys):
    name, labelled = "<b>[red]$_{&", shutil.copytree(corpus / "scene_0002", tmp_path / "scene")
    (labelled / "transforms.json").write_text((labelled / "transforms.json").read_text().replace("wall", "<script>"))
    trainer = make_gnt(labelled, 2, {"task": "semantic", "experiment_name": name + "$"}, nerf_finetune)
    trainer.train()
    cli.report([runs["rad-nerf"], trainer.base_dir], tmp_path / "report.html")
    tags, texts, parser = [], [], HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, keys: tags.append((tag, dict(keys))), texts.append
    parser.feed((tmp_path / "report.html").read_text())
    images = [keys for tag, keys in tags if tag == "img"]
    assert {"gate", "labels", "depth", "error", "rendering's crop"} <= {keys["alt"] for keys in images}
    assert all(keys["src"].startswith("data:") for keys in images) and not {"b", "script"} & {tag for tag, _ in tags}
    assert "<script>" in texts and any(text.startswith(name) for text in texts) and "[red]" in capsys.readouterr().out
    scores = Run(runs["rad-nerf"]).pipeline.get_average_eval_image_metrics()
    worst = min(value for name, value in scores.items() if name.endswith(".png/psnr"))
    assert f"{scores['psnr']:.2f}" in texts and any(text.endswith(f"at {worst:.2f} dB") for text in texts)
    assert str(labelled) in texts and "max-num-iterations" in texts
    with pytest.raises(InputError, match="earlier report"):
        cli.report([runs["gnt"]], labelled / "transforms.json")


def test_the_best_score_is_marked_among_the_runs_on_one_capture():
    def summary(capture, psnr, lpips):
        scores, facts = {"psnr": psnr, "lpips": lpips}, {"capture": capture}
        return Summary(
            name="", facts=facts, settings={}, scores=scores, tested_on=capture, curve=None, worst="", figures=[]
        )

    _, psnr, lpips = score_rows([summary("a", 20, 0.3), summary("a", 21, 0.4), summary("b", 30, 0.1)])
    assert (psnr.heading, psnr.best, lpips.heading, lpips.best) == ("psnr ↑", (1,), "lpips (VGG) ↓", (0,))


def test_a_run_keeps_a_curve_of_its_test_views(make_trainer, capture, monkeypatch, tmp_path):
    monkeypatch.setattr(curve, "_FIRST_SECONDS", 0)
    trainer = make_trainer(capture, 30)
    trainer.train()
    (_, first), *_, (seconds, last) = trainer.config.read_latest_checkpoint()["test_history"]
    assert first < last == pytest.approx(trainer.pipeline.glance().scores["psnr"], abs=0.5)
    cli.report([trainer.base_dir], tmp_path / "report.html")
    assert seconds == trainer.pipeline.seconds_trained and "PSNR against time" in (tmp_path / "report.html").read_text()
