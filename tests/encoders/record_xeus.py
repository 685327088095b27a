"""Rebuild `xeus/`: a tiny random XEUS of ESPnet's own layers, and its outputs.

Run it where ESPnet 202511 imports. The tests cannot depend on that package, which does not install
beside a recent PyTorch. The tensors are named as in the published checkpoint.
"""

from pathlib import Path

import torch
import yaml
from espnet2.asr.encoder.e_branchformer_encoder import EBranchformerEncoder
from espnet2.asr.frontend.cnn import CNNFrontend
from espnet2.asr.preencoder.linear import LinearProjection
from safetensors.torch import save_file

STRIDES = [(10, 5), *[(3, 2)] * 4, *[(2, 2)] * 2]
FRONT = {"norm_mode": "layer_norm", "conv_mode": "standard", "bias": True, "normalize_audio": True}
FRONT["shapes"] = [[8, kernel, stride] for kernel, stride in STRIDES]
SIZES = {"output_size": 16, "num_blocks": 2, "attention_heads": 2, "merge_conv_kernel": 31}
SIZES |= {"attention_layer_type": "selfattn", "pos_enc_layer_type": "conv", "input_layer": None}
SIZES |= {"cgmlp_linear_units": 24, "linear_units": 24, "macaron_ffn": True, "use_ffn": True}

torch.manual_seed(0)
parts = {"frontend": CNNFrontend(**FRONT), "preencoder": LinearProjection(8, 16)}
model = torch.nn.ModuleDict(parts | {"encoder": EBranchformerEncoder(16, **SIZES)})
for parameter in model.eval().requires_grad_(False).parameters():
    parameter += 0.1 * torch.randn_like(parameter)
waveform = 0.3 * torch.randn(1, 4000) + 0.1
frames = model.preencoder(*model.frontend(waveform, torch.tensor([4000])))
(_, layers), *_ = model.encoder(*frames, return_all_hs=True)

folder = Path(__file__).with_name("xeus")
folder.mkdir(exist_ok=True)
config = {"frontend": "wav2vec_cnn", "frontend_conf": FRONT, "normalize": None}
config |= {"preencoder": "linear", "encoder": "e_branchformer", "encoder_conf": SIZES}
(folder / "config.yaml").write_text(yaml.safe_dump(config))
state = model.state_dict()
for number, old in enumerate(("weight_g", "weight_v")):
    state = {
        k.replace(f"parametrizations.weight.original{number}", old): v for k, v in state.items()
    }
save_file(state, folder / "weights.safetensors")
save_file({"waveform": waveform, "layers": torch.stack(layers)}, folder / "recorded.safetensors")
