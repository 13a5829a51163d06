"""The one model's vectors that every system is given, computed beforehand and kept on disk."""

import functools
import json
from pathlib import Path

import numpy as np

from benchmarks.speed.systems import MODEL


@functools.cache
def _network():
    from dreamfold.models.hub import Source
    from dreamfold.models.onnx import Network

    return Network(Source(MODEL, "", fetch=True).locate())


def unit(vectors: np.ndarray) -> np.ndarray:
    return (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32)


def embed_really(texts: list[str]) -> np.ndarray:
    """Unit vectors from Dreamfold's default model."""
    return unit(np.array([_network().embed(text) for text in texts]))


class Vectors:
    """An embedder that looks its answers up. A text that nobody foresaw is really embedded."""

    def __init__(self, cache: Path) -> None:
        self._path = cache / "vectors.npz"
        self._real: dict[str, np.ndarray] = {}
        # The vectors of filler, which are not worth keeping.
        self.blends: dict[str, np.ndarray] = {}
        self.unforeseen = 0
        if self._path.exists():
            with np.load(self._path) as saved:
                texts = json.loads(saved["texts"].tobytes())
                self._real = dict(zip(texts, saved["vectors"], strict=True))

    def __call__(self, texts: list[str]) -> np.ndarray:
        real, blends = self._real, self.blends
        if new := [text for text in texts if text not in blends and text not in real]:
            self.unforeseen += len(new)
            real.update(zip(new, embed_really(new), strict=True))
        return np.array([blends[text] if text in blends else real[text] for text in texts])

    def save(self) -> None:
        if self.unforeseen:
            texts = np.frombuffer(json.dumps(list(self._real)).encode(), np.uint8)
            draft = self._path.with_name("draft.npz")
            draft.parent.mkdir(parents=True, exist_ok=True)
            np.savez(draft, texts=texts, vectors=np.array(list(self._real.values())))
            draft.replace(self._path)
