"""Meshes and points as files. They come in the capture's frame, in float64."""

import base64
import io
import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from trimesh import Scene, Trimesh
from trimesh.transformations import rotation_matrix, translation_matrix
from trimesh.visual import TextureVisuals
from trimesh.visual.material import PBRMaterial


def glb(mesh: Trimesh, up: np.ndarray) -> bytes:
    """glTF's vertices are float32, so a node holds their centre. The node above it turns `up` to +y."""
    centre, scene = mesh.bounds.mean(0), Scene()
    material = PBRMaterial(baseColorTexture=Image.open(io.BytesIO(_jpeg(mesh))), metallicFactor=0, doubleSided=True)
    local = Trimesh(mesh.vertices - centre, mesh.faces, visual=TextureVisuals(_uv(mesh), material), process=False)
    scene.graph.update("upright", matrix=upright(up))
    scene.add_geometry(local, "capture", "mesh", "upright", translation_matrix(centre))
    return scene.export(file_type="glb", include_normals=False, tree_postprocessor=_unlit)


def upright(up: np.ndarray) -> np.ndarray:
    """[4, 4], from `up` to +y."""
    axis = np.cross(up, [0, 1, 0])
    return rotation_matrix(np.arccos(up[1].clip(-1, 1)), axis if axis.any() else [1, 0, 0])


def _unlit(tree: dict[str, Any]) -> None:
    """The photographs have their light in them."""
    tree["materials"][0]["extensions"] = {"KHR_materials_unlit": {}}
    tree["extensionsUsed"] = ["KHR_materials_unlit"]


def obj(mesh: Trimesh, file: Path) -> dict[Path, bytes]:
    """The file, and its material and texture."""
    material, texture = obj_companions(file)
    text = io.BytesIO()
    text.write(f"mtllib {material.name}\nusemtl photographs\n".encode())
    np.savetxt(text, mesh.vertices, "v" + f" %.{max(0, 6 - int(np.log10(mesh.scale)))}f" * 3)
    np.savetxt(text, _uv(mesh), "vt %.5f %.5f")
    np.savetxt(text, mesh.faces.repeat(2, 1) + 1, "f %d/%d %d/%d %d/%d")
    described = f"newmtl photographs\nKd 1 1 1\nKs 0 0 0\nmap_Kd {texture.name}\n".encode()
    return {texture: _jpeg(mesh), material: described, file: text.getvalue()}


def obj_companions(file: Path) -> tuple[Path, Path]:
    """Many readers end a name at its first space."""
    stem = re.sub(r"\s", "_", file.stem)
    return file.with_name(f"{stem}.mtl"), file.with_name(f"{stem}.jpg")


def ply(points: np.ndarray, colours: np.ndarray, labels: np.ndarray | None, classes: Sequence[str]) -> bytes:
    """trimesh would write float32."""
    columns = [("double", "<f8", name, values) for name, values in zip("xyz", points.T, strict=True)]
    columns += [("uchar", "u1", name, values) for name, values in zip(("red", "green", "blue"), colours.T, strict=True)]
    columns += [] if labels is None else [("int", "<i4", "class", labels)]
    header = ["ply", "format binary_little_endian 1.0"]
    header += [f"comment class {label} {json.dumps(name)}" for label, name in enumerate(classes)]
    header += [f"element vertex {len(points)}", *(f"property {kind} {name}" for kind, _, name, _ in columns)]
    rows = np.rec.fromarrays([values for *_, values in columns], [(name, kind) for _, kind, name, _ in columns])
    return "\n".join([*header, "end_header", ""]).encode() + rows.tobytes()


def page(mesh: Trimesh, up: np.ndarray, eye: np.ndarray, target: np.ndarray) -> bytes:
    """It opens at `eye`, looking at `target`, which it turns around."""
    rotation, unit = upright(up)[:3, :3], np.linalg.norm(eye - target)
    arrays = {
        "positions": ((mesh.vertices - target) @ rotation.T / unit).astype("<f4").tobytes(),
        "uv": (65535 * _uv(mesh)).round().astype("<u2").tobytes(),
        "faces": mesh.faces.astype("<u4").tobytes(),
        "texture": _jpeg(mesh),
    }
    scene = {name: base64.b64encode(data).decode() for name, data in arrays.items()}
    described = json.dumps(scene | {"eye": (rotation @ (eye - target) / unit).tolist()})
    return Path(__file__).with_name("page.html").read_bytes().replace(b"SCENE_JSON", described.encode())


def _uv(mesh: Any) -> np.ndarray:
    return mesh.visual.uv


def _jpeg(mesh: Any) -> bytes:
    mesh.visual.material.image.save(file := io.BytesIO(), "JPEG", quality=85)
    return file.getvalue()
