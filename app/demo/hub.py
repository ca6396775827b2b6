"""Fetching published weights and class names from Hugging Face."""

import json
from pathlib import Path

import numpy as np

from quantscope.errors import ModelError

# timm's repositories do not list ImageNet's classes. This one does, under Apache-2.0.
CLASS_NAMES_REPOSITORY = "microsoft/resnet-50"


def fetch_weights(repository: str) -> dict[str, np.ndarray]:
    """The tensors of a repository's `model.safetensors`, by name."""
    from safetensors import SafetensorError
    from safetensors.numpy import load_file

    path = _download(repository, "model.safetensors")
    try:
        return load_file(path)
    except SafetensorError as cause:
        raise ModelError(f"{path} is damaged. Delete it to have it downloaded again.") from cause


def fetch_imagenet_names() -> list[str]:
    """The first of each class's synonyms, in the order of a classifier's outputs."""
    labels = json.loads(_download(CLASS_NAMES_REPOSITORY, "config.json").read_bytes())["id2label"]
    return [labels[str(index)].partition(",")[0] for index in range(len(labels))]


def _download(repository: str, name: str) -> Path:
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(repository, name))
    except Exception as cause:
        # The HTTP library underneath, and so the errors' types, differ between releases.
        reason = str(cause).strip().partition("\n")[0].partition(". ")[0] or type(cause).__name__
        raise ModelError(
            f"Cannot download {repository} from huggingface.co ({reason}). Check the connection "
            "and try again, or run `quantscope demo`, which needs no network."
        ) from cause
