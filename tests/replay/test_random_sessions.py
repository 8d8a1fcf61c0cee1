"""Seeded random sessions, played for real: the recovery must equal what was on disk."""

import random

import pytest

NAMES = ["a.txt", "b.py", "src/c.py", "src/d e.md", "lib/é.js"]
COMMANDS = [
    "git add -A && git commit -m 'Step {n}'",
    "git add -A && git commit -qm 'Quiet {n}'",
    "git commit -am 'Tracked {n}'",
    "git add '{name}' && git commit -m 'One {n}' && git tag t{n}",
    "git commit -a --amend -m 'Amended {n}'",
    "git checkout -b b{n}",
    "git checkout main",
    "git checkout -",
    "git merge --no-ff -m 'Merge {n}' @{{-1}} || git merge --abort",
    "git rebase main || git rebase --abort",
    "git cherry-pick @{{-1}} || git cherry-pick --abort",
    "git revert --no-edit HEAD || git revert --abort",
    "git stash && git stash pop",
    "git reset --soft HEAD~1",
    "git checkout -- '{name}'",
    "git status --short",
    "git status",
    "git diff",
    "git show",
    "git diff --cached",
    "ls -la",
    "ls src",
    "cat '{name}'",
    "head -3 '{name}'",
    "echo 'line {n}' >> '{name}'",
    "sed -i 's/line/row {n}/' '{name}'",
    "mv '{name}' moved{n}",
    "cp '{name}' copy{n} && chmod +x copy{n}",
    "ln -s '{name}' link{n}",
    "rm '{name}'",
]


OFFLINE = [
    "prettier --write lib",
    "black .",
    "npm install",
    "black . && git commit -am 'Format {n}'",
]


def play(original, seed, steps, commands=COMMANDS):
    chance = random.Random(seed)
    original.bash("git init -q").write("README", "start\n").commit("Start")
    for n in range(steps):
        name, roll = chance.choice(NAMES), chance.random()
        text = original.text(name)
        if roll < 0.6:
            original.bash(chance.choice(commands).format(n=n, name=name))
        elif roll < 0.7:
            original.read(name)
        elif roll < 0.85 and text:
            original.edit(name, text, f"{text}edit {n}\n", keep_original=chance.random() < 0.5)
        else:
            original.write(name, "".join(f"line {n} {k}\n" for k in range(chance.randint(1, 9))))
    original.bash("git log --oneline --all --reflog")


@pytest.mark.parametrize("seed", range(2))
def test_a_random_session_comes_back_exactly(original, recover, seed):
    play(original, seed, steps=120)
    result = recover(original, "--cutoff", "none")
    assert result.report["halts"] == []
    assert result.is_exactly(original.truth())


@pytest.mark.parametrize("seed", range(2))
def test_a_random_session_with_missing_programs_is_never_silently_wrong(original, recover, seed):
    original.tool("prettier", "sed -i 's/^line/Line/' lib/*.js")
    original.tool("black", "find . -name '*.py' -type f | xargs -r sed -i '1i # black'")
    original.tool("npm", "echo $RANDOM > package-lock.json")
    play(original, seed, steps=100, commands=COMMANDS + OFFLINE)
    assert recover(original, "--cutoff", "none").is_honest_about(original.truth())
