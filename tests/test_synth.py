import json
import sys

import cv2
import numpy as np
import pytest
from PIL import Image

from radnerf_ns.common import cli
from radnerf_ns.common.errors import InputError
from radnerf_ns.common.synth import write_scene
from radnerf_ns.common.synth.geometry import cast
from radnerf_ns.common.synth.render import render
from radnerf_ns.common.synth.scene import BOX, CONE, CYLINDER, SPHERE, Material, Scene, look_at, solid
from radnerf_ns.common.synth.texture import Pattern

GREY = Material(Pattern.MOTTLE, ((0.4, 0.4, 0.4),) * 2, period=1, grain=0)
TINY = {"views": 2, "width": 32, "height": 24}


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*.*")}


def radnerf(monkeypatch, *arguments):
    monkeypatch.setattr(sys, "argv", ["radnerf", *map(str, arguments)])
    cli.main()


@pytest.mark.parametrize(
    ("shape", "level"),
    [
        (BOX, lambda x, y, z: np.maximum(abs(x), abs(y)) - 1),
        (SPHERE, lambda x, y, z: x**2 + y**2 + z**2 - 1),
        (CYLINDER, lambda x, y, z: x**2 + y**2 - 1),
        (CONE, lambda x, y, z: np.hypot(x, y) - (1 - z) / 2),
        ((1, 0.5, 1), lambda x, y, z: x**2 + y**2 - 0.25 - 0.75 * z**2),
    ],
)
def test_hits_and_normals_match_marching_through_the_implicit_shape(shape, level):
    centre, size, yaw = np.array([1, -2, 0.5]), np.array([0.5, 0.8, 0.6]), 0.7

    def field(points):
        x, y, z = np.moveaxis(points - centre, -1, 0)
        x, y, z = (
            (x * np.cos(yaw) + y * np.sin(yaw)) / size[0],
            (y * np.cos(yaw) - x * np.sin(yaw)) / size[1],
            z / size[2],
        )
        return np.maximum(level(x, y, z), abs(z) - 1)

    rng = np.random.default_rng(0)
    directions = np.concatenate([rng.normal(size=(240, 3)), np.eye(3).repeat(20, 0)])
    directions /= np.linalg.norm(directions, axis=-1, keepdims=True)
    origins = centre + rng.uniform(-0.8, 0.8, directions.shape) - 3 * directions
    steps = np.linspace(0, 6, 6001)
    inside = field(origins[:, None] + steps[:, None] * directions[:, None]) < 0
    marched = np.where(inside.any(1), steps[inside.argmax(1)], np.inf)

    solids = solid(shape, centre, size, GREY, yaw)[None]
    distances, indices, normals = cast(solids, *(np.ascontiguousarray(v.T, np.float32) for v in (origins, directions)))
    hit = indices == 0
    assert 50 < hit.sum() < 280
    assert (distances <= marched + 1e-5).all()  # marching can step over a thin rim
    points = (origins[hit] + distances[hit, None] * directions[hit])[:, None]
    np.testing.assert_allclose(field(points), 0, atol=1e-5)
    gradient = field(points + 1e-5 * np.eye(3)) - field(points - 1e-5 * np.eye(3))
    np.testing.assert_allclose(normals.T[hit], gradient / np.linalg.norm(gradient, axis=-1, keepdims=True), atol=1e-3)


def test_a_ball_shades_the_floor_away_from_the_sun_and_depth_is_z():
    solids = np.stack([solid(BOX, (0, 0, -1), (9, 9, 1), GREY), solid(SPHERE, (0, 0, 1), (0.5, 0.5, 0.5), GREY)])
    from_above = look_at(np.array([0, -1e-6, 4]), np.zeros(3))
    image, depth = render(Scene(solids, np.array([0.8, 0, 0.6]), from_above[None], 1), 0, 41, 41, focal=30)
    assert depth[20, 20] == pytest.approx(2.5)
    np.testing.assert_allclose(depth[0], 4, rtol=1e-5)
    assert image[20, 10].mean() < 0.75 * image[20, 30].mean()


