"""A step that is replayed as a CUDA graph may neither read the device's values nor bring the host's to it."""

import pytest
import torch
from torch.overrides import TorchFunctionMode

from gnt_pretrain_ns.corpus.curriculum import Stage
from gnt_pretrain_ns.methods import nerf_finetune, nerf_pretrain_small
from gnt_pretrain_ns.training.inputs import Inputs
from radnerf_ns.common.training.graph import leaves_of

_CROSSINGS = {"item", "tolist", "nonzero", "unique", "bincount", "__bool__", "__float__", "__int__"}
_CROSSINGS |= {"tensor", "as_tensor", "new_tensor"}


class Crossings(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.found = set()

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name = getattr(function, "__name__", "")
        indices = args[1] if name in ("__getitem__", "__setitem__") else ()
        indices = indices if isinstance(indices, tuple) else (indices,)
        is_masked = any(isinstance(index, list) or getattr(index, "dtype", None) == torch.bool for index in indices)
        if name in _CROSSINGS or is_masked or (name == "__setitem__" and not torch.is_tensor(args[2])):
            self.found.add(name)
        return function(*args, **kwargs or {})


@pytest.mark.slow
@pytest.mark.parametrize("task", ["rgb", "semantic", "depth"])
def test_a_step_never_crosses_to_the_host_and_its_inputs_keep_their_shapes(make_gnt, corpus, task):
    options, method = ({}, nerf_pretrain_small) if task == "rgb" else ({"task": task}, nerf_finetune)
    pipeline = make_gnt(corpus / "scene_0002", 2, options, method).pipeline
    learner = pipeline.learner
    first, second = (Inputs.of(pipeline.batches(number, Stage(3)), learner.predictor) for number in range(2))
    shapes = [[getattr(leaf, "shape", leaf) for leaf in leaves_of(inputs)] for inputs in (first, second)]
    assert shapes[0] == shapes[1]
    learner.step([pipeline.batches(0, Stage(3))], 0)
    with Crossings() as crossings:
        learner._backward(first)
        learner.updater._update()
    assert crossings.found == set()
