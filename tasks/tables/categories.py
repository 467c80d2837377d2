"""Matching text values with saved categories, whichever type a value arrived as."""

import re
import unicodedata
from collections.abc import Sequence
from decimal import Decimal

import numpy as np
import pandas as pd

MISSING_CATEGORY = ""
UNKNOWN_CODE = -1
# pandas.read_csv, and so MLflow's server, turns these into NaN. Every route must therefore treat them as missing.
NULL_WORDS = frozenset(
    ["", "na", "n/a", "#n/a", "#n/a n/a", "#na", "<na>", "nan", "-nan", "null", "none"]
    + [sign + word for sign in ("", "-") for word in ("1.#ind", "1.#qnan")]
)

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d{1,3})?", re.ASCII)
_TIMESTAMP = re.compile(r"(\d{4}-\d\d-\d\d)(?:[ t](\d\d:\d\d:\d\d)(?:\.0+)?z?)?")


def get_category_key(text: str) -> str:
    """Return `text` without differences of case, Unicode composition or whitespace."""
    return " ".join(unicodedata.normalize("NFC", text).split()).casefold()


def get_category_keys(values: pd.Categorical) -> pd.Categorical:
    """Return each row's category key. Null and `NULL_WORDS` become `MISSING_CATEGORY`."""
    keys = [MISSING_CATEGORY if key in NULL_WORDS else key for key in map(get_category_key, values.categories)]
    codes, distinct_keys = pd.factorize(pd.Index([*keys, MISSING_CATEGORY]))
    return pd.Categorical.from_codes(codes[values.codes], distinct_keys)


def find_category_codes(values: pd.Categorical, categories: Sequence[str]) -> np.ndarray:
    """Return each row's index in `categories`, or `UNKNOWN_CODE`.

    A value with no exact match takes the category that equals it once parsed: 501 and 501.0 match "00501".
    """
    exact_codes = {get_category_key(category): code for code, category in enumerate(categories)}
    parsed_codes = {_parse_key(category): code for category, code in reversed(exact_codes.items())}
    codes = [
        exact_codes[key] if key in exact_codes else parsed_codes.get(_parse_key(key), UNKNOWN_CODE)
        for key in [*map(get_category_key, values.categories), MISSING_CATEGORY]
    ]
    return np.array(codes)[values.codes]  # Null has the index -1.


def _parse_key(key: str) -> object:
    if key in NULL_WORDS:
        return None
    if _NUMBER.fullmatch(key):
        return Decimal(key)
    if match := _TIMESTAMP.fullmatch(key):
        return match[1], match[2] or "00:00:00"
    return {"true": 1, "false": 0}.get(key, key)
