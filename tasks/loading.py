"""The import path that the script inside a format 1 registered model uses. No other code may import it."""

from srcg.tasks.tracking.loading import load

__all__ = ["load"]
