"""Thought-token files: reading, checking, converting and generating them."""
