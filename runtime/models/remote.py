"""Embedders and rerankers that litellm reaches."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dreamfold.config import LLMConfig
from dreamfold.errors import ModelError
from dreamfold.models.gateway import Gateway, with_retries

# litellm does not split a batch, and the strictest providers take this many.
_BATCH = 96
# A recall waits for its query's vector and its reranking, and can go on without them.
_RECALL_SECONDS = 10


class _Remote:
    def __init__(self, model: str, api_base: str, limits: LLMConfig) -> None:
        self.name = model
        self._retries = limits.retries
        self._patient = Gateway(model, api_base, limits.timeout_seconds)
        seconds = min(limits.timeout_seconds or _RECALL_SECONDS, _RECALL_SECONDS)
        self._hurried = Gateway(model, api_base, seconds)

    async def aclose(self) -> None:
        await self._patient.aclose()
        await self._hurried.aclose()

    def _in_order(self, results: Any, field: str, count: int) -> list[Any]:
        """Providers number their results, and may send them in any order."""
        numbered = {result["index"]: result[field] for result in results or ()}
        if numbered.keys() != set(range(count)):
            raise ModelError(
                f"{self.name} gave {len(numbered)} results for {count} texts. Check its server."
            )
        return [numbered[index] for index in range(count)]


class RemoteEmbedder(_Remote):
    """Any litellm embedding model."""

    async def embed(self, texts: Sequence[str]) -> NDArray[Any]:
        rows: list[Any] = []
        for start in range(0, len(texts), _BATCH):
            attempt = functools.partial(self._rows, self._patient, texts[start : start + _BATCH])
            rows += await with_retries(attempt, self._retries)
        return np.array(rows)

    async def embed_query(self, texts: Sequence[str]) -> NDArray[Any]:
        return np.array(await self._rows(self._hurried, texts))

    async def _rows(self, gateway: Gateway, texts: Sequence[str]) -> list[Any]:
        response = await gateway.request("aembedding", input=list(texts))
        return self._in_order(response.data, "embedding", len(texts))


class RemoteReranker(_Remote):
    """Any litellm reranking model."""

    async def scores(self, query: str, texts: Sequence[str]) -> list[float]:
        if not texts:
            return []
        response = await self._hurried.request(
            "arerank", query=query, documents=list(texts), top_n=len(texts)
        )
        return self._in_order(response.results, "relevance_score", len(texts))
