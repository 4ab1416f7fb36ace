import socket

import pytest


@pytest.fixture(scope="session", autouse=True)
def only_loopback():
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        pytest.exit("Start these tests with system-tests/run, which cuts them off the network.", 2)
