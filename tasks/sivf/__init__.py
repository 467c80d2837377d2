"""SIVF over saved runs."""
