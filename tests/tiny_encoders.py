"""Tiny checkpoints of every encoder family, built with the makers' own classes.

`tiny_encoder(kind)` gives a folder for `resolve` or `encoder.name`. It is shared: copy it before
changing it.
"""

import functools
import json
from pathlib import Path

import pytest

LAYERS = 4
WIDTH = 32
SIZES = {
    "num_hidden_layers": LAYERS,
    "hidden_size": WIDTH,
    "num_attention_heads": 2,
    "intermediate_size": 48,
}


def shaken(model):
    """Move biases and norms off their neutral values, so that losing one shows."""
    import torch

    for tensor in model.state_dict().values():
        if tensor.is_floating_point():
            tensor += 0.1 * torch.randn_like(tensor)
    return model


def w2v_bert(folder):
    import transformers

    shaken(
        transformers.Wav2Vec2BertModel(transformers.Wav2Vec2BertConfig(**SIZES))
    ).save_pretrained(folder)
    transformers.SeamlessM4TFeatureExtractor().save_pretrained(folder)


def wav2vec2(class_name, folder, *, large, pickled=False):
    """The large models have layer norms before each block, and normalised input."""
    import torch
    import transformers

    model_class = getattr(transformers, class_name)
    config = model_class.config_class(
        **SIZES,
        conv_dim=[8] * 7,
        num_conv_pos_embeddings=16,
        num_conv_pos_embedding_groups=4,
        do_stable_layer_norm=large,
        feat_extract_norm="layer" if large else "group",
        conv_bias=large,
    )
    model = shaken(model_class(config))
    transformers.Wav2Vec2FeatureExtractor(do_normalize=large).save_pretrained(folder)
    if not pickled:
        return model.save_pretrained(folder)
    config.save_pretrained(folder)
    state = {
        key.replace("parametrizations.weight.original0", "weight_g").replace(
            "parametrizations.weight.original1", "weight_v"
        ): tensor
        for key, tensor in model.state_dict().items()
    }
    torch.save(state, folder / "pytorch_model.bin", _use_new_zipfile_serialization=large)


def qwen3_omni(folder):
    """Laid out as the whole model, with the audio encoder alone in `tower/`.

    The shard that holds only language-model weights is left out.
    """
    import torch
    import transformers
    from safetensors.torch import save_file
    from transformers.models.qwen3_omni_moe import modeling_qwen3_omni_moe as modeling

    tower_class = modeling.Qwen3OmniMoeAudioEncoder
    config = tower_class.config_class(
        **SIZES, downsample_hidden_size=4, output_dim=8, n_window_infer=200
    )
    tower = shaken(tower_class(config)).bfloat16()
    tower.save_pretrained(folder / "tower")
    for place in (folder, folder / "tower"):
        transformers.WhisperFeatureExtractor(feature_size=128).save_pretrained(place)
    transformers.Qwen3OmniMoeConfig(
        thinker_config={"audio_config": config.to_dict()}
    ).save_pretrained(folder)
    shard = {f"thinker.audio_tower.{key}": value for key, value in tower.state_dict().items()}
    shard["thinker.model.layers.0.mlp.gate.weight"] = torch.zeros(3)
    save_file(shard, folder / "model-1.safetensors")
    index = dict.fromkeys(shard, "model-1.safetensors") | {"talker.x": "model-2.safetensors"}
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": index}))


def xeus(folder):
    """What encoders/record_xeus.py made, in the published files."""
    import torch
    from safetensors.torch import load_file

    recorded = Path(__file__).parent / "encoders/xeus"
    (folder / "model").mkdir()
    (folder / "model/config.yaml").write_bytes((recorded / "config.yaml").read_bytes())
    tensors = load_file(recorded / "weights.safetensors")
    torch.save(tensors, folder / "model/xeus_checkpoint_new.pth")


BUILDERS = {
    "w2v-bert": w2v_bert,
    "wav2vec2": functools.partial(wav2vec2, "Wav2Vec2ForPreTraining", large=True, pickled=True),
    "wav2vec2-base": functools.partial(wav2vec2, "Wav2Vec2ForCTC", large=False),
    "hubert": functools.partial(wav2vec2, "HubertForCTC", large=True),
    "hubert-base": functools.partial(wav2vec2, "HubertModel", large=False, pickled=True),
    "wavlm": functools.partial(wav2vec2, "WavLMModel", large=True, pickled=True),
    "wavlm-base": functools.partial(wav2vec2, "WavLMForCTC", large=False),
    "qwen3-omni": qwen3_omni,
    "xeus": xeus,
}


@pytest.fixture(scope="session")
def tiny_encoder(tmp_path_factory):
    @functools.cache
    def build(kind="w2v-bert"):
        import torch

        if kind == "dasheng":  # Made by encoders/record_dasheng.py: 2 layers, 8 wide.
            return Path(__file__).parent / "encoders/dasheng"
        folder = tmp_path_factory.mktemp(kind)
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            BUILDERS[kind](folder)
        return folder

    return build
