"""What a CPU can check of the GPU's path. PyTorch's meta device stands in for the card."""

from contextlib import nullcontext

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from earwitness.models.config import NetworkConfig
from earwitness.models.taps import taps_of
from earwitness.networks.backbone import Backbone
from earwitness.networks.stored_heads import learned_state, new_head
from earwitness.networks.torch_pass import Scorer
from earwitness.runtime.passes import Network
from earwitness.training.examples import WAVEFORM
from earwitness.training.learner import Learner
from earwitness.training.losses import DetectionLoss, SpeakerLoss
from earwitness.training.recipe import BUILT_IN, load_recipe

CPU, META = torch.device("cpu"), torch.device("meta")
WINDOWS = torch.randn(4, 19_200, generator=torch.Generator().manual_seed(0)) / 10
each_recipe = pytest.mark.parametrize("name", sorted(p.stem for p in BUILT_IN.glob("*.toml")))


class OneDevice(TorchDispatchMode):
    """CUDA's rule: no operation mixes devices, but for scalars, indices and copies."""

    def __torch_dispatch__(self, function, types, arguments, options=None):
        tensors = filter(torch.is_tensor, tree_leaves((arguments, options)))
        if function.__name__.partition(".")[0] not in ("copy_", "index", "index_put"):
            assert len({tensor.device for tensor in tensors if tensor.ndim}) <= 1, function
        return function(*arguments, **options or {})


def small(name, encoder, precision):
    settings = {"encoder.name": str(encoder), "encoder.depth": 2, "encoder.precision": precision}
    return load_recipe(name, settings | ({"head.sketch": 16} if name == "default-speaker" else {}))


def gradients(recipe, device):
    head, backbone = new_head(recipe.head, recipe.encoder), Backbone(recipe.encoder, device)
    learner = Learner(head, taps_of(recipe.head, 2), backbone, device).to(device)
    learner.precision, examples = backbone.precision, [{WAVEFORM: one} for one in WINDOWS]
    size = learner.outputs(examples).shape[1]
    detects = recipe.task == "detection"
    loss = DetectionLoss(recipe.loss) if detects else SpeakerLoss(recipe.loss, size, 2)
    learner.loss = loss.to(device)
    learner(examples, torch.arange(4) % 2, torch.ones(4)).backward()
    return [weight.grad for weight in learner.parameters() if weight.grad is not None]


@each_recipe
@pytest.mark.filterwarnings("ignore:.*meta parameter")
def test_training_and_scoring_leave_no_tensor_on_the_host(tiny_encoder, monkeypatch, name):
    recipe = small(name, tiny_encoder(), "float32")
    parts = {"heads.0": new_head(recipe.head, recipe.encoder)}
    parts["backbone"] = Backbone(recipe.encoder, CPU)
    tensors = {
        f"{prefix}.{key}": tensor.numpy()
        for prefix, part in parts.items()
        for key, tensor in learned_state(part).items()
    }
    config = NetworkConfig(encoder=recipe.encoder, windows=recipe.windows, head=recipe.head)
    role = "detector.0" if recipe.task == "detection" else "speaker"
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())  # it knows no meta
    scorer = Scorer({role: Network(config, tensors)}, META, name)
    with OneDevice():
        assert {output.device for output in scorer(WINDOWS.to(META))} == {META}
        assert {gradient.device for gradient in gradients(recipe, META)} == {META}


@each_recipe
def test_heads_train_under_the_mixed_precision_that_a_gpu_uses(tiny_encoder, name):
    found = gradients(small(name, tiny_encoder(), "bfloat16"), CPU)
    assert all(one.dtype == torch.float32 and one.isfinite().all() for one in found)
    assert any(one.any() for one in found)
