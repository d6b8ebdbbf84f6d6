"""Seeded procedural captures with exact depth, in nerfstudio's layout."""

from radnerf_ns.common.synth.writer import write_scene, write_scenes

__all__ = ["write_scene", "write_scenes"]
