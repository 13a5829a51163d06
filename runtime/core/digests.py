"""Keyed digests, which stand in for names and ids wherever erasure cannot reach."""

from hashlib import blake2b


class Digests:
    """Digests under one store's secret. How they are made is part of the stored format."""

    def __init__(self, secret: str) -> None:
        self._keyed = blake2b(key=bytes.fromhex(secret), digest_size=12)

    def _of(self, *parts: str) -> str:
        digest = self._keyed.copy()
        digest.update("".join([f"{len(part)}:{part}" for part in parts]).encode())
        return digest.hexdigest()

    def store(self) -> str:
        return self._of("store")

    def bank(self, name: str) -> str:
        return self._of("bank", name)[:16]

    def session(self, bank: str, name: str) -> str:
        return self._of("session", bank, name)

    def episode(self, bank: str, session: str | None, key: str) -> str:
        return self._of("episode", bank, session or "", key)

    def memory(self, bank: str, key: str) -> str:
        return self._of("memory", bank, key)
