"""Finding an ONNX model's files in a folder, in the Hugging Face cache, or on the hub."""

import os
from pathlib import Path
from typing import NamedTuple

from dreamfold.errors import ModelError

TOKENIZER = "tokenizer.json"
POOLING = "1_Pooling/config.json"
# Tried in order when no file is named.
_USUAL_WEIGHTS = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model.onnx")
_PROBE_SECONDS = 5


class ModelFiles(NamedTuple):
    """A folder that holds a tokenizer, and the weights inside it."""

    folder: Path
    weights: Path


def is_folder(model: str) -> bool:
    return model.startswith((".", "~")) or Path(model).is_absolute() or Path(model).is_dir()


def locate(model: str, file: str, *, fetch: bool) -> ModelFiles:
    """Find a model's files. A model that is in the cache is used with no connection."""
    choices = (file,) if file else _USUAL_WEIGHTS
    if is_folder(model):
        if found := _within(Path(model).expanduser(), choices):
            return found
        raise ModelError(
            f"The folder {model} does not hold both {TOKENIZER} and {' or '.join(choices)}. "
            "Check `model` and `file` in the configuration."
        )
    if found := _cached(model, choices):
        return found
    if os.environ.get("HF_HUB_OFFLINE", "").upper() in ("1", "ON", "YES", "TRUE"):
        raise ModelError(
            f"{model} is not in the Hugging Face cache, and HF_HUB_OFFLINE is set. Unset it "
            "once, or name a folder that holds the model."
        )
    if not fetch:
        raise ModelError(
            f"This store uses {model}, which is not in the Hugging Face cache. Name it in "
            "`[embedder] model` to have it fetched."
        )
    return _download(model, choices)


def _cache() -> Path:
    # Asking huggingface_hub would cost more than loading the model does.
    setting = os.environ.get
    home = setting("HF_HOME") or f"{setting('XDG_CACHE_HOME') or '~/.cache'}/huggingface"
    return Path(setting("HF_HUB_CACHE") or f"{home}/hub").expanduser()


def _cached(model: str, choices: tuple[str, ...]) -> ModelFiles | None:
    repository = _cache() / f"models--{model.replace('/', '--')}"
    try:
        revision = (repository / "refs" / "main").read_text("ascii").strip()
    except OSError:
        return None
    return _within(repository / "snapshots" / revision, choices)


def _within(folder: Path, choices: tuple[str, ...]) -> ModelFiles | None:
    weights = next((folder / name for name in choices if (folder / name).is_file()), None)
    return ModelFiles(folder, weights) if weights and (folder / TOKENIZER).is_file() else None


def _download(model: str, choices: tuple[str, ...]) -> ModelFiles:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    import huggingface_hub as hub

    def exists(name: str) -> bool:
        # Unlike a download, this gives up at the first failure to connect.
        try:
            hub.get_hf_file_metadata(hub.hf_hub_url(model, name), timeout=_PROBE_SECONDS)
        except hub.errors.HfHubHTTPError as error:
            if error.response.status_code in (401, 403, 404):
                return False
            raise
        return True

    try:
        if weights := next(filter(exists, choices), None):
            # The tokenizer comes last, so that a model is whole once it looks cached.
            for name in (*filter(exists, (POOLING, f"{weights}_data")), weights, TOKENIZER):
                hub.hf_hub_download(model, name, cache_dir=_cache())
    except Exception as error:  # The hub, its HTTP client and the disk each raise their own.
        raise ModelError(
            f"{model} could not be fetched from the Hugging Face hub ({type(error).__name__}). "
            "Check the connection, or name a folder that holds the model."
        ) from error
    if found := _cached(model, choices):
        return found
    raise ModelError(
        f"The Hugging Face hub offers no {' or '.join(choices)} for {model}. Check `model` and "
        "`file` in the configuration, and HF_TOKEN if the model is private."
    )
