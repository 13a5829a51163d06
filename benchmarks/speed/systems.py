"""One small interface over Dreamfold and each peer, in its best ordinary set-up.

Each system is imported when it is opened, and this module imports nothing heavy, so that a cold
start can be timed.
"""

import os
import sqlite3
from collections.abc import Callable
from contextlib import AsyncExitStack
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple

MODEL = "Xenova/all-MiniLM-L6-v2"
DIMENSIONS = 384
K = 10
# The bank that holds everything, where there is just one.
ALL = "all"

# Gives a numpy array with a row for each text.
Embed = Callable[[list[str]], Any]


class Note(NamedTuple):
    id: str
    session: str
    speaker: str
    at: datetime
    text: str

    @property
    def line(self) -> str:
        """What a peer is given. Without the name it could not tell whose words these are."""
        return f"{self.speaker}: {self.text}"

    def message(self) -> dict[str, Any]:
        said = {"role": "user", "name": self.speaker, "content": self.text}
        return {**said, "session": self.session, "at": self.at, "metadata": {"note": self.id}}


class Ask(NamedTuple):
    bank: str
    text: str
    now: datetime
    # The ids of the notes that hold the answer.
    gold: frozenset[str] = frozenset()


class System:
    """A store in a folder. Its methods are async, though only Dreamfold's ever wait."""

    label: str
    package: str
    hybrid = False
    # Whether all banks share one index, so that searching without a filter searches them all.
    shared = True

    def __init__(self, folder: Path, embed: Embed | None) -> None:
        self.folder, self.embed = folder, embed

    def embedded(self, note: Note) -> str:
        """The text that this system has a vector made of."""
        return note.line

    async def open(self) -> None:
        raise NotImplementedError

    async def add(self, bank: str, notes: list[Note]) -> None:
        raise NotImplementedError

    async def finish(self, banks: list[str]) -> None:
        """Do whatever is still needed for searches to use all that was added."""

    async def rest(self, banks: list[str]) -> None:
        """Wait for background work that searches can do without."""

    async def search(self, ask: Ask) -> list[str]:
        """The ids of the best `K` notes, with their text fetched."""
        raise NotImplementedError

    async def close(self) -> None:
        pass


class Embedder:
    """A function as Dreamfold's embedder, under the name of the model whose vectors it gives."""

    name = MODEL

    def __init__(self, embed: Embed) -> None:
        self._embed = embed

    async def embed(self, texts: list[str]) -> Any:
        return self._embed(texts)


class Dreamfold(System):
    """The public API with its defaults. With no `embed`, it runs its own model."""

    label, package, hybrid, shared = "Dreamfold", "dreamfold", True, False

    def embedded(self, note: Note) -> str:
        return note.text

    async def open(self, config: dict[str, Any] | None = None) -> None:
        import dreamfold

        if not self.embed:
            # Named, because the store may remember it only as an object that it was given.
            config = {**(config or {}), "embedder": {"model": MODEL}}
        opened = dreamfold.open(self.folder, config, embedder=self.embed and Embedder(self.embed))
        self._stack = AsyncExitStack()
        self.store = await self._stack.enter_async_context(opened)

    async def add(self, bank: str, notes: list[Note]) -> None:
        await self.store.bank(bank).observe([note.message() for note in notes])

    async def finish(self, banks: list[str], *, indexes: bool = False) -> None:
        for bank in banks:
            if pending := await self.store.bank(bank).settle(None, indexes=indexes):
                raise RuntimeError(f"{bank} did not settle: {pending}")

    async def rest(self, banks: list[str]) -> None:
        await self.finish(banks, indexes=True)

    async def search(self, ask: Ask) -> list[str]:
        found = await self.store.bank(ask.bank).recall(ask.text, k=K, now=ask.now)
        return [evidence.metadata.get("note", "") for evidence in found]

    async def close(self) -> None:
        await self._stack.aclose()


class Mem0(System):
    """As `pip install mem0ai` gives it: local Qdrant, dense only. `infer=False` calls no model."""

    label, package = "mem0", "mem0ai"

    async def open(self) -> None:
        os.environ.update(MEM0_TELEMETRY="False", MEM0_DIR=str(self.folder))
        from mem0 import Memory

        qdrant = {"path": str(self.folder / "qdrant"), "embedding_model_dims": DIMENSIONS}
        # mem0 makes clients for a language model and an embedder. Neither is ever called.
        unused = {"provider": "openai", "config": {"api_key": "unused"}}
        self._memory = Memory.from_config(
            {
                "vector_store": {"provider": "qdrant", "config": {**qdrant, "on_disk": True}},
                "history_db_path": str(self.folder / "history.db"),
                "llm": unused,
                "embedder": unused,
            }
        )
        self._memory.embedding_model.embed = lambda text, *_, **__: self.embed([text])[0].tolist()

    async def add(self, bank: str, notes: list[Note]) -> None:
        # It commits twice for each message, so a bulk load is let off its syncs.
        points = self._memory.vector_store.client._client.collections["mem0"].storage.storage
        for db in (points, self._memory.db.connection) if len(notes) > 1 else ():
            db.executescript("PRAGMA synchronous=OFF; PRAGMA journal_mode=MEMORY")
        for note in notes:
            message = {"role": "user", "content": note.line, "name": note.speaker}
            scope = {"user_id": bank, "agent_id": ALL, "metadata": {"note": note.id}}
            self._memory.add([message], infer=False, **scope)

    async def search(self, ask: Ask) -> list[str]:
        scope = {"agent_id": ALL} if ask.bank == ALL else {"user_id": ask.bank}
        found = self._memory.search(ask.text, top_k=K, filters=scope, threshold=0)
        return [result["metadata"]["note"] for result in found["results"]]

    async def close(self) -> None:
        self._memory.vector_store.client.close()


