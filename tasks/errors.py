"""The import path that the script inside a format 1 registered model uses. No other code may import it."""

from srcg.core.errors import UserError

__all__ = ["UserError"]
