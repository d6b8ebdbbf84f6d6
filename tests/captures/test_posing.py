"""Photographs and videos without poses."""

import json

import av
import numpy as np
import pillow_heif
import pytest
from PIL import ExifTags, Image, ImageFilter, ImageOps
from scipy.spatial.transform import Rotation

from radnerf_ns import cli
from radnerf_ns.common.captures import read_capture
from radnerf_ns.common.errors import InputError
from radnerf_ns.common.posing import capture as posing
from radnerf_ns.common.posing.annotations import copy_annotations
from radnerf_ns.common.posing.pairs import pairs_to_match
from radnerf_ns.common.posing.stills import Folders, photograph_stills
from radnerf_ns.common.posing.video import chosen_frames, video_stills
from radnerf_ns.common.synth import write_scene
from tests.support.labels import write


def noise(seed, size=(96, 64)):
    pixels = np.random.default_rng(seed).integers(0, 256, (size[1] // 4, size[0] // 4, 3), np.uint8)
    return Image.fromarray(pixels).resize(size, Image.Resampling.BICUBIC)


@pytest.mark.slow
def test_a_phones_folder_trains_and_is_posed_once(make_trainer, tmp_path, capsys, monkeypatch):
    scene = write_scene(tmp_path / "scene", views=8, width=256, height=192, kind="forward")
    (photos := tmp_path / "my photos").mkdir()
    for view, file in enumerate(sorted((scene / "images").iterdir())):
        image, tags = Image.open(file), Image.Exif()
        if view == 2:
            pillow_heif.from_pillow(image).save(photos / f"IMG {view}.HEIC", quality=95)
            continue
        if view == 4:
            image, tags[ExifTags.Base.Orientation] = image.rotate(90, expand=True), 6
        image.save(photos / f"IMG {view}.jpg", exif=tags, quality=95)
    noise(0, (256, 192)).save(photos / "stray.png")
    (photos / "cut.jpg").write_bytes(b"\xff\xd8")
    (photos / "masks").mkdir()
    Image.new("L", (256, 192), 255).save(photos / "masks/IMG 1.png")
    before = sorted(photos.iterdir())
    config = make_trainer(photos, 0).config
    printed = " ".join(capsys.readouterr().out.split())
    assert "No pose was found for stray.png" in printed and "cut.jpg: cannot be read" in printed
    assert config.experiment_name == "my photos" and sorted(photos.iterdir()) == before
    found, true = read_capture(config.pipeline.datamanager.data), read_capture(scene)
    assert found.source.is_relative_to(config.output_dir) and len(found.points()) > 100
    assert [view.name for view in found.views] == [f"IMG {view}.jpg" for view in range(8)]
    assert found.views[1].mask.name == "IMG 1.png"
    turns = [Rotation.from_matrix([view.c2w[:, :3] for view in each.views]) for each in (found, true)]
    assert ((turns[0][0].inv() * turns[0]).inv() * (turns[1][0].inv() * turns[1])).magnitude().max() < np.radians(2)
    monkeypatch.setattr(posing, "pose", lambda *_: pytest.fail("posed again"))
    assert posing.posed_once(photos, config.output_dir / "posed") == found.source.parent


def test_unrelated_pictures_get_advice_and_leave_nothing(tmp_path):
    for seed in range(4):
        noise(seed).save(tmp_path / f"{seed}.png")
    with pytest.raises(InputError, match=r"Posed 0 of 4 photographs\. Walk around"):
        cli.pose(tmp_path, tmp_path / "out")
    assert len(list(tmp_path.iterdir())) == 4
    with pytest.raises(InputError, match="already holds files"):
        cli.pose(tmp_path, tmp_path)
    (tmp_path / "cut.mp4").write_bytes(b"\0\0\0\x20ftypisom")
    with pytest.raises(InputError, match="cannot be read as a video"):
        cli.pose(tmp_path / "cut.mp4", tmp_path / "out")


def test_captures_and_folders_of_them_are_never_posed(capture, tmp_path):
    for seed in range(3):
        noise(seed).save(tmp_path / f"{seed}.png")
    assert posing.needs_poses(tmp_path) and not posing.needs_poses(capture)
    (tmp_path / "scene").symlink_to(capture)
    assert not posing.needs_poses(tmp_path)
    (tmp_path / "scene").unlink()
    described = json.loads((capture / "transforms.json").read_text())
    for text in (json.dumps(described), json.dumps(described)[:-3]):  # of other images, and cut short
        (tmp_path / "transforms.json").write_text(text.replace("images/0", "elsewhere/x"))
        assert not posing.needs_poses(tmp_path)


def test_a_videos_frames_are_upright_and_the_sharp_ones(tmp_path):
    wall = noise(0, (400, 128))
    with av.open(tmp_path / "a.mp4", "w") as container:
        stream = container.add_stream("libx264", 30, {"crf": "10"})
        stream.width, stream.height = 128, 384
        stream.set_display_rotation(-90)  # as a phone that is held upright
        for number in range(16):
            seen = wall.crop((number, 0, number + 384, 128)).filter(ImageFilter.GaussianBlur(1.5 * (number % 3 > 0)))
            container.mux(stream.encode(av.VideoFrame.from_image(seen.rotate(90, expand=True))))
        container.mux(stream.encode())
    stills = list(video_stills(tmp_path / "a.mp4", Folders(tmp_path, tmp_path)))
    numbers = [int(still.origin.split()[1]) for still in stills]
    assert len(stills) == 3 and all(number % 3 == 0 for number in numbers)
    first = np.asarray(Image.open(tmp_path / stills[0].name), float)
    assert np.abs(first - np.asarray(wall)[:, numbers[0] : numbers[0] + 384]).mean() < 20


def test_frames_follow_the_motion_and_not_the_clock():
    motion = np.concatenate([np.zeros(500), np.linspace(0, 50, 1000)])
    chosen = chosen_frames(motion, np.ones(1500))
    assert 190 < len(chosen) <= 200 and chosen[1] > 500


def test_few_pairs_join_pictures_that_are_in_no_order():
    rng = np.random.default_rng(0)
    features, places = rng.integers(0, 256, (1100, 128), np.uint8), rng.permutation(100)
    pairs = pairs_to_match(lambda view: features[10 * places[view] :][:100], 100)
    joined = {tuple(sorted(places[list(pair)])) for pair in pairs}
    assert len(pairs) <= 10 * 100 and all((place, place + 1) in joined for place in range(99))


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("name", ["a.JPG", "a.PNG", "a.tif", "a.heic"])
def test_photographs_come_out_as_a_viewer_shows_them(tmp_path, name, orientation):
    pillow_heif.register_heif_opener()
    (tags := Image.Exif())[ExifTags.Base.Orientation] = orientation
    noise(0).save(file := tmp_path / name, exif=tags)
    (out := tmp_path / "out").mkdir()
    (still,) = photograph_stills([file], Folders(out, out))
    shown, written = ImageOps.exif_transpose(Image.open(file)), Image.open(out / still.name)
    assert still.size == shown.size and written.getexif().get(ExifTags.Base.Orientation, 1) == 1
    assert np.abs(np.asarray(written, float) - np.asarray(shown)).mean() < 5


def test_copied_masks_follow_their_originals_unless_they_were_edited(tmp_path, capsys):
    photos, posed = tmp_path / "photos", tmp_path / "posed"
    (photos / "masks").mkdir(parents=True)
    names = "redrawn", "edited", "both", "deleted", "edited and deleted", "dropped"
    for name in names:
        (photos / f"masks/{name}.png").write_text("first")
    (photos / "IMG 1.json").write_text("polygons")
    (photos / "classes.txt").write_text("chair")
    for folder in ("SegmentationClass", "masks_2"):
        write(photos / folder / "a.png", "")
    copy_annotations(photos, photos, posed)
    assert len(list(posed.glob("*/a.png"))) == 2
    assert (posed / "images/IMG 1.json").exists() and (posed / "classes.txt").exists()
    for name in ("edited", "both", "edited and deleted"):
        (posed / f"masks/{name}.png").write_text("the copy's")
    for name in ("redrawn", "both"):
        (photos / f"masks/{name}.png").write_text("second")
    for file in (photos / "masks/deleted.png", photos / "masks/edited and deleted.png", posed / "masks/dropped.png"):
        file.unlink()
    copy_annotations(photos, photos, posed)
    kept = dict.fromkeys(("edited", "both", "edited and deleted"), "the copy's")
    assert {file.stem: file.read_text() for file in (posed / "masks").iterdir()} == kept | {"redrawn": "second"}
    assert "masks/both.png" in capsys.readouterr().out
    (posed / "masks/both.png").unlink()
    copy_annotations(photos, photos, posed)
    assert (posed / "masks/both.png").read_text() == "second"


@pytest.mark.parametrize(
    ("name", "remedy"),
    [("DCIM/100APPLE/{}.jpg", "such as .*100APPLE"), ("{}.dng", r"\(\.dng\) are not read"), ("{}.MOV", "0.MOV")],
)
def test_a_folder_without_photographs_says_what_it_holds(tmp_path, name, remedy):
    for number in range(3):
        write(tmp_path / "phone" / name.format(number), "")
    with pytest.raises(InputError, match=remedy):
        cli.pose(tmp_path / "phone", tmp_path / "out")
