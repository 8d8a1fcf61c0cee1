"""Logs and trailers from Entire's checkpoint branch."""

import json
import subprocess

import pytest

from replaybox.client._inputs import gather
from tests.logbuilder import Log

ROOT = "/home/dev/app"
BRANCH = "entire/checkpoints/v1"
SECRET = "sk-4f9a8b7c6d5e"
# As Entire's hooks do: a random trailer, and a commit of that name on a branch of its own.
HOOKS = rf"""
cat > .git/hooks/prepare-commit-msg <<'END'
#!/bin/sh
printf '\nEntire-Checkpoint: %s\n' $(od -An -N6 -tx1 /dev/urandom | tr -d ' ') >> $1
END
cat > .git/hooks/post-commit <<'END'
#!/bin/sh
id=$(git log -1 --format=%B | sed -n 's/^Entire-Checkpoint: //p')
old=$(git rev-parse -q --verify {BRANCH})
new=$(git commit-tree ${{old:+-p $old}} -m "Checkpoint: $id" $(git mktree </dev/null))
git update-ref refs/heads/{BRANCH} $new
END
chmod +x .git/hooks/*
"""


def git(folder, *words):
    who = ["-c", "user.name=A", "-c", "user.email=a@example.com"]
    done = subprocess.run(["git", "-C", folder, *who, *words], check=True, capture_output=True)
    return done.stdout.decode().strip()


def text_of(log):
    return "".join(json.dumps(record) + "\n" for record in log.records).replace(SECRET, "REDACTED")


def publish(repo, files):
    """Commit the files to the checkpoint branch."""
    if not repo.exists():
        repo.mkdir()
        git(repo, "init", "-b", "main")
        git(repo, "commit", "--allow-empty", "-m", "First")
    git(repo, "switch", *([] if git(repo, "branch", "--list", BRANCH) else ["--orphan"]), BRANCH)
    for name, text in files.items():
        (path := repo / "ab/0123456789" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    git(repo, "add", ".")
    git(repo, "commit", "-m", "Finalize transcript")
    git(repo, "switch", "main")
    return repo


def sent(inputs):
    return {name: entry.source.open("rb").read().decode() for name, entry in inputs.logs.items()}


@pytest.mark.parametrize("form", ["repository", "clone", "bare", "worktree", "shared", "bundle"])
def test_the_longest_copy_is_found_in_every_form_of_baseline(tmp_path, form):
    log = Log(ROOT).write("a", "1\n")
    early = text_of(log)
    whole = text_of(log.write("b", "2\n"))
    first, _, rest = whole.partition("\n")
    agent = text_of(Log(ROOT, session=log.session).write("c", "3\n"))
    files = {"0/full.jsonl": early, "1/full.jsonl": first, "1/full.jsonl.001": rest}
    repo = publish(tmp_path / "repo", files | {"tasks/t/agent-1.jsonl": agent})
    baseline = repo if form == "repository" else tmp_path / "other"
    if form == "bundle":
        git(repo, "bundle", "create", baseline, "--all")
    elif form == "worktree":
        git(repo, "worktree", "add", baseline)
    elif form != "repository":
        git(repo, "clone", "--no-local" if form == "clone" else f"--{form}", ".", baseline)
    inputs = gather([], None, [], baseline)
    assert inputs.roots == [ROOT]
    assert sorted(sent(inputs).values()) == sorted([whole, agent])


def test_what_cannot_be_read_is_named(tmp_path):
    good, gone = (text_of(Log(ROOT).write(name, "1\n")) for name in "ab")
    files = {"0/full.jsonl": good, "1/full.jsonl": gone, "2/full.jsonl": '{"messages": []}'}
    repo = publish(tmp_path / "repo", files)
    blob = git(repo, "rev-parse", f"{BRANCH}:ab/0123456789/1/full.jsonl")
    (repo / ".git/objects" / blob[:2] / blob[2:]).unlink()
    inputs = gather([ROOT], None, [], repo)
    assert list(sent(inputs).values()) == [good]
    assert "lacks objects" in inputs.gaps[0]
    assert "not Claude Code's" in inputs.gaps[1]


def test_an_unredacted_log_is_preferred_as_far_as_it_goes(tmp_path, recover):
    log = Log(ROOT).write("key", f"{SECRET}\n")
    cut = len(log.records)
    repo = publish(tmp_path / "repo", {"0/full.jsonl": text_of(log.write("later", "x\n"))})
    log.save(tmp_path / "claude")
    assert "REDACTED" not in str(sent(gather([ROOT], tmp_path / "claude", [], repo)))
    del log.records[cut:]
    result = recover(log, "--baseline", repo)
    assert result.files == {"key": (f"{SECRET}\n".encode(), False), "later": (b"x\n", False)}
    assert not result.flagged


def test_a_clone_alone_gives_commits_and_no_redacted_text_is_trusted(original, recover, tmp_path):
    project = original
    project.hand(f"git init -q; echo {SECRET} > old; echo 'is REDACTED' > doc; seq 3 >> doc")
    project.hand(f"git add .; git commit -m Old; git branch pushed; {HOOKS}")
    project.write("a.py", "a = 1\n").commit("feat: a")
    project.write("b.py", "b = 1\n").bash("git add -A && git commit -qm Quiet")
    project.edit("doc", "2", "two").commit("Third")
    head = project.hand("git rev-parse HEAD").strip()
    project.write("twice", f"{SECRET}\n").write("twice", f"{SECRET}\nmore\n").read("twice")
    project.write("tag", f"<k>{SECRET}</k>\n").bash(f"echo {SECRET} | base64 > coded")
    project.bash(f"sed -i s/{SECRET}/x/ old")
    project.hand(f"echo {SECRET} > seen")
    project.read("seen").write("mended", f"{SECRET}\n").write("mended", "clean\n")
    project.commit("Secrets")
    trailer = project.hand("git log -1 --format=%B").split()[-1]
    truth = project.truth()
    project.hand("git reset -q --hard pushed; git branch -qD pushed; rm .git/hooks/*")
    repo = publish(project.export(tmp_path / "repo"), {"0/full.jsonl": text_of(project.log)})
    git(repo, "clone", "--no-local", ".", tmp_path / "clone")

    result = recover(Log("/elsewhere"), "--source-root", ROOT, "--baseline", tmp_path / "clone")
    assert result.flagged == {"twice", "tag", "coded", "old", "seen"}
    assert result.is_honest_about(truth)
    assert [row["verdict"] for row in result.report["commits"]] == [*["proven"] * 3, "rebuilt"]
    assert result.git("rev-parse", "HEAD~").strip() == head
    assert result.git("log", "-1", "--format=%B").split()[-1] == trailer
    assert BRANCH in result.stdout
