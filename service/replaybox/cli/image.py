"""replaybox image"""

import click

from replaybox.cli import _flags
from replaybox.cli._packages import PACKAGES
from replaybox.cli._terminal import note, say, say_json, table
from replaybox.client import BadInputError
from replaybox.sandbox import Docker, Fetching
from replaybox.settings import load_settings

_OWNER = "image"  # these commands start no sandbox


@click.group("image")
def command() -> None:
    """Manage larger sandbox images and fetched tools, on this machine's Docker."""


@command.command()
@click.option(
    "--with",
    "wanted",
    type=_flags.text,
    multiple=True,
    required=True,
    metavar="PACKAGE...",
    help="Debian packages, or languages such as go, rust and java.",
)
@click.argument("more", nargs=-1, type=_flags.text, metavar="")
def build(wanted: tuple[str, ...], more: tuple[str, ...]) -> None:
    """Build an image with more programs, and print its name for `recover --image`."""
    words = " ".join(wanted + more).lower().replace(",", " ").split()
    if not words:
        raise BadInputError("--with is empty. Name a Debian package, such as golang-go.")
    packages = [package for word in words for package in PACKAGES.get(word, [word])]
    name = Docker(_OWNER).build_toolchain(packages, note)
    note(f"Built. To use it, give `replaybox recover` the flag --image {name}")
    say(name)


@command.command("list")
@_flags.as_json
def list_images(as_json: bool) -> None:
    """List the images that `image build` made."""
    images = Docker(_OWNER).toolchains()
    if as_json:
        say_json([image._asdict() for image in images])
    elif images:
        rows = [(i.name, f"{i.size / 1e6:,.0f} MB", " ".join(i.packages)) for i in images]
        say(*table([("NAME", "SIZE", "PACKAGES"), *rows]))
    else:
        say("No images yet. `replaybox image build --with PACKAGE` makes one.")


@command.command()
@click.option("--remove", is_flag=True, help="Delete them all. They are fetched again when needed.")
@_flags.as_json
def tools(remove: bool, as_json: bool) -> None:
    """List what `--fetch-tools` has downloaded, with sizes."""
    docker = Docker(_OWNER, fetching=Fetching(volume=load_settings().fetch_volume))
    held = docker.fetched(note)
    total = f"{sum(size for _, _, size in held) / 1e6:,.0f} MB"
    if remove:
        docker.remove_fetched()
    if as_json:
        say_json([{"name": name, "version": v, "size": size} for name, v, size in held])
    elif not held:
        say("No tools are kept. `replaybox recover --fetch-tools` fetches those that it needs.")
    elif remove:
        say(f"Removed {total}.")
    else:
        rows = [(name, version, f"{size / 1e6:,.0f} MB") for name, version, size in held]
        say(*table([("NAME", "VERSION", "SIZE"), *rows]))
        note(f"{total} in all. `replaybox image tools --remove` deletes them.")
