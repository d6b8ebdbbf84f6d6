"""The true surfaces of a procedural capture."""

import json

import numpy as np
from PIL import Image


def true_points(capture, view):
    """[H, W, 3] in the capture's frame, and NaN for the sky."""
    top = json.loads((capture / "transforms.json").read_text())
    frame = top["frames"][view]
    depth = np.asarray(Image.open(capture / frame["depth_file_path"]), float) / 1000
    y, x = np.mgrid[: top["h"], : top["w"]] + 0.5
    rays = np.stack([(x - top["cx"]) / top["fl_x"], (top["cy"] - y) / top["fl_y"], -np.ones_like(x)], -1)
    c2w = np.array(frame["transform_matrix"])
    return (np.where(depth > 0, depth, np.nan)[..., None] * rays) @ c2w[:3, :3].T + c2w[:3, 3]


def all_true_points(capture):
    """[N, 3]"""
    views = range(len(json.loads((capture / "transforms.json").read_text())["frames"]))
    points = np.concatenate([true_points(capture, view).reshape(-1, 3) for view in views])
    return points[np.isfinite(points[:, 0])]
