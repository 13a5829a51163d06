"""A bank as `eventsourcing` has it. That library finds event classes by their import path."""

from datetime import datetime

from eventsourcing.domain import Aggregate, event


class Bank(Aggregate):
    def __init__(self) -> None:
        self.messages = 0

    @event("Observed")
    def observe(self, note: str, session: str, speaker: str, at: datetime, text: str) -> None:
        self.messages += 1
