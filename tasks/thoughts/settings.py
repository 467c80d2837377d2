"""Settings for reading chat logs, and of the synthetic thought tokens."""

from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from srcg.core.config import Config


class ChatSettings(Config):
    messages: str | None = Field(default=None, min_length=1)
    """A chat record's list of messages, as a dotted path. Unset: `messages`, `traj`, or the only such list."""
    outcome: str | None = Field(default=None, min_length=1)
    """A chat record's field that gives the quality label: true, false or a number from 0 to 1."""
    group: str | None = Field(default=None, min_length=1)
    """A chat record's field, such as the task's id, whose equal values never span two splits."""
    features: tuple[str, ...] | None = None
    """A record's fields to use as inputs. Unset: none in a chat log, and all of `features` in a thought record."""
    inputs: tuple[str, ...] | None = None
    """A message's fields to use as inputs. Unset: none in a chat log, and all of `inputs` in a thought token."""

    @field_validator("features", "inputs", mode="before")
    @classmethod
    def _split_names(cls, value: Any) -> Any:
        names = value.split(",") if isinstance(value, str) else value
        return sorted({str(name).strip() for name in names} - {""}) if isinstance(names, list | tuple) else value

    @model_validator(mode="after")
    def _check_features(self) -> Self:
        for path in self.features or ():
            if path == self.outcome:
                raise ValueError(f"features: {path!r} is the outcome, so it cannot be an input")
            if any(f"{path}.".startswith(f"{name}.") for name in (self.messages or "messages", "traj")):
                raise ValueError(f"features: {path!r} is part of the message list; use `inputs` for a message's fields")
        return self


class SyntheticThoughts(Config):
    seed: int = Field(0, ge=0, lt=2**32)
    """Seeds everything. More sequences with the same seed leave the earlier ones as they were."""
    sequences: int = Field(2000, ge=1, le=100_000_000)
    """How many records to write, each with a target."""
    min_tokens: int = Field(4, ge=1)
    """The shortest sequence."""
    max_tokens: int = Field(24, ge=1, le=4096)
    """The longest sequence."""
    width: int = Field(256, ge=8, le=4096)
    """Numbers in an embedding."""
    signal: Literal["order", "edges"] = "order"
    """What the labels depend on: the tokens and their `order`, or only the types of the `edges`."""

    @model_validator(mode="after")
    def _check_lengths(self) -> Self:
        if self.min_tokens > self.max_tokens:
            raise ValueError("min_tokens must not be above max_tokens")
        if self.signal == "edges" and self.min_tokens < 3:
            raise ValueError("min_tokens must be at least 3 when the signal is in the edges")
        return self
