import json
import shutil
from collections import Counter

import numpy as np
import pytest
from PIL import Image

from gnt_pretrain_ns.corpus import index
from gnt_pretrain_ns.corpus.batches import Prefetcher
from gnt_pretrain_ns.corpus.corpus import Corpus, SceneOptions
from gnt_pretrain_ns.corpus.curriculum import Stage
from gnt_pretrain_ns.corpus.decoded import DecodedImages
from gnt_pretrain_ns.corpus.index import load_scene
from gnt_pretrain_ns.corpus.scene import Scene
from gnt_pretrain_ns.viewer import panel
from radnerf_ns.common.captures.checking.corrected import ReadingOptions
from radnerf_ns.common.errors import InputError
from radnerf_ns.common.synth import write_scene


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return write_scene(tmp_path_factory.mktemp("tiny") / "scene", index=1, views=4, width=32, height=24)


def fill(root, tiny, names):
    for name in names:
        shutil.copytree(tiny, root / name)
    return root


def opened(root, options=None, **keywords):
    return Corpus(root, options or SceneOptions(**keywords), ReadingOptions())


def names(entries):
    return [entry.name for entry in entries]


def test_nested_captures_are_found_and_broken_ones_named(tmp_path, tiny, capsys):
    fill(tmp_path, tiny, ["a", "b/c/d", "b/[red]10", "b/[red]2", "b/broken", ".hidden"])
    (tmp_path / "b/broken/transforms.json").write_text("{")
    (tmp_path / "b/c/loop").symlink_to(tmp_path)
    assert names(opened(tmp_path).entries) == ["a", "b/[red]2", "b/[red]10", "b/c/d"]
    assert "Skipped the scene b/broken" in capsys.readouterr().out


def test_a_folder_with_no_scene_says_what_was_looked_for(tmp_path):
    with pytest.raises(InputError, match=r"no usable capture.*transforms.json.*COLMAP"):
        opened(tmp_path)


def test_fisheye_sources_are_refused_by_name(tmp_path, tiny):
    path = fill(tmp_path, tiny, ["a"]) / "a/transforms.json"
    path.write_text(path.read_text().replace('"OPENCV"', '"OPENCV_FISHEYE"'))
    with pytest.raises(InputError, match="fisheye cameras"):
        opened(path.parent)


def test_adding_or_removing_scenes_moves_none_across_the_split(tmp_path, tiny):
    fill(tmp_path, tiny, map(str, range(16)))
    counted = SceneOptions(eval_scenes=3)
    default, three = names(opened(tmp_path).scored), names(opened(tmp_path, counted).scored)
    fill(tmp_path, tiny, map(str, range(16, 32)))
    shutil.rmtree(tmp_path / three[0])
    assert len(three) == 3 and 0 < len(default) < 8
    for before, after in ((default, opened(tmp_path)), (three, opened(tmp_path, counted))):
        assert {name for name in names(after.scored) if int(name) < 16} == set(before) - {three[0]}
        assert not set(names(after.scored)) & set(names(after.train))


def test_no_link_to_a_held_out_scene_trains(tmp_path, tiny):
    fill(tmp_path / "data", tiny, ["a", "b", "c"])
    (tmp_path / "data/link").symlink_to(tmp_path / "data/a")
    assert names(opened(tmp_path / "data", test_scenes=("a",)).train) == ["b", "c"]
    assert names(opened(tmp_path / "data", eval_data=tmp_path / "data/link").train) == ["b", "c"]
    assert len(opened(tmp_path / "data", eval_scenes=0, max_train_scenes=2).train) == 2
    with pytest.raises(InputError, match="called d"):
        opened(tmp_path / "data", test_scenes=("d",))


def test_folders_are_drawn_by_their_weights(tmp_path, tiny):
    fill(tmp_path, tiny, ["few/a", "many/a", "many/b", "many/c", "rest"])
    corpus, rng = opened(tmp_path, eval_scenes=0, folder_weights={"few": 0.6, "many": 0.3}), np.random.default_rng(0)
    counts = Counter(corpus.draw(rng).name for _ in range(4000))
    np.testing.assert_allclose([counts[name] / 4000 for name in names(corpus.train)], [0.6, *[0.1] * 4], atol=0.02)
    with pytest.raises(InputError, match="leaves nothing for rest"):
        opened(tmp_path, eval_scenes=0, folder_weights={"few": 1, "many": 2})


