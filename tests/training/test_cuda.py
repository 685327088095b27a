import numpy as np
import pytest
import torch

import earwitness
from earwitness.training.recipe import load_recipe
from earwitness.training.run import train

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
SMALL = {"epochs": 2, "batch_size": 8, "encoder.depth": 2, "windows.samples": 19_200}


@pytest.mark.parametrize(
    "name", ["default-detector", "frozen-mhfa", "frozen-aasist", "wpt", "partial-finetune"]
)
def test_a_model_trained_on_a_gpu_scores_there_as_on_a_cpu(corpus, tiny_encoder, tmp_path, name):
    recipe = load_recipe(name, SMALL | {"encoder.name": str(tiny_encoder())})
    model = train(recipe, [corpus / "train.csv"], corpus / "dev.csv", tmp_path, device="cuda")

    def raw_scores(device, precision):
        loaded = earwitness.load(tmp_path, device=device, precision=precision)
        scores = np.array([record.score for record in loaded.detect_many([corpus / "dev.csv"])])
        return scores / model.config.detector.calibration.scale

    exact = raw_scores("cpu", "float32")
    np.testing.assert_allclose(raw_scores("cuda", "float32"), exact, atol=0.01)
    np.testing.assert_allclose(raw_scores("cuda", "bfloat16"), exact, atol=0.2)
