"""Every link, command and flag that the manual shows exists."""

import re
from pathlib import Path

import click
import pytest

from replaybox.cli import main

CHECKOUT = Path(__file__).parents[2]
PAGES = sorted([*CHECKOUT.glob("*.md"), *CHECKOUT.glob("docs/*.md")])
FENCE = re.compile(r"^```(\w*)\n(.*?)^```", re.S | re.M)
FLAG = re.compile(r"(?<![\w-])--[a-z][\w-]*")
OTHER_PROGRAMS_FLAGS = {"--in-place", "--stat"}

each_page = pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)


def list_anchors(path):
    headings = re.findall(r"^#+ (.*)", FENCE.sub("", path.read_text()), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def find_broken_links(path):
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", FENCE.sub("", path.read_text())):
        name, _, anchor = link.partition("#")
        target = path.parent / name if name else path
        if not target.exists() or (anchor and anchor not in list_anchors(target)):
            yield link


def list_subcommands(command):
    context = click.Context(command)
    names = command.list_commands(context) if isinstance(command, click.Group) else []
    return {name: command.get_command(context, name) for name in names}


def list_flags(command):
    options = command.get_params(click.Context(command))
    return {flag for option in options for flag in (*option.opts, *option.secondary_opts)}


def list_all_flags(command):
    return list_flags(command).union(*map(list_all_flags, list_subcommands(command).values()))


def list_snippets(text):
    """Inline code and typed lines, without comments or what a command printed."""
    snippets = re.findall(r"`([^`]+)`", FENCE.sub("", text))
    for language, block in FENCE.findall(text):
        if language == "sh":
            snippets += block.replace("\\\n", " ").splitlines()
        elif language == "console":
            snippets += re.findall(r"^\$ (.*)", block, re.M)
    return [snippet.partition(" #")[0] for snippet in snippets]


def find_unknown_words(text):
    """Commands that do not exist, and flags that their command, or every command, lacks."""
    any_flag = list_all_flags(main) | OTHER_PROGRAMS_FLAGS
    for snippet in list_snippets(text):
        if snippet.startswith("--"):
            yield from (flag for flag in FLAG.findall(snippet) if flag not in any_flag)
        call = re.search(r"(?:^|/bin/|-- |-T )replaybox\s+(.*)", snippet, re.S)
        if not call or snippet.startswith("replaybox pack "):  # a pack's first line
            continue
        arguments = call[1].partition(" -- ")[0]
        command, words = main, arguments.split()
        while words and isinstance(command, click.Group) and not words[0].startswith("-"):
            name = words.pop(0)
            command = list_subcommands(command).get(name)
            if command is None:
                yield name
        if command:
            yield from (flag for flag in FLAG.findall(arguments) if flag not in list_flags(command))


@each_page
def test_links_resolve(path):
    assert list(find_broken_links(path)) == []


@each_page
def test_commands_and_flags_exist(path):
    assert list(find_unknown_words(path.read_text())) == []


def test_the_checks_notice_mistakes(tmp_path):
    path = tmp_path / "page.md"
    path.write_text(
        "# A title\n[a](#a-title) [b](#other) [c](gone.md) `replaybox redo` `--cutoff` `--cut`\n"
        "```sh\nreplaybox archive fetch\nreplaybox exec --dir . -- ls --all\n```\n"
        "```console\n$ replaybox projects --json --target x\n```\n"
    )
    assert list(find_broken_links(path)) == ["#other", "gone.md"]
    assert list(find_unknown_words(path.read_text())) == ["redo", "--cut", "fetch", "--target"]


def test_the_readme_links_every_page():
    readme = (CHECKOUT / "README.md").read_text()
    names = [str(path.relative_to(CHECKOUT)) for path in PAGES if path.name != "README.md"]
    assert [name for name in names if f"]({name})" not in readme] == []


def test_pages_that_the_source_names_exist():
    folders = ("bench", "deploy", "protos", "service")
    files = [path for folder in folders for path in (CHECKOUT / folder).rglob("*")]
    texts = [
        path.read_text() for path in files if path.suffix in (".py", ".proto", ".yaml", ".toml")
    ]
    named = set(re.findall(r"docs/[\w-]+\.md", "\n".join(texts)))
    assert named
    assert [name for name in named if not (CHECKOUT / name).exists()] == []
