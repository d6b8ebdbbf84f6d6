"""One known scene, and a writer of it for each layout."""

import json
from dataclasses import dataclass, field

import numpy as np
import pytest
from nerfstudio.data.utils import colmap_parsing_utils as colmap
from PIL import Image
from scipy.spatial.transform import Rotation

from radnerf_ns.common.captures.names import natural_key

WIDTH, HEIGHT, FOCAL, COUNT = 48, 32, 40.0, 12
TEST_VIEWS = [0, 8]
MATRIX = np.array([[FOCAL, 0, WIDTH / 2, 0], [0, FOCAL, HEIGHT / 2, 0], [0, 0, 1, 0], [0, 0, 0, 1]])


def look_at_origin(position):
    backward = position / np.linalg.norm(position)
    right = np.cross([0, 0, 1], backward)
    right /= np.linalg.norm(right)
    return np.vstack([np.column_stack([right, np.cross(backward, right), backward, position]), [0, 0, 0, 1]])


def colour(index):
    return (20 * index, 100, 250 - 20 * index)


@dataclass
class KnownScene:
    """Cameras on an arc, with OpenGL axes. Each image has one colour, which tells its index."""

    names: list = field(default_factory=lambda: [f"{i:04}.png" for i in range(COUNT)])
    c2w: np.ndarray = field(
        default_factory=lambda: np.array(
            [look_at_origin(np.array([3 * np.cos(a), 2 * np.sin(a), 1 + a / 5])) for a in np.linspace(0, 4, COUNT)]
        )
    )

    @property
    def opencv(self):
        return self.c2w * [1, -1, -1, 1]

    def write_images(self, folder):
        folder.mkdir(parents=True)
        for index, name in enumerate(self.names):
            Image.new("RGB", (WIDTH, HEIGHT), colour(index)).save(folder / name)


def write_transforms(root, scene, **top):
    scene.write_images(root / "images")
    frames = [
        {"file_path": f"images/{name}", "transform_matrix": c2w.tolist()}
        for name, c2w in zip(scene.names, scene.c2w, strict=True)
    ]
    lens = {"w": WIDTH, "h": HEIGHT, "fl_x": FOCAL, "fl_y": FOCAL, "cx": WIDTH / 2, "cy": HEIGHT / 2}
    text = json.dumps({**lens, **top, "frames": frames[::-1]}, indent=1, ensure_ascii=False)
    (root / "transforms.json").write_text(text, encoding="utf-8")


def write_blender(root, scene, test=TEST_VIEWS):
    scene.write_images(root / "images")
    for split, indices in {"train": sorted(set(range(COUNT)) - set(test)), "val": [1], "test": test}.items():
        frames = [
            {"file_path": f"./images/{scene.names[i][:-4]}", "transform_matrix": scene.c2w[i].tolist()} for i in indices
        ]
        top = {"camera_angle_x": 2 * np.arctan(WIDTH / 2 / FOCAL), "frames": frames}
        (root / f"transforms_{split}.json").write_text(json.dumps(top, indent=1))


def write_colmap(root, scene, suffix=".bin", model="PINHOLE", params=(FOCAL, FOCAL, WIDTH / 2, HEIGHT / 2)):
    scene.write_images(root / "images")
    images = {}
    for i in reversed(range(COUNT)):
        wxyz, translation = np.full(4, np.nan), np.full(3, np.nan)
        if np.isfinite(scene.c2w[i]).all():
            w2c = np.linalg.inv(scene.opencv[i])
            wxyz, translation = np.roll(Rotation.from_matrix(w2c[:3, :3]).as_quat(), 1), w2c[:3, 3]
        points = np.full((i % 5, 2), 1.5)
        images[i] = colmap.Image(i + 1, wxyz, translation, 7, scene.names[i], points, [-1] * len(points))
    cameras = {7: colmap.Camera(7, model, WIDTH, HEIGHT, params)}
    folder = root / "sparse/0"
    folder.mkdir(parents=True)
    if suffix == ".txt":
        colmap.write_cameras_text(cameras, folder / "cameras.txt")
        colmap.write_images_text(images, folder / "images.txt")
    else:
        # nerfstudio's writer takes a name byte by byte.
        images = {i: it._replace(name=[Byte(b) for b in it.name.encode()]) for i, it in images.items()}
        colmap.write_cameras_binary(cameras, folder / "cameras.bin")
        colmap.write_images_binary(images, folder / "images.bin")


class Byte(int):
    def encode(self, _):
        return bytes([self])


def write_colmap_text(root, scene, **options):
    write_colmap(root, scene, ".txt", **options)


def write_llff(root, scene):
    scene.write_images(root / "images")
    rows = []
    for _, c2w in sorted(zip(scene.names, scene.c2w, strict=True), key=lambda pair: pair[0]):
        right, up, backward, position = c2w[:3].T
        rows.append([*np.column_stack([-up, right, backward, position, [HEIGHT, WIDTH, FOCAL]]).ravel(), 1, 9])
    np.save(root / "poses_bounds.npy", rows)


def write_scannet(root, scene):
    scene.write_images(root / "color")
    write_matrices(root / "pose", scene, scene.opencv)
    (root / "intrinsic").mkdir()
    np.savetxt(root / "intrinsic/intrinsic_color.txt", MATRIX)


