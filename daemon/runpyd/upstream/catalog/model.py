"""The optional embedding model: where it is, how it is fetched, and why it may not be in use."""

import importlib.util
import os
from pathlib import Path
from typing import NamedTuple

from runpyd.errors import RunpydError
from runpyd.settings import Settings

TOKENIZER = "tokenizer.json"
WEIGHTS = "onnx/model_quantized.onnx"
_PACKAGES = ("numpy", "onnxruntime", "tokenizers", "huggingface_hub")


class Obstacle(NamedTuple):
    reason: str
    # None when the user chose it.
    remedy: str | None


def model_folder(settings: Settings) -> Path:
    if _is_folder(settings):
        return Path(settings.embedding_model).expanduser()
    return settings.state.root / "models" / settings.embedding_model.replace("/", "--")


def obstacle(settings: Settings) -> Obstacle | None:
    """What keeps search from using the model, as far as can be told without loading it."""
    if settings.embedding_model == "off":
        return Obstacle("RUNPYD_EMBEDDING_MODEL is off.", None)
    if not _is_installed():
        remedy = "Install it (in a clone of runpyd, `pip install '.[semantic]'`), and run `runpyd servers refresh`."
        return Obstacle("The `semantic` extra is not installed.", remedy)
    if _has_files(settings):
        return None
    if _is_folder(settings):
        reason = f"{model_folder(settings)} does not hold {TOKENIZER} and {WEIGHTS}."
        return Obstacle(reason, "Put them there, or change RUNPYD_EMBEDDING_MODEL.")
    return Obstacle(
        f"The model {settings.embedding_model} has not been fetched.", "Run `runpyd servers refresh`."
    )


def needs_fetching(settings: Settings) -> bool:
    is_named = settings.embedding_model != "off" and not _is_folder(settings)
    return is_named and _is_installed() and not _has_files(settings)


def fetch(settings: Settings) -> None:
    """Blocks. It is for the command line, whose environment has the user's proxy and hub settings."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub import hf_hub_download

    settings.state.create()
    try:
        for name in (TOKENIZER, WEIGHTS):
            hf_hub_download(settings.embedding_model, name, local_dir=model_folder(settings))
    except Exception as error:  # The hub's client lets through the errors of several libraries.
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise RunpydError(
            f"The model {settings.embedding_model} could not be fetched: {cause:.300} "
            "Run this again when the hub can be reached, or set RUNPYD_EMBEDDING_MODEL to a folder that holds it."
        ) from None


def _is_folder(settings: Settings) -> bool:
    return settings.embedding_model.startswith(("/", "~"))


def _is_installed() -> bool:
    return all(importlib.util.find_spec(name) for name in _PACKAGES)


def _has_files(settings: Settings) -> bool:
    return all(os.path.isfile(model_folder(settings) / name) for name in (TOKENIZER, WEIGHTS))
