import shlex
from posixpath import normpath

import pytest

from replaybox.shell.footprint import footprint, script_footprints


def touches(command, name):
    path = normpath(f"/p/{name}")
    return any(found.covers(path) for found in script_footprints(command, "/p", root="/p"))


@pytest.mark.parametrize(
    ("command", "changed", "spared"),
    [
        ("npx -y prettier@3 --write src/a.ts", "src/a.ts", "src/b.ts"),
        ("prettier --write 'src/**/*.{ts,tsx}'", "src/a.ts", "lib/a.ts"),
        ("pnpm eslint --fix -c x.js .", "src/a.ts", "README.md"),
        ("uv run ruff check --fix --select I", "a/b.py", "a/b.js"),
        ("uv run pytest", "uv.lock", "a.py"),
        ("python3 -m black -l 100 src", "src/a.py", "tests/a.py"),
        ("cargo +nightly fmt --all", "src/a.rs", "Cargo.toml"),
        ("go fmt ./...", "a/b.go", "go.mod"),
        ("bundle exec rubocop -A", "Gemfile", "a.js"),
        ("./gradlew spotlessApply", "A.java", "a.md"),
        ("npm run lint -- --fix", "a.ts", "a.png"),
        ("yarn prettier", "a.ts", "a.png"),
        ("mise run fmt", "a.go", "a.png"),
        ("make -C api generate", "api/a.go", "web/a.go"),
        ("npm test -- -u", "__snapshots__/a.snap", "src/a.ts"),
        ("npm install", "package-lock.json", "package.json"),
        ("npm i -f left-pad", "package.json", "a.js"),
        ("cd web && pnpm add -D x", "pnpm-lock.yaml", "package.json"),
        ("dotnet add package X --version 1.0", "a/a.csproj", "a/a.cs"),
        ("bin/rails db:migrate", "db/schema.rb", "db/seeds.rb"),
        ("bd close 1 --reason 'fix the format'", ".beads/issues.jsonl", "a.py"),
        ("sed -i '' -e s/a/b/ a.txt", "a.txt", "s/a/b"),
        ("cp a.txt docs/", "docs/a.txt", "docs/b.txt"),
        ("mv a b", "a/x", "c"),
        ("find src -name '*.pyc' -delete", "src/a/b.pyc", "src/a/b.py"),
        ('for f in a b; do echo > "out/$f.txt"; done', "out/a.txt", "out/a.py"),
        ("cd src && ls | xargs rm", "src/a", "b"),
        ("git checkout -- a", "a", "b"),
        ("cd src && git reset --hard", "b", "../q/b"),
        ("cd $X && rm -r ../a", "b/a/c", "b/c"),
        ("cd ~/p && cargo fmt", "a.rs", "../q/a.rs"),
        ("rm 'app/[id].tsx'", "app/[id].tsx", "app/page.tsx"),
        ("cd src && python3 -c 'x'", "src/a", "b"),
        ("mystery --format json data/a.csv", "data/a.csv", "b"),
        ("mystery generate", "b", "../q/b"),
        ("echo 'unclosed", "b", "../q/b"),
    ],
)
def test_what_a_command_may_have_changed(command, changed, spared):
    assert touches(command, changed)
    assert not touches(command, spared)


@pytest.mark.parametrize(
    "command",
    [
        "prettier --check .", "cargo fmt -- --check", "ruff check .", "npm run format:check",
        "npm test src/a.test.ts", "python -m pytest tests/a.py", "mix credo lib/a.ex",
        "npx tsc --noEmit", "npm i -g x", "gh pr create --title fix", "git add .", "git push",
        "git checkout -b x", "git reset HEAD a", "curl -s https://example.test/a.js",
        "source .venv/bin/activate", "docker compose up", "./node_modules/.bin/jest a.js",
    ],
)  # fmt: skip
def test_commands_that_write_nothing(command):
    found = footprint(shlex.split(command), "/p")
    assert (found.paths, found.creates, found.known) == ((), (), True)


@pytest.mark.parametrize(
    ("command", "creates", "restores"),
    [
        ("npm install", "package-lock.json", "npm install"),
        ("yarn", "yarn.lock", "yarn"),
        ("curl -sSLo 'a b' https://x.test/a", "a b", "curl -fL -o 'a b' https://x.test/a"),
        ("curl -O https://x.test/a.js?key=1", "a.js", ""),
        ("curl -X POST -o a https://x.test/a", "a", ""),
        ("git clone --depth 1 https://x.test/a.git", "a", "git clone https://x.test/a.git"),
        ("npm create vite@latest web -- --template react", "web", ""),
        ("npx create-next-app@latest web --ts", "web", ""),
    ],
)
def test_what_is_created_and_how_to_get_it_back(command, creates, restores):
    found = footprint(shlex.split(command), "/p")
    assert (found.creates, found.restores) == ((f"/p/{creates}",), restores)


def test_a_guess_says_so():
    assert not footprint(["mystery", "0.5"], "/p").known
