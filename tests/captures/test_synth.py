import json
import sys
from dataclasses import replace

import cv2
import numpy as np
import pytest
from PIL import Image

from radnerf_ns import cli
from radnerf_ns.common.errors import InputError
from radnerf_ns.common.synth import wide, write_scene
from radnerf_ns.common.synth.geometry import cast
from radnerf_ns.common.synth.imperfections import Imperfections
from radnerf_ns.common.synth.labels import Label
from radnerf_ns.common.synth.render import render
from radnerf_ns.common.synth.scene import (
    BOX,
    CONE,
    CYLINDER,
    SPHERE,
    Backdrop,
    Light,
    Material,
    World,
    block,
    look_at,
    solid,
    turned,
    unit,
)
from radnerf_ns.common.synth.texture import Pattern
from radnerf_ns.common.synth.writer import KINDS

GREY = Material(Pattern.MOTTLE, ((0.4, 0.4, 0.4),) * 2, period=1, grain=0)
TINY = {"views": 2, "width": 32, "height": 24}
FULL_SIZE_KINDS = "objects", "forward", "rooms", "sides"  # on a floor, with views in the order of a path


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*.*")}


def trace(solids, origins, directions):
    return cast(solids, *(np.ascontiguousarray(v.T, np.float32) for v in (origins, directions)), None)


def build(kind, seed, views=30):
    return KINDS[kind](np.random.default_rng(seed), views)


