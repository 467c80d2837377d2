"""Proxy settings for the servers on loopback."""

import os

LOOPBACK_HOSTS = ("127.0.0.1", "localhost", "::1")


def bypass_proxy_for_loopback() -> None:
    """If a proxy is configured, add the loopback hosts to NO_PROXY, for this process and its children."""
    if not any(value for name, value in os.environ.items() if name.lower().endswith("_proxy")):
        return
    hosts = [host.strip() for name in ("no_proxy", "NO_PROXY") for host in os.environ.get(name, "").split(",")]
    if "*" not in hosts:  # It matches every host, but only as the whole value.
        value = ",".join(dict.fromkeys(filter(None, [*hosts, *LOOPBACK_HOSTS])))
        os.environ.update(no_proxy=value, NO_PROXY=value)
