import pytest

from srcg.core.config import Config
from srcg.core.errors import UserError
from srcg.core.validation import parse_overrides, read_yaml, validate_settings


class Settings(Config):
    ignore: tuple[str, ...] = ()
    rate: float = 1
    epochs: int = 1
    enabled: bool = True


def test_yaml_keeps_names_as_written_and_reads_numbers_and_booleans():
    names = ["No", "yes", "007", "1.10", "2021", "1e3", "2021-01-01", "0x10"]
    values = parse_overrides([f"ignore=[{','.join(names)}]", "rate=1e-3", "epochs=010", "enabled=no"])
    assert values["rate"] == 0.001
    settings = validate_settings(Settings, values, "--set")
    assert settings.model_dump() == {"ignore": tuple(names), "rate": 0.001, "epochs": 10, "enabled": False}
    assert (type(settings.rate), type(settings.epochs)) == (float, int)


def test_duplicate_key_is_rejected(tmp_path):
    (tmp_path / "params.yaml").write_text("rate: 1\nrate: 2\n")
    with pytest.raises(UserError, match=r'params\.yaml: not valid YAML.*duplicate key "rate"'):
        read_yaml(tmp_path / "params.yaml")
