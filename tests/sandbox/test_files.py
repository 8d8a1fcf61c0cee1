import random

import pytest

from replaybox.core.errors import LimitError
from replaybox.core.execution import Command
from replaybox.core.tree import Entry


def file(blobs, data, mode=0o644, mtime_ns=0):
    return Entry("file", mode, mtime_ns, len(data), blobs.put(data))


def test_what_is_scanned_restores_exactly(box, sh):
    made = sh(
        "mkdir -p a/shut a/ro empty; head -c 3000000 /dev/urandom > a/shut/big; ln -s /etc link;"
        "echo x > a/ro/$'\\xff'; mkfifo pipe; chmod 0 a/shut/big a/shut; chmod 555 a/ro"
    ).changes
    names = ["a", "a/ro", "a/ro/\udcff", "a/shut", "a/shut/big", "empty", "link"]
    assert list(made) == [f"/work/{name}" for name in names]
    box.apply({"/work": None})
    assert sh("ls -A").output == b""
    box.apply(made)
    assert sh("true").changes == {}
    moved = sh("mkdir to; mv a empty link to").changes
    assert {path: moved[path.replace("/work", "/work/to")] for path in made} == made
    assert [path for path, entry in moved.items() if entry is None] == list(made)


def test_apply_swaps_kinds_and_follows_no_link(box, sh, blobs):
    sh("mkdir -p d/e ro /tmp/real; touch f /tmp/real/keep; ln -s /tmp/real l; chmod 500 ro d")
    new = file(blobs, b"new\n")
    box.apply({"/work/l/keep": None, "/etc/x": new})
    box.apply({"/work/d": new, "/work/f/g": new, "/work/l/x": new, "/work/ro/y": new})
    outcome = sh("cat d f/g l/x ro/y; ls /tmp/real; stat -c %a ro")
    assert (outcome.output, outcome.changes) == (b"new\n" * 4 + b"keep\n500\n", {})


def test_a_rewrite_that_keeps_size_and_time_is_seen(box, sh, blobs):
    for _ in range(30):
        box.apply({"/work/a": file(blobs, b"0", mtime_ns=10**9)})
        assert blobs[sh("printf 1 > a; touch -d @1 a").changes["/work/a"].digest] == b"1"


def test_known_contents_do_not_move(sh, blobs):
    sh("echo known > a")
    puts = blobs.puts
    assert list(sh("cp a b").changes) == ["/work/b"]
    assert blobs.puts == puts


def test_a_tree_past_the_disk_limit_is_refused(box, sh, blobs):
    with pytest.raises(LimitError, match="32 MiB"):
        box.apply({"/work/a": file(blobs, bytes(33 << 20)), "/work/b": file(blobs, b"b")})
    assert sh("echo on").output == b"on\n"


def test_scans_add_up_to_what_find_sees(box, sh, blobs):
    chance, tree = random.Random(1), {}
    steps = (
        *("mkdir -p {0}", "mkdir -p {0}/a {0}/b", "rm -rf {0}", "mv -T {0} {1}", "ln {0} {1}"),
        *("echo {2} > {0}", "echo {2} 1<> {0}", "chmod 7{2} {0}", "cp -a {0} {1}", "sleep .01"),
    )
    for _ in range(150):
        one, two = ("/".join(chance.choices("abc", k=chance.randint(1, 3))) for _ in range(2))
        script = ";".join(chance.sample(steps, 3)).format(one, two, chance.choice((44, 55, 50)))
        listing = (
            "find /work -mindepth 1 -printf '%p %m ' -type f -exec cat {} ';' -o -printf '\\n'"
        )
        outcome = sh(f"({script}) 2>/dev/null; {listing}")
        tree = {path: entry for path, entry in (tree | outcome.changes).items() if entry}
        assert sorted(outcome.output.decode().splitlines()) == sorted(
            f"{path} {entry.mode:o} {blobs.get(entry.digest, b'').decode().strip()}"
            for path, entry in tree.items()
        )


MAPPED = (
    'python -c \'import mmap; f = open("d/a", "r+b"); m = mmap.mmap(f.fileno(), 0); '
    "m[0]; m[0] = 49'"
)
FLOOD = (
    'python -c \'import os; n = int(open("/proc/sys/fs/inotify/max_queued_events").read())\n'
    'for _ in range(n): os.mkdir("x"); os.rmdir("x")\''
)


@pytest.mark.parametrize(
    "script",
    [
        "mkdir new; ln d/a new/b; printf 1 1<> new/b; rm -r new",
        "mv d e; printf 1 > e/a; mv e d",
        "mv d e; mkdir d; printf 1 > d/a; rm -r e",
        "printf 1 > d/a; chmod 0 d",
        MAPPED,
        f"{FLOOD}; {MAPPED}",
    ],
    ids=["link", "moved", "replaced", "locked", "mmap", "overflow"],
)
def test_a_write_by_a_side_door_is_seen(sh, blobs, script):
    sh("mkdir d; printf 0 > d/a; sleep .02")
    assert blobs[sh(script).changes["/work/d/a"].digest] == b"1"


def test_a_file_that_cannot_be_watched_is_still_scanned(sh, blobs):
    sh("printf 0 > a; chmod 200 a")  # a watch needs the right to read
    changes = sh("mkdir new; ln a new/b; printf 1 > new/b; rm -r new").changes
    assert blobs[changes["/work/a"].digest] == b"1"


def test_a_command_does_not_run_on_files_that_did_not_fit(box, sh, blobs):
    touch = Command(("touch", "/work/ran"), "/", 30, stdin=b"unread")
    with pytest.raises(LimitError, match="32 MiB"):
        box.run(touch, {"/work/a": file(blobs, bytes(33 << 20))})
    assert sh("ls").output == b""
