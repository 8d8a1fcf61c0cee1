import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from replaybox.shell.footprint import script_footprints
from replaybox.shell.syntax import git_call, parse


@pytest.mark.parametrize(
    ("command", "argv"),
    [
        (r"""a 'b c' "d \"e\" \n" f\ g h"i"'j' $'k\n' {} @{1}""",
         ("a", "b c", r'd "e" \n', "f g", "hij", "k\n", "{}", "@{1}")),
        ("A=1 env -u B C=2 sudo -u me timeout -s KILL 5 nohup rm x", ("rm", "x")),
        ("rm > log a b", ("rm", "a", "b")),
        ("rm a \\\n  b", ("rm", "a", "b")),
        ("command -v rm", ("command", "-v", "rm")),
        ("bash -lc 'rm \"a b\"'", ("rm", "a b")),
    ],
)  # fmt: skip
def test_words_are_unquoted_and_wrappers_peeled(command, argv):
    script = parse(command)
    assert script.understood
    assert [(part.argv, part.literal) for part in script.parts] == [(argv, True)]


@pytest.mark.parametrize("word", ['"$f"', "*.py", "~/x", "a{b,c}", "a[0-9]", "${x:-y}"])
def test_a_word_that_expands_keeps_its_text(word):
    (part,) = parse(f"rm {word}").parts
    assert (part.argv, part.literal) == (("rm", word), False)


@pytest.mark.parametrize(
    ("command", "writes"),
    [
        ("a && b > f", [(), ("f",)]),
        ("a 2>&1 >/dev/null <in >&2 | b >>f &>g", [(), ("f", "g")]),
        ("cat <<E >f && b >g\nx > y\nE", [("f",), ("g",)]),
        ("a; >f", [(), ("f",)]),
        ("{ a; } >f", [("f",), ()]),
    ],
)
def test_redirects_belong_to_their_own_command(command, writes):
    assert [part.writes for part in parse(command).parts] == writes


@pytest.mark.parametrize(
    ("command", "cwd"),
    [
        ("cd a && cd ../b/c; x", "b/c"),
        ("cd a; cd ..; x", ""),
        ("cd /p || exit; x", "/p"),
        ("(cd a); x", ""),
        ("cd a | b; x", ""),
        ("cd a && b & x", ""),
        ("cd $D; x", None),
        ("cd; cd /p; x", "/p"),
        ("if b; then cd a; fi; x", None),
        ("for i in 1 2; do cd a; x; done", None),
        ("cd a; sh -c 'cd b; x'", "a/b"),
    ],
)
def test_the_directory_follows_cd(command, cwd):
    assert parse(command).parts[-1].cwd == cwd


def test_pipes_substitutions_and_spans():
    command = "echo é🎉 $(date) | tee f\nls"
    parts = parse(command).parts
    assert [(command[slice(*p.span)], p.piped_in, p.piped_out, p.captured) for p in parts] == [
        ("echo é🎉 $(date)", False, True, False),
        ("date", False, False, True),
        ("tee f", True, False, False),
        ("ls", False, False, False),
    ]


def test_sequential():
    assert parse("a && b >f; c\nd").sequential
    for command in ("a | b", "a || b", "a &", "a $(b)", "for i in 1; do a; done", "a '"):
        assert not parse(command).sequential, command


def test_a_long_chain_is_understood():
    script = parse(" && ".join(["touch a"] * 3000))
    assert script.sequential
    assert len(script.parts) == 3000


def test_git_call_skips_global_options():
    call = git_call(parse("git -C a -c x=y --no-pager -C b commit -m -C").parts[0])
    assert (call.subcommand, call.args, call.directory) == ("commit", ("-m", "-C"), "a/b")
    assert git_call(parse("git --version").parts[0]) is None


WORDS = (
    "git npm run find -exec sed -i tar cp mv xargs env bash -c cd uv mix yarn curl -o -- - . '' "
    "\" ' ` $( ( ) { } ; && | & > < <<E E \n \\ $x * é for do done if then fi = -name add"
)


@settings(derandomize=True, max_examples=500, deadline=None)
@given(st.lists(st.sampled_from(WORDS.split(" ")), max_size=8).map(" ".join))
def test_any_text_gives_spans_inside_it_and_absolute_paths(command):
    assert all(0 <= p.span[0] <= p.span[1] <= len(command) for p in parse(command).parts)
    for found in script_footprints(command, "/p"):
        assert all(path.startswith("/") for path in found.paths + found.creates)
