"""The ways a model call fails. No message quotes a prompt, a reply or a key."""

from datetime import datetime

from dreamfold.errors import BudgetError, ModelError


class UnavailableError(ModelError):
    """The provider could not be reached, was busy or took too long. Trying later may work."""

    def __init__(self, message: str, retry_after: float = 0) -> None:
        # In seconds, where the provider says.
        self.retry_after = retry_after
        super().__init__(message)


class SchemaRefusedError(ModelError):
    """The provider takes no JSON schema. It can still be asked for JSON in words."""


class ContextOverflowError(ModelError):
    """The prompt does not fit the model. Only a shorter one can work."""

    def __init__(self, model: str) -> None:
        super().__init__(
            f"The prompt is too long for {model}. Lower `[llm] context_tokens` to what it takes."
        )


class TruncatedError(ModelError):
    """The reply was cut at the token limit, so none of it is used."""

    def __init__(self, model: str) -> None:
        super().__init__(
            f"The reply of {model} is incomplete: it was cut at the token limit, and was not "
            "used. Raise `[llm] reply_tokens`."
        )


class InvalidReplyError(ModelError):
    """The reply is empty, or is not what was asked for.

    `problem` is for the model to mend. It may quote the reply, so keep it out of logs.
    """

    def __init__(self, model: str, problem: str) -> None:
        self.problem = problem
        super().__init__(
            f"The reply of {model} is empty or not in the form asked for, and was not used. "
            "If this keeps happening, choose a model that obeys a JSON schema."
        )


class CapReachedError(BudgetError):
    """A call would go over `setting`, which starts afresh at `resets_at`."""

    def __init__(self, setting: str, cap: float, resets_at: datetime) -> None:
        self.setting = setting
        self.resets_at = resets_at
        super().__init__(
            f"No model was called: it would go over `[budget] {setting}`, which is {cap:,}. "
            f"The work waits until {resets_at:%Y-%m-%d %H:%M} UTC, or until you raise the cap."
        )
