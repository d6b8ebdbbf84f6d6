"""The captures that the curve of labels is measured on."""

from benchmarks.label_curve import with_few_labels
from radnerf_ns.common.captures import read_capture
from radnerf_ns.common.synth import write_scene


def test_only_the_test_views_and_the_chosen_frames_keep_their_labels(tmp_path):
    capture = write_scene(tmp_path / "scene", views=10, width=32, height=24)
    views = read_capture(with_few_labels(capture, 2, tmp_path / "few")).views
    assert [number for number, view in enumerate(views) if view.labels] == [0, 3, 7, 8]
    assert all(view.labels for view in read_capture(capture).views)
