"""Reading settings and checking them against a schema, with messages that name the key."""

import difflib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError
from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.nodes import ScalarNode

from srcg.core.errors import UserError

Schema = TypeVar("Schema", bound=BaseModel)
MIN_SIMILARITY = 0.6  # The similarity at which a name counts as a misspelling of another.


class _SourceText:
    """A number whose `str` is its YAML spelling, so that a string setting receives `007` or `1.10` unchanged."""

    text: str

    def __str__(self) -> str:
        return self.text


class _SourceInt(_SourceText, int):
    pass


class _SourceFloat(_SourceText, float):
    pass


class _Constructor(SafeConstructor):
    def construct_number(self, node: ScalarNode) -> int | float:
        is_integer = str(node.tag).endswith("int")
        value = self.construct_yaml_int(node) if is_integer else self.construct_yaml_float(node)
        if str(value) == node.value:
            return value
        number = _SourceInt(value) if is_integer else _SourceFloat(value)
        number.text = node.value
        return number


_Constructor.add_constructor("tag:yaml.org,2002:int", _Constructor.construct_number)
_Constructor.add_constructor("tag:yaml.org,2002:float", _Constructor.construct_number)
_Constructor.add_constructor("tag:yaml.org,2002:timestamp", _Constructor.construct_yaml_str)


def parse_yaml(text: str | bytes, source_name: str) -> Any:
    """Parse YAML 1.2 with the parser that DVC uses: `no` is a string, and `1e-3` a number."""
    parser = YAML(typ="safe")
    parser.Constructor = _Constructor
    try:
        return parser.load(text)
    except (YAMLError, ValueError) as error:
        reason = " ".join(str(error).partition("To suppress this check")[0].split())
        raise UserError(f"{source_name}: not valid YAML: {reason}") from None


def read_yaml(path: Path) -> dict[str, Any]:
    values = parse_yaml(path.read_bytes(), str(path))
    if not isinstance(values, dict | None):
        raise UserError(f"{path}: expected lines of the form `key: value`")
    return values or {}


def parse_overrides(pairs: Iterable[str] | None) -> dict[str, Any]:
    """Read `--set KEY=VALUE` options, each value as YAML."""
    values = {}
    for pair in pairs or ():
        key, equals, text = pair.partition("=")
        if not equals:
            raise UserError(f"--set {pair}: expected KEY=VALUE")
        values[key.strip()] = parse_yaml(text, f"--set {pair}")
    return values


def find_nearest(name: str, choices: Iterable[str], min_similarity: float = 0) -> str:
    """Return the choice most similar to `name`, or "" if none reaches `min_similarity` (0 to 1)."""
    return next(iter(difflib.get_close_matches(name, list(choices), n=1, cutoff=min_similarity)), "")


def validate_settings[Schema: BaseModel](schema: type[Schema], values: Mapping[str, Any], source_name: str) -> Schema:
    """Build `schema` from `values`, or raise a UserError that names `source_name` and the key."""
    try:
        return schema.model_validate(values)
    except ValidationError as error:
        # A misspelt key also makes the real one missing, and the misspelling is the cause.
        problem = min(error.errors(), key=lambda details: details["type"] != "extra_forbidden")
    path = [str(part) for part in problem["loc"]]
    if problem["type"] == "extra_forbidden":
        key = find_nearest(path[-1], _list_allowed_keys(schema, path[:-1]))
        is_similar = find_nearest(path[-1], [key], MIN_SIMILARITY)
        reason = "unknown setting; " + (f"did you mean {key!r}?" if is_similar else f"the nearest is {key!r}")
    elif problem["type"] == "missing":
        reason = "this setting is required"
    elif problem["type"] == "value_error":
        reason = problem["msg"].removeprefix("Value error, ")
    else:
        reason = f"{problem['msg'][0].lower()}{problem['msg'][1:]}, not {problem['input']!r}"
    raise UserError(": ".join(filter(None, [source_name, ".".join(path), reason])))


def _list_allowed_keys(annotation: Any, path: list[str]) -> list[str]:
    """Return the keys that the schema allows at `path`, through nested sections and mappings of them."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        fields = annotation.model_fields
        if not path:
            return list(fields)
        return _list_allowed_keys(fields[path[0]].annotation, path[1:]) if path[0] in fields else []
    rest = path[1:] if getattr(annotation, "__origin__", None) in (dict, list) else path
    return [key for inner in get_args(annotation) for key in _list_allowed_keys(inner, rest)]
