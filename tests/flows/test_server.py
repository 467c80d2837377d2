import os
import socket
import subprocess
import sys

import httpx
import pytest

from srcg.core.errors import UserError
from srcg.flows.server import use_prefect_server

pytestmark = pytest.mark.xdist_group("sweeps")
CLIENT = """
from srcg.flows.server import use_prefect_server
with use_prefect_server() as url:
    input(url + "\\n")
"""


@pytest.fixture
def closed_url():
    """A URL whose port this test holds, and which refuses connections."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{reserved.getsockname()[1]}"


def connect_with(**values):
    from prefect import settings

    updates = {getattr(settings, f"PREFECT_{name}"): value for name, value in values.items()}
    with settings.temporary_settings(updates), use_prefect_server() as url:
        return url


def test_the_server_is_shared_bypasses_a_proxy_and_outlives_a_killed_client(prefect_api, closed_url):
    environment = {name: value for name, value in os.environ.items() if "proxy" not in name.lower()}
    environment |= {"PREFECT_API_URL": "", "HTTP_PROXY": closed_url}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", CLIENT], env=environment, **pipes) as client:
        assert f"{client.stdout.readline().strip()}/api" == prefect_api
        client.kill()
    response = httpx.get(f"{prefect_api}/health", headers={"Origin": closed_url}, timeout=60)
    assert response.is_success and "access-control-allow-origin" not in response.headers


def test_the_api_requires_the_credential_and_the_ui_asks_for_it(prefect_api):
    assert httpx.post(f"{prefect_api}/flow_runs/filter", timeout=60).status_code == 401
    assert httpx.get(prefect_api.removesuffix("api") + "ui-settings", timeout=60).json()["auth"] == "BASIC"
    with pytest.raises(UserError, match=r"401.*Set PREFECT_API_AUTH_STRING"):
        connect_with(API_URL=prefect_api, API_AUTH_STRING="srcg:wrong")


def test_a_password_in_the_url_is_masked(prefect_api, closed_url):
    credential = os.environ["PREFECT_API_AUTH_STRING"]
    assert "srcg:***@" in connect_with(
        API_URL=prefect_api.replace("//", f"//{credential}@"), UI_URL=prefect_api.replace("//", f"//{credential}@")
    )
    with pytest.raises(UserError, match=r"^PREFECT_API_URL: the server at http://user:\*\*\*@") as error:
        connect_with(API_URL=closed_url.replace("//", "//user:secret@") + "/api")
    assert "secret" not in str(error.value)


def test_a_missing_certificate_file_is_named(closed_url, tmp_path):
    with pytest.raises(UserError, match="PREFECT_API_SSL_CERT_FILE"):
        connect_with(API_URL=closed_url.replace("http", "https"), API_SSL_CERT_FILE=str(tmp_path / "missing.pem"))