def test_the_deepest_weighted_folder_counts_however_it_is_spelled(tmp_path, tiny):
    fill(tmp_path, tiny, ["a/b", "a/c"])
    corpus = opened(tmp_path, eval_scenes=0, folder_weights={"./a/": 0, "a/b": 1})
    assert {corpus.draw(np.random.default_rng(seed)).name for seed in range(20)} == {"a/b"}


def test_the_viewer_counts_each_scene_once_towards_its_limit(tmp_path, tiny, monkeypatch):
    corpus = opened(fill(tmp_path, tiny, "abcd"), test_scenes=("c",))
    monkeypatch.setattr(panel, "_MAX_SCENES", 3)
    assert list(panel._choices(corpus, corpus.scored[0])) == ["c (held out)", "a", "b"]


def test_the_index_is_cached_until_the_capture_changes(tmp_path, tiny, monkeypatch):
    fill(tmp_path, tiny, ["a"])
    opened(tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(index, "scene_of", None)
        corpus = opened(tmp_path)
        assert len(corpus.scene(corpus.entries[0]).cameras) == 4
    (tmp_path / "a/images/0003.png").unlink()
    top = json.loads((tmp_path / "a/transforms.json").read_text())
    for focal in (top["fl_x"], 77.0):
        (tmp_path / "a/transforms.json").write_text(json.dumps(top | {"fl_x": focal}))
        corpus = opened(tmp_path)
        assert corpus.scene(corpus.entries[0]).cameras.focals[:, 0].tolist() == [focal] * 3


def test_decoded_images_are_kept_up_to_a_size_and_the_oldest_go(corpus):
    scene, reads = load_scene(corpus / "scene_0000", ReadingOptions()), []

    def read(scene, view):
        reads.append(view)
        return np.zeros(100, np.uint8)

    decoded = DecodedImages(250)
    for view in (0, 1, 0, 2, 0, 1):
        decoded(read, scene, view)
    decoded(read, scene.reduced(2), 1)
    assert reads == [0, 1, 2, 1, 1]


def test_a_prefetched_batch_is_the_one_asked_for():
    fetch = Prefetcher(lambda number, stage: (number, stage.sources), threads=2)
    asked = [(0, 5), (1, 5), (2, 4), (3, 4), (0, 5), (90, 2)]
    assert [fetch(number, Stage(sources)) for number, sources in asked] == asked


@pytest.mark.slow
def test_training_reads_no_test_view_and_no_held_out_scene(make_gnt, corpus, monkeypatch):
    monkeypatch.setattr("gnt_pretrain_ns.datamanager._DECODED_BYTES", {"cpu": 0})
    pipeline = make_gnt(corpus, 1, {"pipeline.datamanager.test_scenes": ("scene_0001",)}).pipeline
    read, paths = Scene.read, []
    monkeypatch.setattr(Scene, "read", lambda scene, view: paths.append(scene.images[view]) or read(scene, view))
    make = pipeline.batches._make
    for number in range(60):
        start = len(paths)
        make(number, Stage(4, 2, 0.8, 20))
        assert len(set(paths[start:])) == len(paths) - start > 1
    assert len(set(paths)) == 2 * 15
    assert not any("scene_0001" in path or int(path[-8:-4]) % 8 == 0 for path in paths)
    np.testing.assert_array_equal(make(7, Stage(3)).source_pixels, make(7, Stage(3)).source_pixels)


@pytest.mark.slow
def test_mixed_sizes_and_masks_train_and_render(make_gnt, corpus, tmp_path):
    root = shutil.copytree(corpus / "scene_0001", tmp_path / "scene")
    top = json.loads((root / "transforms.json").read_text())
    Image.fromarray(np.repeat([[0] * 48 + [255] * 48], 72, 0).astype(np.uint8)).save(root / "mask.png")
    for frame in top["frames"][1::2]:
        with Image.open(root / frame["file_path"]) as image:
            image.paste((255, 0, 255), (0, 0, 46, 72))
            image.resize((68, 51)).save(root / frame["file_path"])
        frame["mask_path"] = "mask.png"
    (root / "transforms.json").write_text(json.dumps(top))
    trainer = make_gnt(root, 4, {"pipeline.model.num_sources": 8})
    trainer.train()
    rgb = trainer.pipeline.model.renderer.render_view(trainer.pipeline.model.scene, 8)["rgb"]
    assert (rgb - trainer.pipeline.model.scene.read(8)[..., :3] / 255).abs().mean() < 0.1
