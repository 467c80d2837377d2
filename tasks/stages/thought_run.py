"""The settings of a RefNet run on a user's own file."""

from srcg.tasks.refnet.settings import RefNetSettings


class ThoughtRun(RefNetSettings):
    file: str
    """The thought file or chat log to train on, or a directory of them."""
    test: str | None = None
    """A thought file to score on. null: a part of `file` is held out."""