def photograph(scene, view, width=48):
    return render(scene, view, width, width * 3 // 4, float(width / 2 / np.tan(scene.field_of_view / 2)))


def clearance(scene):
    """The least distance from a camera to the box round a solid."""
    local = np.einsum("sij,vsj->vsi", scene.solids["axes"], scene.c2w[:, None, :3, 3] - scene.solids["centre"])
    return np.linalg.norm((abs(local) - scene.solids["half_size"]).clip(0), axis=-1).min()


def reproject(folder, first, second):
    """The first view's image, depth and labels; the second's, warped onto it; each point's depth there, and itself."""
    meta = json.loads((folder / "transforms.json").read_text())
    frames = meta["frames"][first], meta["frames"][second]
    units = {"file_path": 1, "depth_file_path": 1000, "label_file_path": 1}
    here, other = ([np.asarray(Image.open(folder / f[k]), np.float32) / v for k, v in units.items()] for f in frames)
    poses = [np.array(frame["transform_matrix"]) @ np.diag([1, -1, -1, 1]) for frame in frames]
    focal, centre = np.array([meta["fl_x"], meta["fl_y"]]), np.array([meta["cx"], meta["cy"]]) - 0.5
    pixels, z = np.stack(np.meshgrid(np.arange(meta["w"]), np.arange(meta["h"])), -1), here[1][..., None]
    world = np.concatenate([(pixels - centre) / focal * z, z, np.ones_like(z)], -1) @ poses[0].T
    moved = world @ np.linalg.inv(poses[1]).T
    there = (moved[..., :2] / moved[..., 2:3] * focal + centre).astype(np.float32)
    modes = cv2.INTER_LINEAR, cv2.INTER_LINEAR, cv2.INTER_NEAREST
    warped = [cv2.remap(seen, there, None, mode) for seen, mode in zip(other, modes, strict=True)]
    return here, warped, moved[..., 2], world[..., :3]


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

    solids = solid(shape, centre, size, GREY, Label.BALL, turned(yaw))[None]
    distances, indices, normals = trace(solids, origins, directions)
    hit = indices == 0
    assert 50 < hit.sum() < 280
    assert (distances <= marched + 1e-5).all()  # marching can step over a thin rim
    points = (origins[hit] + distances[hit, None] * directions[hit])[:, None]
    np.testing.assert_allclose(field(points), 0, atol=1e-5)
    gradient = field(points + 1e-5 * np.eye(3)) - field(points - 1e-5 * np.eye(3))
    np.testing.assert_allclose(normals.T[hit], gradient / np.linalg.norm(gradient, axis=-1, keepdims=True), atol=1e-3)


def test_culling_loses_no_hit():
    scene = build("forward", 0, views=1)
    rng = np.random.default_rng(0)
    directions = unit(rng.normal(-scene.c2w[0, :3, 2], 0.2, (20, 1, 3)) + rng.normal(0, 0.01, (20, 64, 3))).reshape(
        -1, 3
    )
    origins = rng.normal(scene.c2w[0, :3, 3], 0.01, directions.shape)
    # A packet that holds rays in every direction culls nothing.
    axes = np.tile(np.concatenate([np.eye(3), -np.eye(3)]), (len(directions) // 2, 1, 1))
    mixed = np.concatenate([directions.reshape(-1, 2, 3), axes], 1).reshape(-1, 3)
    everything = trace(scene.solids, origins.reshape(-1, 2, 3)[:, [0, 1] * 4].reshape(-1, 3), mixed)[0]
    np.testing.assert_allclose(trace(scene.solids, origins, directions)[0], everything.reshape(-1, 8)[:, :2].ravel())


@pytest.mark.parametrize("light", [Light(np.array([0.8, 0, 0.6])), Light(None, lamps=[((2, 0, 2.5), (4, 4, 4))])])
def test_a_ball_shades_the_floor_away_from_the_light_and_depth_is_z(light):
    parts = block((-9, -9, -1), (9, 9, 0), GREY, Label.FLOOR), solid(SPHERE, (0, 0, 1), (0.5,) * 3, GREY, Label.BALL)
    from_above = look_at(np.array([0, -1e-6, 4]), np.zeros(3))
    image, depth, labels = render(World(np.stack(parts), light, from_above[None], 1), 0, 41, 41, focal=30)
    assert depth[20, 20] == pytest.approx(2.5)
    np.testing.assert_allclose(depth[0], 4, rtol=1e-5)
    np.testing.assert_array_equal(labels, np.where(depth < 3.9, Label.BALL, Label.FLOOR))
    assert image[20, 10].mean() < 0.75 * image[20, 30].mean()


@pytest.mark.slow
@pytest.mark.parametrize(("index", "kind"), list(enumerate(FULL_SIZE_KINDS)))
def test_depth_colour_and_labels_agree_between_views(tmp_path, index, kind):
    views = {"objects": 24, "sides": 48}.get(kind, 4)
    write_scene(tmp_path, index=index, views=views, width=160, height=120, kind=kind)
    (image, depth, labels), warped, expected, points = reproject(tmp_path, 0, 1)
    shared = (depth > 0) & (warped[1] > 0)
    error = abs(warped[1] - expected)
    unwarped = np.asarray(Image.open(tmp_path / "images/0001.png"))

    assert shared.mean() > 0.5
    assert np.median(error[shared]) < 0.003
    assert abs(warped[0] - image)[shared].mean() < 0.7 * abs(unwarped - image)[shared].mean()
    assert (warped[2] == labels)[shared & (error < 0.01)].mean() > 0.98
    assert np.percentile(abs(points[labels == Label.FLOOR, 2]), 10) < 0.001  # the floor lies at z = 0
    np.testing.assert_array_equal(depth == 0, labels == 255)
    assert kind != "objects" or (depth[0] == 0).any()  # the sky

    meta = json.loads((tmp_path / "transforms.json").read_text())
    assert meta["ignore_label"] == 255
    assert meta["classes"][Label.CHAIR] == "chair"
    assert Image.open(tmp_path / meta["frames"][0]["label_file_path"]).mode == "L"


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_a_walk_overlaps_from_view_to_view_and_walls_hide_later_views(tmp_path, seed):
    write_scene(tmp_path, seed=seed, width=64, height=48, kind="rooms")
    for view in range(29):
        _, warped, expected, _ = reproject(tmp_path, view, view + 1)
        assert (abs(warped[1] - expected) < 0.1 * expected).mean() > 0.65
    hidden = []
    for view in range(0, 20, 3):
        _, (_, depth, labels), expected, _ = reproject(tmp_path, view + 10, view)
        hidden.append(np.mean((labels == Label.WALL) & (depth > 0) & (depth < expected - 0.5)))
    assert max(hidden) > 0.2


@pytest.mark.slow
@pytest.mark.parametrize("kind", FULL_SIZE_KINDS)
def test_cameras_keep_clear_of_solids_and_pictures_are_well_exposed(kind):
    for seed in range(6):
        scene = build(kind, seed, views=150 if seed == 0 else 30)
        assert clearance(scene) > 0.15
        assert 50 < np.mean([photograph(scene, view, 24)[0] for view in (0, 14, 29)]) < 210


def test_forward_views_face_one_way_and_are_spaced_as_in_llff():
    for seed in range(6):
        scene = build("forward", seed)
        eyes, backs = scene.c2w[:, :3, 3], scene.c2w[:, :3, 2]
        baseline = np.median(np.linalg.norm(np.diff(eyes, axis=0), axis=-1))
        assert 0.02 < baseline / np.percentile(photograph(scene, 0)[1], 1) < 0.085
        assert (backs @ backs[0]).min() > 0.95


@pytest.mark.slow
@pytest.mark.parametrize(("seed", "views"), [(0, 96), (1, 25), (2, 8)])
def test_the_two_sides_share_no_surface(tmp_path, seed, views):
    write_scene(tmp_path, seed=seed, views=views, width=32, height=32, kind="sides")
    for view in range(views):
        (_, depth, _), _, _, points = reproject(tmp_path, view, view - 1)
        beyond_the_middle = points[depth > 0, 0] * (1 if view < views // 2 else -1)
        assert beyond_the_middle.min() > 0.05  # so the plane x = 0 parts all that the two sides see
        assert (depth > 0).mean() > 0.5


def test_each_test_view_of_a_side_is_covered_by_the_next_view(tmp_path):
    write_scene(tmp_path, views=96, width=48, height=36, kind="sides")
    for view in range(0, 96, 8):
        (_, depth, _), warped, expected, _ = reproject(tmp_path, view, view + 1)
        assert (abs(warped[1] - expected) < 0.1 * expected)[depth > 0].mean() > 0.7


@pytest.mark.parametrize("index", range(12))
def test_the_wide_mix_keeps_cameras_clear_and_shows_them_something(index):
    scene = wide.build(0, index, views=6)
    assert clearance(scene) > 0.05
    assert np.isfinite(photograph(scene, 5, 24)[1]).mean() > 0.03


def test_the_wide_mix_repeats_no_scene_of_the_default_mix(tmp_path):
    default, widened = (contents(write_scene(tmp_path / str(kind), kind=kind, **TINY)) for kind in (None, "wide"))
    assert default["labels/0000.png"] != widened["labels/0000.png"]


@pytest.mark.parametrize(("kind", "seed"), [("objects", 3), ("forward", 0), ("rooms", 0)])
def test_a_wider_baseline_puts_neighbours_further_apart(kind, seed):
    scenes = (KINDS[kind](np.random.default_rng(seed), 8, baseline) for baseline in (1, 2))
    usual, wider = (np.linalg.norm(np.diff(scene.c2w[:, :3, 3], axis=0), axis=-1).mean() for scene in scenes)
    assert wider > 1.3 * usual


def test_a_studio_on_a_colour_is_its_transparent_image_laid_over_that_colour():
    scene = build("studio", 0, views=1)
    (rgba, depth, _), (on_red, _, _) = (
        photograph(replace(scene, backdrop=Backdrop(colour)), 0) for colour in (None, (1, 0, 0))
    )
    alpha = rgba[..., 3:] / 255
    np.testing.assert_allclose(on_red, alpha * rgba[..., :3] + (1 - alpha) * (255, 0, 0), atol=1)
    assert len(np.unique(alpha)) == 5  # edges are partly covered
    assert ((alpha[..., 0] > 0.5) == np.isfinite(depth)).mean() > 0.95


@pytest.mark.parametrize("seed", range(3))
def test_a_skyline_is_far_behind_near_things_and_fits_the_depth_files(seed):
    scene = build("skyline", seed, views=4)
    depths = np.array([photograph(scene, view)[1] for view in range(4)])
    near, far = np.percentile(depths[np.isfinite(depths)], [5, 100])
    assert 20 * near < far < 65.5


def test_a_thicket_has_more_depth_edges_than_a_forward_scene():
    def edges(kind):
        depths = np.array([photograph(build(kind, seed, views=1), 0, 64)[1] for seed in range(4)])
        return (abs(np.diff(np.log(depths.clip(max=100)))) > 0.1).mean()

    assert edges("thicket") > 1.25 * edges("forward")


def test_imperfections_have_their_stated_strength_and_move_nothing():
    grey = np.full((25, 33, 3), 100, np.uint8)

    def stops(image):
        return 2.2 * np.log2(image / 100)

    np.testing.assert_array_equal(Imperfections().apply(grey, 0), grey)
    exposures = [stops(Imperfections(exposure=0.3).apply(grey, view)).mean() for view in range(200)]
    assert np.std(exposures) == pytest.approx(0.3, rel=0.15)
    vignetted = stops(Imperfections(vignetting=0.5).apply(grey, 0))
    assert (vignetted[12, 16, 0], vignetted[0, 0, 0]) == pytest.approx((0, -0.5), abs=0.05)
    assert Imperfections(noise=3).apply(grey, 0).std() == pytest.approx(3, rel=0.1)
    grey[12, 16] = 255
    blurred = Imperfections(blur=1).apply(grey, 0)
    assert 100 < blurred[12, 17, 0] < blurred[12, 16, 0] < 255
    np.testing.assert_array_equal(blurred, blurred[::-1, ::-1])


@pytest.mark.slow
def test_colour_does_not_give_the_class_away():
    counts = np.zeros((2, 4**3, len(Label)))
    for seed in range(24):
        scene = build("rooms", seed, views=16)
        for view in range(0, 16, 3):
            image, _, labels = photograph(scene, view, 24)
            np.add.at(counts[seed % 2], (image // 64 @ [16, 4, 1], labels), 1)
    fitted, unseen = counts
    assert (counts.sum((0, 1)) > 0).all()
    right = unseen[np.arange(len(unseen)), fitted.argmax(1)].sum()
    assert right < unseen.sum(0).max() + 0.02 * unseen.sum()


@pytest.mark.slow
@pytest.mark.parametrize("kind", [*KINDS, "wide"])
def test_a_scene_follows_its_seed_and_index_alone(tmp_path, kind):
    def written(name, **options):
        return contents(write_scene(tmp_path / name, kind=kind, **TINY | options))

    first = written("first", seed=1)
    assert written("again", seed=1) == first
    assert written("longer", seed=1, views=3)["images/0000.png"] == first["images/0000.png"]
    others = [written("seed", seed=2), written("index", seed=1, index=1)]
    assert len({scene["depth/0000.png"] for scene in (first, *others)}) == 3


def test_the_command_writes_numbered_scenes(tmp_path, monkeypatch, capsys):
    radnerf(monkeypatch, "synth", tmp_path, "--scenes", 2, "--seed", 5, *(f"--{k}={v}" for k, v in TINY.items()))
    assert capsys.readouterr().out.splitlines() == [str(tmp_path / "scene_0000"), str(tmp_path / "scene_0001")]
    assert contents(tmp_path / "scene_0001") == contents(write_scene(tmp_path / "same", seed=5, index=1, **TINY))


@pytest.mark.slow
def test_a_set_takes_the_kinds_in_turn_unless_one_is_named(tmp_path, monkeypatch):
    options = "--scenes=3", *(f"--{k}={v}" for k, v in TINY.items())
    radnerf(monkeypatch, "synth", tmp_path / "mixed", *options)
    for index, kind in enumerate(["objects", "forward", "rooms"]):
        radnerf(monkeypatch, "synth", tmp_path / kind, "--kind", kind, *options)
        same = [
            contents(tmp_path / kind / f"scene_000{i}") == contents(tmp_path / f"mixed/scene_000{i}") for i in range(3)
        ]
        assert same == [i == index for i in range(3)]
    with pytest.raises(InputError, match="--kind must be one of objects, forward, rooms"):
        radnerf(monkeypatch, "synth", tmp_path / "caves", "--kind", "caves")


def test_the_fourth_scene_of_a_set_starts_the_turn_again(tmp_path):
    mixed, named = (write_scene(tmp_path / str(kind), index=3, kind=kind, **TINY) for kind in (None, "objects"))
    assert contents(mixed) == contents(named)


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
