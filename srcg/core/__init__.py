"""Errors, atomic files, hashing, settings validation, project paths and subprocesses."""
