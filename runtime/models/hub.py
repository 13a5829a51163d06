"""Finding an ONNX model's files in a folder, in the Hugging Face cache, or on the hub."""

import os
import time
from pathlib import Path
from typing import NamedTuple

from dreamfold.errors import ModelError

TOKENIZER = "tokenizer.json"
POOLING = "1_Pooling/config.json"
# Tried in order when no file is named.
_USUAL_WEIGHTS = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model.onnx")
_PROBE_SECONDS = 5
_FIRST_PAUSE_SECONDS = 30
_LONGEST_PAUSE_SECONDS = 3600


class ModelFiles(NamedTuple):
    """A folder that holds a tokenizer, and the weights inside it."""

    folder: Path
    weights: Path


def is_folder(model: str) -> bool:
    return model.startswith((".", "~")) or Path(model).is_absolute() or Path(model).is_dir()


class Source:
    """Where a model comes from. One that is in the cache is used with no connection."""

    def __init__(self, model: str, file: str, *, fetch: bool) -> None:
        self._model = model
        self._choices = (file,) if file else _USUAL_WEIGHTS
        self._fetch = fetch
        self._failure = ""
        self._retry_at = 0.0
        self._pause = _FIRST_PAUSE_SECONDS

    def locate(self) -> ModelFiles:
        """Find the files, or raise `ModelError`. After a failed fetch, the hub gets a rest."""
        model, choices = self._model, self._choices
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
        if not self._fetch:
            raise ModelError(
                f"This store uses {model}, which is not in the Hugging Face cache. Name it in "
                "`[embedder] model` to have it fetched."
            )
        if time.monotonic() < self._retry_at:
            raise ModelError(self._failure)
        try:
            return _download(model, choices)
        except ModelError as error:
            self._failure, self._retry_at = str(error), time.monotonic() + self._pause
            self._pause = min(2 * self._pause, _LONGEST_PAUSE_SECONDS)
            raise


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
    from huggingface_hub.errors import HfHubHTTPError
    from huggingface_hub.utils import tqdm

    # A progress bar that leaves no monitor thread behind.
    bar = type("Bar", (tqdm,), {"monitor_interval": 0})

    def exists(name: str) -> bool:
        # Unlike a download, this gives up at the first failure to connect.
        try:
            hub.get_hf_file_metadata(hub.hf_hub_url(model, name), timeout=_PROBE_SECONDS)
        except HfHubHTTPError as error:
            if error.response.status_code in (401, 403, 404):
                return False
            raise
        return True

    try:
        if weights := next(filter(exists, choices), None):
            # The tokenizer comes last, so that a model is whole once it looks cached.
            for name in (*filter(exists, (POOLING, f"{weights}_data")), weights, TOKENIZER):
                hub.hf_hub_download(model, name, cache_dir=_cache(), tqdm_class=bar)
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