def write_matrices(folder, scene, matrices):
    folder.mkdir()
    for name, matrix in zip(scene.names, matrices, strict=True):
        np.savetxt(folder / f"{name[:-4]}.txt", matrix)


def write_nsvf(root, scene):
    scene.write_images(root / "rgb")
    write_matrices(root / "pose", scene, scene.opencv)
    np.savetxt(root / "intrinsics.txt", MATRIX)
    (root / "bbox.txt").write_text("-1 -1 -1 1 1 1 0.25")


def write_scanned_object(root, scene):
    scene.write_images(root / "rgb")
    write_matrices(root / "pose", scene, scene.opencv.reshape(-1, 1, 16))
    write_matrices(root / "intrinsics", scene, [MATRIX.reshape(1, 16)] * COUNT)


def write_nerfpp(root, scene, test=TEST_VIEWS):
    for split, absent in {"train": test, "test": set(range(COUNT)) - set(test)}.items():
        write_scanned_object(root / split, scene)
        for path in [path for i in absent for path in (root / split).glob(f"*/{scene.names[i][:-4]}.*")]:
            path.unlink()
    (root / "camera_path").mkdir()
    write_matrices(root / "camera_path/pose", scene, scene.opencv)
    write_matrices(root / "camera_path/intrinsics", scene, [MATRIX] * COUNT)


def write_seven_scenes(root, scene, sequence="seq-01"):
    folder = root / sequence
    scene.write_images(folder)
    for name, c2w in zip(scene.names, scene.opencv, strict=True):
        (folder / name).rename(folder / f"frame-{name[:-4]}.color.png")
        np.savetxt(folder / f"frame-{name[:-4]}.pose.txt", c2w, delimiter="\t")
    np.savetxt(root / "camera-intrinsics.txt", MATRIX[:3, :3])


def write_spaces(root, scene):
    scene.write_images(root / "images")
    lens = {"focal_length": FOCAL, "pixel_aspect_ratio": 1, "principal_point": [WIDTH / 2, HEIGHT / 2]}
    views = []
    for name, c2w in zip(scene.names, scene.opencv, strict=True):
        turn = Rotation.from_matrix(c2w[:3, :3].T).as_rotvec() if np.isfinite(c2w).all() else np.full(3, np.nan)
        pose = {"position": c2w[:3, 3].tolist(), "orientation": turn.tolist()}
        views.append({**lens, **pose, "width": float(WIDTH), "height": HEIGHT, "relative_path": f"images/{name}"})
    (root / "models.json").write_text(json.dumps([views[:4], views[4:]], indent=1))


def write_realestate(root, scene, video="0a1b"):
    scene.write_images(root / "frames" / video)
    lines = ["https://example.com/watch?v=0"]
    for name, c2w in zip(scene.names, scene.opencv, strict=True):
        w2c = np.linalg.inv(c2w) if np.isfinite(c2w).all() else c2w
        lines.append(" ".join(map(str, [name[:-4], FOCAL / WIDTH, FOCAL / HEIGHT, 0.5, 0.5, 0, 0, *w2c[:3].ravel()])))
    (root / "cameras").mkdir(exist_ok=True)
    (root / "cameras" / f"{video}.txt").write_text("\n".join(lines) + "\n")


WRITERS = {
    write_transforms: "transforms.json",
    write_blender: "Blender",
    write_colmap: "COLMAP",
    write_colmap_text: "COLMAP",
    write_llff: "LLFF",
    write_nsvf: "NSVF",
    write_scanned_object: "NSVF",
    write_nerfpp: "NeRF++",
    write_scannet: "ScanNet",
    write_spaces: "Spaces",
    write_realestate: "RealEstate10K",
}
every_layout = pytest.mark.parametrize("write", WRITERS)


def layouts_but(*others):
    return pytest.mark.parametrize("write", [write for write in WRITERS if write not in others])


def capture_path(root):
    """What names the capture that a writer has put in `root`."""
    return root / "frames/0a1b" if (root / "frames").exists() else root


def image_folders(root):
    patterns = ("images", "color", "rgb", "*/rgb", "frames/*")
    return [folder for pattern in patterns for folder in sorted(root.glob(pattern))]


def image_files(root):
    return sorted((path for folder in image_folders(root) for path in folder.iterdir()), key=lambda path: path.name)


def edit_json(path, edit):
    top = json.loads(path.read_text(encoding="utf-8"))
    edit(top)
    path.write_text(json.dumps(top))


def assert_scene(capture, indices=range(COUNT), test=TEST_VIEWS, scale=1.0, c2w=None):
    """The capture holds these views of the scene, each image with its own camera."""
    views = capture.views
    if capture.layout == "NeRF++":  # its names start with the split
        views = sorted(views, key=lambda view: natural_key(view.image.name))
    assert [Image.open(view.image).convert("RGB").getpixel((0, 0)) for view in views] == [colour(i) for i in indices]
    expected = (KnownScene().c2w if c2w is None else c2w)[list(indices), :3]
    np.testing.assert_allclose([view.c2w for view in views], expected, rtol=0, atol=1e-7)
    for view in views:
        lens = view.lens
        expected = scale * np.array([WIDTH, HEIGHT, FOCAL, FOCAL, WIDTH / 2, HEIGHT / 2])
        np.testing.assert_allclose([*lens.size, lens.fx, lens.fy, lens.cx, lens.cy], expected)
    assert [i for i, view in zip(indices, views, strict=True) if view.role == "test"] == test
