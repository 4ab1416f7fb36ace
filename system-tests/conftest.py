import os
import secrets
import socket

import pytest

# Ray reads these once, as it loads. The clusters here get a token of their own.
os.environ.update(
    RAY_USAGE_STATS_ENABLED="0", RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=secrets.token_hex(32)
)


@pytest.fixture(scope="session", autouse=True)
def only_loopback():
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        pytest.exit("Start these tests with system-tests/run, which cuts them off the network.", 2)
