import json
import re

import pytest

from replaybox.client import BadInputError, Client
from tests.api.served import served
from tests.logbuilder import Log


@pytest.fixture
def logged(home):
    log = Log("/home/dev/app").write("in.m4", "eval(6*7)\n").bash("m4 in.m4 > out.txt")
    log.save(home / ".claude")
    return ["--source-root", "/home/dev/app"]


def test_the_advised_image_brings_back_the_file(cli, logged, tmp_path):
    shown = cli("recover", *logged, "--target", "plain").stdout
    assert re.search(r"m4 could not run: out.txt", shown), shown
    assert "replaybox image build --with m4\n" in shown
    assert cli("image", "build", "--with", "m4").stdout == "m4\n"
    listed = json.loads(cli("image", "list", "--json").stdout)
    assert ["m4"] in [image["packages"] for image in listed if image["name"] == "m4"]
    cli("recover", *logged, "--target", "out", "--image", "m4", "--require-clean")
    assert (tmp_path / "out/out.txt").read_text() == "42\n"


def test_bad_names_are_explained(cli, logged):
    assert "not a Debian package" in cli("image", "build", "--with", "a;b", expect=2).stderr
    assert "no package 'golnag'" in cli("image", "build", "--with", "golnag", expect=2).stderr
    refused = cli("recover", *logged, "--target", "out", "--image", "debian:12", expect=2)
    assert "replaybox image list" in refused.stderr


def test_a_server_takes_only_the_images_that_it_allows(logged, tmp_path):
    with served(tmp_path, images="unbuilt, other") as server, Client(server.address) as client:
        for image, reason in (("m4", "IMAGE_NOT_ALLOWED"), ("unbuilt", "IMAGE_NOT_FOUND")):
            with pytest.raises(BadInputError) as refused:
                client.start(source_roots=["/home/dev/app"], image=image)
            assert refused.value.reason == reason
        assert not list(client.recoveries())
