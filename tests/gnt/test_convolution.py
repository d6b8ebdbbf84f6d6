import pytest
import torch
from torch import nn

from gnt_pretrain_ns.network.convolution import VolumeConvolution, VolumeDoubling

LAYERS = {
    "same size": (lambda: VolumeConvolution(3, 5, 3, padding=1), nn.Conv3d),
    "halving": (lambda: VolumeConvolution(3, 5, 2, 2), nn.Conv3d),
    "pointwise": (lambda: VolumeConvolution(3, 5, 1), nn.Conv3d),
    "doubling": (lambda: VolumeDoubling(3, 5), nn.ConvTranspose3d),
}


@pytest.mark.parametrize("depth", [2, 3, 6, 8])
@pytest.mark.parametrize("name", LAYERS)
def test_values_and_gradients_are_torchs_own(name, depth):
    torch.manual_seed(0)
    make, stock = LAYERS[name]
    layer, volume = make(), torch.randn(1, 3, depth, 4, 6, requires_grad=True)
    ours, theirs = layer(volume), stock.forward(layer, volume)
    torch.testing.assert_close(ours, theirs)
    upstream, inputs = torch.randn_like(theirs), [volume, *layer.parameters()]
    gradients = [torch.autograd.grad(out, inputs, upstream) for out in (ours, theirs)]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)