class LangGraph(System):
    """`SqliteStore` with sqlite-vec, in WAL mode. A bank is a namespace."""

    label, package = "LangGraph", "langgraph-checkpoint-sqlite"

    async def open(self) -> None:
        from langgraph.store.sqlite import SqliteStore

        path = self.folder / "store.db"
        self._db = sqlite3.connect(path, check_same_thread=False, isolation_level=None)
        self._db.execute("PRAGMA journal_mode=WAL")
        index = {
            "dims": DIMENSIONS,
            "text_fields": ["text"],
            "embed": lambda t: self.embed(t).tolist(),
        }
        self._store = SqliteStore(self._db, index=index)
        self._store.setup()

    async def add(self, bank: str, notes: list[Note]) -> None:
        from langgraph.store.base import PutOp

        values = ((n.id, {"text": n.line, "at": n.at.isoformat()}) for n in notes)
        self._store.batch([PutOp((ALL, bank), key, value) for key, value in values])

    async def search(self, ask: Ask) -> list[str]:
        namespace = (ALL,) if ask.bank == ALL else (ALL, ask.bank)
        return [item.key for item in self._store.search(namespace, query=ask.text, limit=K)]

    async def close(self) -> None:
        self._db.close()


class Chroma(System):
    """One persistent collection, with the bank in its metadata."""

    label, package = "Chroma", "chromadb"

    async def open(self) -> None:
        import chromadb

        settings = chromadb.Settings(anonymized_telemetry=False)
        self._client = chromadb.PersistentClient(self.folder, settings)
        self._collections: dict[str, Any] = {}

    def _collection(self, bank: str) -> Any:
        name = ALL if self.shared else bank
        if name not in self._collections:
            self._collections[name] = self._client.get_or_create_collection(
                name, configuration={"hnsw": {"space": "cosine"}}, embedding_function=None
            )
        return self._collections[name]

    async def add(self, bank: str, notes: list[Note]) -> None:
        texts = [note.line for note in notes]
        metadata = [{"bank": bank, "at": n.at.timestamp()} for n in notes]
        ids = [note.id for note in notes]
        self._collection(bank).add(ids, self.embed(texts), metadatas=metadata, documents=texts)

    async def search(self, ask: Ask) -> list[str]:
        where = {"bank": ask.bank} if self.shared and ask.bank != ALL else None
        found = self._collection(ask.bank).query(self.embed([ask.text]), n_results=K, where=where)
        return found["ids"][0]


class ChromaSplit(Chroma):
    label, shared = "Chroma, a collection a bank", False


class Lance(System):
    """Hybrid search of one table, with a full-text index and, once it is large, a vector index."""

    label, package, hybrid = "LanceDB", "lancedb", True

    async def open(self) -> None:
        os.environ["LANCEDB_LOG"] = "error"  # Or it warns twice for each search.
        import lancedb

        self._db = lancedb.connect(self.folder)
        self._names = set(self._db.list_tables().tables)
        self._tables: dict[str, Any] = {}

    def _table(self, bank: str, schema: Any = None) -> Any:
        name = ALL if self.shared else bank
        if name not in self._tables:
            db, exists = self._db, name in self._names
            self._tables[name] = (
                db.open_table(name) if exists else db.create_table(name, None, schema)
            )
        return self._tables[name]

    async def add(self, bank: str, notes: list[Note]) -> None:
        import pyarrow

        vectors = self.embed([note.line for note in notes]).ravel()
        data = pyarrow.table(
            {
                "id": [note.id for note in notes],
                "bank": [bank] * len(notes),
                "at": [note.at for note in notes],
                "text": [note.line for note in notes],
                "vector": pyarrow.FixedSizeListArray.from_arrays(vectors, DIMENSIONS),
            }
        )
        self._table(bank, data.schema).add(data)

    async def finish(self, banks: list[str]) -> None:
        from lancedb.index import FTS, Bitmap, IvfSq

        for table in self._tables.values():
            table.optimize(cleanup_older_than=timedelta(0))
            table.create_index("text", config=FTS())
            if self.shared:
                table.create_index("bank", config=Bitmap())
            if table.count_rows() >= 10_000:
                table.create_index("vector", config=IvfSq())

    async def search(self, ask: Ask) -> list[str]:
        query = self._table(ask.bank).search(query_type="hybrid")
        query = query.vector(self.embed([ask.text])[0]).text(ask.text).select(["id", "at", "text"])
        if self.shared and ask.bank != ALL:
            query = query.where(f"bank = '{ask.bank}'")
        return query.limit(K).to_arrow()["id"].to_pylist()


class LanceSplit(Lance):
    label, shared = "LanceDB, a table a bank", False


SYSTEMS: dict[str, type[System]] = {
    "dreamfold": Dreamfold,
    "mem0": Mem0,
    "langgraph": LangGraph,
    "chroma": Chroma,
    "chroma-split": ChromaSplit,
    "lancedb": Lance,
    "lancedb-split": LanceSplit,
}
