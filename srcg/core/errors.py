"""Errors that the user can fix. The command line prints them without a traceback."""

import errno
import os
import re

# The match runs to the URL's last `@`, because a password may contain an unescaped `@`, `/` or `#`.
_URL_PASSWORD = re.compile(r"(://[^\s:/]*:)(?:(?!\w://)\S)+(?=@)")
_QUERY_PASSWORD = re.compile(r"([?&;](?:password|passwd|pwd|token)=)[^\s&;]+", re.IGNORECASE)
_CONFIGURED_PASSWORD = re.compile(r"[\w+.-]+://[^:/]*(:.+@)")


class UserError(ValueError):
    """Invalid input or settings. The message names the file, record and field, and gives the remedy."""


def mask_passwords(text: str) -> str:
    """Return `text` with the password of every URL replaced by `***`."""
    # A password with a space cannot be delimited in running text, but can in the variable that holds its URL.
    for value in os.environ.values():
        if match := _CONFIGURED_PASSWORD.match(value):
            text = text.replace(match[1], ":***@")
    return _QUERY_PASSWORD.sub(r"\1***", _URL_PASSWORD.sub(r"\1***", text))


def describe_error(error: BaseException) -> str:
    """Return the message to print for `error`, with passwords masked."""
    if not isinstance(error, OSError):
        return mask_passwords(str(error))
    reason = error.strerror or str(error)
    if error.errno == errno.ENOSPC:
        reason = "the disk is full. Finished results are intact: free some space and run the command again."
    return mask_passwords(f"{error.filename}: {reason}" if error.filename else reason)
