import pytest

from srcg.core.errors import describe_error, mask_passwords


@pytest.mark.parametrize("password", ["secret", "p@ss/w#rd?", "p%40ss", "a:b'c", "12/3"])
def test_passwords_are_masked(password):
    text = "see 'https://me:{0}@example.org:80/api',postgresql://:{0}@db/x"
    assert describe_error(OSError(text.format(password))) == text.format("***")


def test_configured_password_with_a_space_is_masked(monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "http://me:two words@example.org")
    assert mask_passwords("at http://me:two words@example.org/x") == "at http://me:***@example.org/x"


def test_text_without_a_password_is_unchanged():
    text = "http://127.0.0.1:5000/ serves models:/name@champion"
    assert mask_passwords(text) == text
