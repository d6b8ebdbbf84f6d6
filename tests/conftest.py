import pytest

from gnt_pretrain_ns.methods import nerf_pretrain_small
from radnerf_ns.common.metrics import images
from radnerf_ns.common.synth import write_scene, write_scenes
from radnerf_ns.methods import rad_nerf
from tests.support.trainers import QUICK_GNT, RAYS, set_up


def pytest_collection_modifyitems(items):
    for item in items:
        if {"trained", "pretrained", "zero_shot", "emulated"} & set(item.fixturenames):
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session")
def capture(tmp_path_factory):
    folder = tmp_path_factory.mktemp("captures") / "scene"
    write_scene(folder, views=32, width=96, height=72)
    return folder


@pytest.fixture
def without_lpips(monkeypatch):
    monkeypatch.setattr(images, "load_lpips", lambda: None)


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def corpus(tmp_path_factory):
    """One small scene of each kind."""
    folder = tmp_path_factory.mktemp("corpora") / "corpus"
    list(write_scenes(folder, 3, seed=5, views=18, width=96, height=72))
    return folder


@pytest.fixture(scope="session")
def make_trainer(tmp_path_factory):
    def make(data, steps, options=()):
        plain = {RAYS: 512, "pipeline.model.depth_prior": "none"}  # procedural captures have exact depth maps
        return set_up(rad_nerf, data, steps, tmp_path_factory.mktemp("outputs"), plain | dict(options))

    return make


@pytest.fixture(scope="session")
def make_gnt(tmp_path_factory):
    def make(data, steps, options=(), method=nerf_pretrain_small):
        quick = QUICK_GNT | ({"backbone": "none"} if "task" in options else {})
        return set_up(method, data, steps, tmp_path_factory.mktemp("outputs"), quick | dict(options))

    return make


@pytest.fixture(scope="session")
def pretrained(make_gnt, corpus):
    trainer = make_gnt(corpus, 150, {"pipeline.datamanager.test_scenes": ("scene_0001",)})
    trainer.train()
    return trainer


@pytest.fixture(scope="session")
def trained(make_trainer, capture):
    trainer = make_trainer(capture, 600)
    trainer.train()
    return trainer