def test_depth_and_colour_reproject_between_views(tmp_path):
    meta = json.loads((write_scene(tmp_path, views=24, width=160, height=120) / "transforms.json").read_text())
    frames = meta["frames"][:2]
    images = [np.asarray(Image.open(tmp_path / frame["file_path"]), np.float32) for frame in frames]
    depths = [np.asarray(Image.open(tmp_path / frame["depth_file_path"]), np.float32) / 1000 for frame in frames]
    poses = [np.array(frame["transform_matrix"]) @ np.diag([1, -1, -1, 1]) for frame in frames]
    focal, centre = np.array([meta["fl_x"], meta["fl_y"]]), np.array([meta["cx"], meta["cy"]]) - 0.5
    pixels, z = np.stack(np.meshgrid(np.arange(meta["w"]), np.arange(meta["h"])), -1), depths[0][..., None]
    world = np.concatenate([(pixels - centre) / focal * z, z, np.ones_like(z)], -1) @ poses[0].T
    moved = world @ np.linalg.inv(poses[1]).T
    there = (moved[..., :2] / moved[..., 2:3] * focal + centre).astype(np.float32)
    image, depth = (cv2.remap(seen, there, None, cv2.INTER_LINEAR) for seen in (images[1], depths[1]))
    shared = (depths[0] > 0) & (depth > 0)

    assert shared.mean() > 0.5
    assert np.median(abs(depth - moved[..., 2])[shared]) < 0.002
    assert np.median(abs(image - images[0])[shared]) < 0.4 * np.median(abs(images[1] - images[0])[shared])
    assert np.median(abs(world[-10:, :, 2])) < 0.001  # the terrace lies at z = 0
    assert (depths[0][0] == 0).any()  # the sky has no depth


def test_a_scene_follows_its_seed_and_index_alone(tmp_path):
    def written(name, **options):
        return contents(write_scene(tmp_path / name, **TINY | options))

    first = written("first", seed=1)
    assert written("again", seed=1) == first
    assert written("longer", seed=1, views=3)["images/0000.png"] == first["images/0000.png"]
    others = [written("seed", seed=2), written("index", seed=1, index=1)]
    assert len({scene["depth/0000.png"] for scene in (first, *others)}) == 3


def test_the_command_writes_numbered_scenes(tmp_path, monkeypatch, capsys):
    radnerf(monkeypatch, "synth", tmp_path, "--scenes", 2, "--seed", 5, *(f"--{k}={v}" for k, v in TINY.items()))
    assert capsys.readouterr().out.splitlines() == [str(tmp_path / "scene_0000"), str(tmp_path / "scene_0001")]
    assert contents(tmp_path / "scene_0001") == contents(write_scene(tmp_path / "same", seed=5, index=1, **TINY))


def test_nothing_is_written_when_a_scene_exists(tmp_path, monkeypatch):
    (tmp_path / "scene_0001").mkdir()
    (tmp_path / "scene_0001" / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="scene_0001 already exists"):
        radnerf(monkeypatch, "synth", tmp_path, "--scenes", 2)
    with pytest.raises(InputError, match="already exists"):
        write_scene(tmp_path, **TINY)
    with pytest.raises(InputError, match="Cannot write"):
        write_scene(tmp_path / "scene_0001" / "notes.txt" / "scene", **TINY)
    assert list(contents(tmp_path).values()) == [b"mine"]


@pytest.mark.parametrize("option", ["--scenes=0", "--seed=-1", "--views=0", "--width=0", "--height=-4"])
def test_impossible_options_are_named(tmp_path, monkeypatch, option):
    with pytest.raises(InputError, match=f"{option.split('=')[0]} must be at least"):
        radnerf(monkeypatch, "synth", tmp_path, option)
