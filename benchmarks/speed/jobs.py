"""Running each measurement in a process of its own, so that no system warms or burdens another.

This module imports nothing heavy: a cold start is timed from here.
"""

import asyncio
import importlib
import json
import os
import subprocess
import sys
import time
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.speed.systems import SYSTEMS, Ask


class Job(NamedTuple):
    """What a step is to do. Paths are strings, to cross between processes."""

    locomo: str
    cache: str
    queries: int
    # Seconds after which a slow system is asked no more questions.
    patience: float
    system: str = "dreamfold"
    folder: str = ""
    # Messages in all ten conversations together. 0 is no filler.
    size: int = 0
    one_bank: bool = False
    # Whether questions go through the real model.
    real: bool = False
    seconds: float = 0
    # For a cold start: an `Ask` and its vector.
    first: Any = None

    def run(self, step: str) -> dict[str, Any]:
        """Run `module.function` on this job in a new process."""
        # Without cached bytecode, every import would be timed with its compilation.
        env = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
        done = subprocess.run(
            [sys.executable, "-m", __spec__.name, step, json.dumps(self._asdict())],
            cwd=Path(__file__).parents[2],
            env=env,
            capture_output=True,
            text=True,
        )
        if done.returncode:
            raise StepError(f"{step} failed for {self.system}:\n{done.stderr[-2000:]}")
        return json.loads(done.stdout.splitlines()[-1])


class StepError(Exception):
    """A measurement's process failed."""


async def cold(job: Job) -> dict[str, float]:
    """Import, open and answer one question."""
    bank, text, now, vector = job.first

    def embed(texts: list[str]) -> Any:
        if job.real:
            from benchmarks.speed.vectors import embed_really

            return embed_really(texts)
        import numpy

        return numpy.array([vector] * len(texts), "float32")

    start = time.perf_counter()
    own_model = job.real and job.system == "dreamfold"
    system = SYSTEMS[job.system](Path(job.folder), None if own_model else embed)
    await system.open()
    found = await system.search(Ask(bank, text, datetime.fromisoformat(now)))
    seconds = time.perf_counter() - start
    await system.close()
    if not found:
        raise RuntimeError("the first search found nothing")
    return {"seconds": seconds}


if __name__ == "__main__":
    module, function = sys.argv[1].split(".")
    step = getattr(importlib.import_module(f"{__package__}.{module}"), function)
    print(json.dumps(asyncio.run(step(Job(**json.loads(sys.argv[2]))))))
