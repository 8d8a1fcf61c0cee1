import click
import pytest
from click.testing import CliRunner

from replaybox.cli import _server


@click.command()
@_server.options
def repeat():
    click.echo(" ".join(_server.chosen().flags()))


@pytest.mark.parametrize(
    ("given", "repeated"),
    [
        ("", "--server from-env:1 --ca-cert /ca.pem"),
        ("--server a:1 --token-file /t", "--server a:1 --token-file /t --ca-cert /ca.pem"),
    ],
)
def test_a_printed_command_names_the_server_and_never_the_token(given, repeated):
    env = {"SERVER": "from-env:1", "CA_CERT": "/ca.pem", "TOKEN": "secret"}
    env = {f"REPLAYBOX_{name}": value for name, value in env.items()}
    assert CliRunner().invoke(repeat, given, env=env).output == f"{repeated}\n"
