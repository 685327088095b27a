"""`earwitness download`."""

import logging

from earwitness.cli.options import ModelOption, PrecisionOption
from earwitness.files import cache_folder
from earwitness.inference.model import load


def download(model: ModelOption = "default", precision: PrecisionOption = None) -> None:
    """Fetch, check and prepare all that a model needs, so that it runs without a network.

    For another machine, copy the cache folder there, and the Hugging Face cache if you have one.
    """
    loaded = load(model, device="cpu", precision=precision)
    loaded.download()
    logging.getLogger("earwitness").info("%s is ready, in %s", loaded.version, cache_folder())
