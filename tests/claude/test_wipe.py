"""With only the plugin, the real client works, is stopped at a rewrite, and wipes the project."""

import os
import random
import shutil

from tests.claude.harness import PLUGIN
from tests.claude.mock import bash, call

REWRITE = "cd . && sh -c 'git filter-branch -f --index-filter \"git rm --cached -q logo.png\" HEAD'"
# No replay could make this commit again: no log shows it, or its signature.
SIGN_BY_HAND = r"""
git commit -q --allow-empty -m 'Signed by hand'
header='gpgsig -----BEGIN PGP SIGNATURE-----\n \n c2lnbmVk\n -----END PGP SIGNATURE-----'
signed=$(git cat-file commit HEAD | awk -v header="$header" '1; /^committer / { print header }' |
    git hash-object -t commit -w --stdin)
git update-ref HEAD "$signed"
"""


def describe(claude, folder):
    files = {
        str(path.relative_to(folder)): (
            os.readlink(path) if path.is_symlink() else (path.stat().st_mode, path.read_bytes())
        )
        for path in folder.rglob("*")
        if ".git" not in path.relative_to(folder).parts and not path.is_dir()
    }
    questions = ("fsck --no-dangling", "for-each-ref", "symbolic-ref HEAD", "stash list")
    questions += ("log --all --format=raw", "--no-optional-locks status --porcelain")
    return files, {words: claude.sh(f"git {words}", cwd=folder) for words in questions}


def test_everything_comes_back_with_the_logs_deleted(claude):
    project, chance, truth = claude.project, random.Random(1), {}
    wipe = f"rm -rf {project}"
    (project / "logo.png").write_bytes(b"\x89PNG\0" + chance.randbytes(40_000))
    claude.sh("echo .env > .gitignore; git init -q; git add -A; git commit -qm 'Before the logs'")

    def sign_then_rewrite(_):
        claude.sh(SIGN_BY_HAND)
        truth["head"] = claude.sh("git rev-parse HEAD")
        return bash(REWRITE)

    def edit_then_wipe(_):
        assert claude.sh("git rev-parse HEAD") == truth["head"]
        (project / "app.py").write_text("print('hello, by hand')\n")
        (project / "photo.jpg").write_bytes(b"\xff\xd8\0" + chance.randbytes(90_000))
        (project / ".env").write_text("COLOUR=blue\n")
        truth["project"] = describe(claude, project)
        return bash(wipe)

    session = claude.run(
        "Build the app",
        call("Write", file_path=str(project / "app.py"), content="print('hello')\n"),
        bash("head -c 3000 /dev/urandom > seed.bin; ln -s app.py main.py; chmod +x app.py"),
        bash("git add -A && git commit -qm 'Add the app' && git tag -a v1 -m One"),
        bash("git checkout -qb side && echo side > side.txt && git add -A && git commit -qm Side"),
        bash("git checkout -q main && echo later >> app.py && git stash -q"),
        sign_then_rewrite,
        edit_then_wipe,
        plugin=PLUGIN,
        flags=["--strict-mcp-config"],
        # The client itself asks before its own folder goes, and this user says yes too quickly.
        answer=lambda given: given["command"] == wipe,
    )

    # Bash is allowed, so only the guard can have stopped it.
    assert session.denied == [{"command": REWRITE}]
    assert "replaybox" in session.questions[0]["decision_reason"]
    assert [result.failed for result in session.results[:5]] == [False] * 5
    assert not project.exists()
    files, git = truth["project"]
    assert len(files) == 7
    assert "gpgsig" in git["log --all --format=raw"]

    def recovered(name, *flags):
        target = claude.root / name
        claude.replaybox("recover", "--source-root", project, "--target", target, *flags)
        return describe(claude, target)

    assert recovered("with-logs") == truth["project"]
    shutil.rmtree(claude.logs)
    assert recovered("with-no-logs", "--no-archive") == truth["project"]
    assert recovered("with-no-flag") == truth["project"]
    assert not project.exists()
    claude.replaybox("store", "check")
