import pytest
from jupyterlab.labapp import LabApp

from toolkit.__main__ import _with_defaults


@pytest.mark.parametrize(
    ("words", "ip"),
    [
        ([], "127.0.0.1"),
        (["--port", "8899", "--allow-root"], "127.0.0.1"),
        (["--ip=localhost"], "localhost"),
        (["--ip", "localhost"], "localhost"),
        (["--ServerApp.ip=localhost"], "localhost"),
    ],
)
def test_a_users_option_takes_the_place_of_ours(words, ip):
    app = LabApp()
    app.parse_command_line(_with_defaults(words))
    assert app.config.ServerApp.ip == ip
    assert app.default_url.endswith("/01-tour.ipynb")
