"""Properties of the readers over generated captures. The examples are the same in every run."""

from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from radnerf_ns.common.captures import read_capture
from radnerf_ns.common.captures.names import natural_key
from radnerf_ns.common.captures.split import SplitOptions, split_views
from radnerf_ns.common.errors import InputError
from tests.support.captures import (
    COUNT,
    WRITERS,
    KnownScene,
    assert_scene,
    capture_path,
    edit_json,
    every_layout,
    write_transforms,
)


def seeded(examples):
    return settings(max_examples=examples, derandomize=True, database=None, deadline=None)


json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text("a./\\\0é1", max_size=6),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text("a1", max_size=2), inner, max_size=2),
    max_leaves=4,
)


def assert_usable_or_refused(path):
    with suppress(InputError):
        for view in read_capture(path).views:
            assert np.isfinite(view.c2w).all() and view.lens.fx > 0 and view.image.is_file()


@every_layout
@seeded(4)
@given(seed=st.integers(0, 2**32), unit=st.sampled_from([1e-3, 1, 1e3]), origin=st.floats(-1e6, 1e6))
def test_any_poses_read_back(tmp_path_factory, write, seed, unit, origin):
    scene, root = KnownScene(), tmp_path_factory.mktemp("poses")
    scene.c2w[:, :3, :3] = Rotation.random(COUNT, seed % 2**32).as_matrix()
    scene.c2w[:, :3, 3] = origin + unit * np.random.default_rng(seed).normal(size=(COUNT, 3))
    write(root, scene)
    assert_scene(read_capture(capture_path(root)), c2w=scene.c2w)


@pytest.fixture(scope="module", params=WRITERS)
def written(request, tmp_path_factory):
    root = tmp_path_factory.mktemp("written")
    request.param(root, KnownScene())
    return root, sorted(path for path in root.rglob("*.*") if not path.stem.isdigit() or int(path.stem) == 1)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@seeded(20)
@given(
    which=st.integers(0, 99),
    place=st.integers(0, 10**4),
    cut=st.sampled_from([0, 1, 8, 10**6]),
    new=st.binary(max_size=8),
)
def test_damage_to_any_file_gives_no_traceback(written, which, place, cut, new):
    root, files = written
    whole = (file := files[which % len(files)]).read_bytes()
    place %= len(whole)
    file.write_bytes(whole[:place] + new + whole[place + cut :])
    try:
        assert_usable_or_refused(capture_path(root))
    finally:
        file.write_bytes(whole)


@pytest.fixture(scope="module")
def transforms(tmp_path_factory):
    root = tmp_path_factory.mktemp("transforms")
    write_transforms(root, KnownScene())
    return root / "transforms.json"


def edited(transforms, edit):
    copy = transforms.with_name("edited.json")
    copy.write_bytes(transforms.read_bytes())
    edit_json(copy, edit)
    return copy


CAMERA_KEYS = ["w", "fl_x", "cx", "k1", "camera_model", "distortion_params", "camera_angle_x", "transform_matrix"]
LIST_KEYS = ["frames", "file_path", "mask_path", "train_filenames", "test_filenames"]
ANNOTATION_KEYS = ["classes", "ignore_label", "depth_unit_scale_factor", "depth_file_path", "label_file_path"]


@seeded(100)
@given(key=st.sampled_from(CAMERA_KEYS + LIST_KEYS), value=json_values, at_top=st.booleans())
def test_any_value_in_transforms_gives_no_traceback(transforms, key, value, at_top):
    assert_usable_or_refused(edited(transforms, lambda top: (top if at_top else top["frames"][0]).update({key: value})))


@seeded(50)
@given(values=st.dictionaries(st.sampled_from(ANNOTATION_KEYS), json_values))
def test_no_annotation_changes_the_views(transforms, values):
    capture = read_capture(edited(transforms, lambda top: top["frames"][0].update(values)))
    assert len(capture.views) == COUNT


@seeded(20)
@given(order=st.permutations(range(COUNT)), kept=st.integers(2, COUNT), every=st.sampled_from([None, 0, 2, 5]))
def test_the_split_is_a_partition_that_ignores_the_order_listed(transforms, order, kept, every):
    capture = read_capture(edited(transforms, lambda top: top.update(frames=[top["frames"][i] for i in order[:kept]])))
    assert [int(view.image.stem) for view in capture.views] == sorted(COUNT - 1 - i for i in order[:kept])
    train, test = split_views(capture, SplitOptions(test_every=every))
    assert sorted(train + test) == list(range(kept))
    assert test == ([] if every == 0 else list(range(0, kept, every or 8)))


@seeded(50)
@given(prefix=st.text("aÉ _.", max_size=4), numbers=st.lists(st.tuples(st.integers(0, 10**12), st.integers(1, 9))))
def test_names_sort_by_number_whatever_the_padding(prefix, numbers):
    names = {f"{prefix}{number:0{width}}.png": number for number, width in numbers}
    assert [names[name] for name in sorted(names, key=natural_key)] == sorted(names.values())
