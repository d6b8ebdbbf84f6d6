"""Structure from motion, by pycolmap."""

import math
from collections import defaultdict
from itertools import count
from pathlib import Path

import numpy as np
import pycolmap

from radnerf_ns.common.cpu.threads import thread_count
from radnerf_ns.common.posing.pairs import pairs_to_match
from radnerf_ns.common.posing.stills import Still
from radnerf_ns.common.waiting import waiting

_FEATURES = 2048
_VIEWS_PER_LENS = 15
_DOUBLED_UP_TO = 700
"""SIFT starts from pictures at twice their size if their longer side is no more than this."""
_FOCAL = 0.7
"""As a share of the diagonal, where no file says: a phone's main camera, filming."""


def reconstruct(stills: list[Still], matched: Path, scratch: Path) -> pycolmap.Reconstruction | None:
    """The largest group that could be joined, at the size of the copies in `matched`."""
    pycolmap.logging.minloglevel = int(pycolmap.logging.FATAL)  # it logs pages, and we say what came of it
    pycolmap.set_random_seed(0)
    database = scratch / "database.db"
    with waiting("Finding features"):
        _extract(stills, matched, database)
    with waiting("Matching"):
        _match(stills, database, scratch / "pairs.txt")
    with waiting("Posing") as show:
        posed = count(3)
        models = pycolmap.incremental_mapping(
            database,
            matched,
            scratch,
            _mapping_options(),
            next_image_callback=lambda: show(min(next(posed) / len(stills), 1), ""),
        )
        if (model := max(models.values(), key=lambda model: model.num_reg_images(), default=None)) is not None:
            _refine_lenses(model)
    return model


def _refine_lenses(model: pycolmap.Reconstruction) -> None:
    """Gives each a second radial term and a principal point, which only a whole model with many views can pin down."""
    if model.num_reg_images() < _VIEWS_PER_LENS * model.num_cameras():
        return
    for camera in model.cameras.values():
        camera.model, camera.params = pycolmap.CameraModelId.RADIAL, [*camera.params, 0]
    options = pycolmap.BundleAdjustmentOptions(refine_principal_point=True, print_summary=False)
    options.ceres.loss_function_type = pycolmap.LossFunctionType.SOFT_L1
    options.ceres.solver_options.max_num_iterations = 60
    options.ceres.solver_options.num_threads = thread_count()
    views = pycolmap.BundleAdjustmentConfig()
    for view in model.reg_image_ids():
        views.add_image(view)
    views.fix_gauge(pycolmap.BundleAdjustmentGauge.TWO_CAMS_FROM_WORLD)
    pycolmap.create_default_bundle_adjuster(options, views, model).solve()  # its plainer function always logs


def _extract(stills: list[Still], matched: Path, database: Path) -> None:
    by_lens = defaultdict(list)
    for still in stills:
        by_lens[still.size, still.camera].append(still)
    for group in by_lens.values():
        (width, height), focal = group[0].matched_size, group[0].focal or _FOCAL
        reader = pycolmap.ImageReaderOptions(camera_model="SIMPLE_RADIAL")
        if group[0].focal:
            reader.camera_params = f"{focal * math.hypot(width, height)},{width / 2},{height / 2},0"
        reader.default_focal_length_factor = focal * math.hypot(width, height) / max(width, height)
        options = pycolmap.FeatureExtractionOptions(num_threads=thread_count())
        options.sift.max_num_features = _FEATURES
        options.sift.first_octave = -1 if max(width, height) <= _DOUBLED_UP_TO else 0
        options.sift.peak_threshold /= 2  # or plain rooms have too few
        names = [still.matched_name for still in group]
        pycolmap.extract_features(database, matched, names, pycolmap.CameraMode.SINGLE, reader, options)


def _match(stills: list[Still], database: Path, listing: Path) -> None:
    with pycolmap.Database.open(database) as opened:
        numbers = {image.name: image.image_id for image in opened.read_all_images()}
        names = [still.matched_name for still in stills]

        def descriptors(view: int) -> np.ndarray:
            return np.array(opened.read_descriptors(numbers[names[view]]).data).reshape(-1, 128)

        pairs = pairs_to_match(descriptors, len(names))
    listing.write_text("".join(f"{names[first]} {names[second]}\n" for first, second in pairs))
    options = pycolmap.FeatureMatchingOptions(num_threads=thread_count())
    pycolmap.match_image_pairs(database, options, pycolmap.ImportedPairingOptions(match_list_path=listing))


def _mapping_options() -> pycolmap.IncrementalPipelineOptions:
    """With fewer of COLMAP's adjustments of the whole model, which take most of its time."""
    options = pycolmap.IncrementalPipelineOptions(num_threads=thread_count(), random_seed=0, min_model_size=3)
    options.ba_global_frames_ratio = options.ba_global_points_ratio = 1.25
    options.ba_global_max_refinements = 2
    options.ba_local_max_refinements = 2
    options.ba_local_max_num_iterations = 8
    options.ba_global_max_num_iterations = 25
    options.ba_local_function_tolerance = options.ba_global_function_tolerance = 1e-5
    # By default it drops points with little parallax. Those of a skyline are what keeps a long path from bending.
    options.mapper.filter_min_tri_angle = options.triangulation.min_angle = 0.2
    options.mapper.ba_local_min_tri_angle = 2
    return options
