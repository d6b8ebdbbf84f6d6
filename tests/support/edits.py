"""Copies of a procedural capture, with the faults that real ones have."""

import json
import shutil

import numpy as np
from PIL import Image, ImageDraw

OPENCV = np.diag([1.0, -1, -1, 1])


def frames(capture):
    return json.loads((capture / "transforms.json").read_text())["frames"]


def true_depth(capture, frame):
    return np.asarray(Image.open(capture / frame["depth_file_path"])) / 1000


def with_cameras(capture, folder, pose=lambda _, c2w: c2w, **top):
    """`pose(index, c2w)` gives each matrix."""
    shutil.copytree(capture, folder)
    meta = json.loads((folder / "transforms.json").read_text()) | top
    for index, frame in enumerate(meta["frames"]):
        frame["transform_matrix"] = pose(index, np.array(frame["transform_matrix"])).tolist()
    (folder / "transforms.json").write_text(json.dumps(meta))
    return folder


def edited(capture, folder, edit):
    """`edit(index, frame, rgb)` gives each photograph."""
    shutil.copytree(capture, folder)
    for index, frame in enumerate(frames(folder)):
        path = folder / frame["file_path"]
        Image.fromarray(edit(index, frame, np.array(Image.open(path).convert("RGB")))).save(path)
    return folder


def with_masks(folder, keep):
    """In place. `keep(index, frame)` gives each mask."""
    (folder / "masks").mkdir()
    for index, frame in enumerate(frames(folder)):
        Image.fromarray(keep(index, frame)).save(folder / frame["file_path"].replace("images", "masks"))
    return folder


def is_subject(capture, frame):
    """[H, W]: what stands on the ground in the middle of the garden."""
    meta = json.loads((capture / "transforms.json").read_text())
    y, x = np.mgrid[: meta["h"], : meta["w"]] + 0.5
    rays = np.stack([(x - meta["cx"]) / meta["fl_x"], (meta["cy"] - y) / meta["fl_y"], -np.ones_like(x)], -1)
    c2w, z = np.array(frame["transform_matrix"]), true_depth(capture, frame)
    points = (rays * z[..., None]) @ c2w[:3, :3].T + c2w[:3, 3]
    return (z > 0) & (points[..., 2] > 0.02) & (np.linalg.norm(points, axis=-1) < 2)


def passer_by(index, shape, size=(0.35, 0.7)):
    """[H, W], True on someone who is elsewhere in each view, and often partly outside it."""
    (height, width), blob = shape, Image.new("1", shape[::-1])
    x, y = np.random.default_rng(index).uniform(0, 0.7, 2)
    ImageDraw.Draw(blob).ellipse(np.multiply([x, y, x + size[0], y + size[1]], [width, height] * 2).tolist(), fill=1)
    return np.array(blob)
