import shlex
from posixpath import normpath

import pytest

from replaybox.shell.footprint import footprint, script_footprints
from replaybox.shell.places import merge


def touches(command, name):
    path = normpath(f"/p/{name}")
    return any(found.select([path]) for found in script_footprints(command, "/p", root="/p"))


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
        ("docker compose run web black .", "app/a.py", "a.js"),
        ("docker-compose -f ci.yml exec -T web npx prettier --write src", "web/src/a.ts", "b.ts"),
        ("docker exec -it -w /app api sh -c 'cd x && gofmt -w .'", "x/a.go", "a.py"),
        ("docker run --rm -v /p/api:/src -w /src python:3 black lib", "api/lib/a.py", "api/b.py"),
        ('podman run -v "$PWD":/w -w /w img sed -i s/a/b/ a.txt', "a.txt", "b.txt"),
        ("docker run -v $(pwd):/w img black /w", "a.py", "a.js"),
        ("docker run --mount type=bind,src=.,dst=/w hashicorp/terraform fmt", "a.tf", "a.py"),
        ("docker compose run --entrypoint 'ruff format' web", "a.py", "a.js"),
        ("docker compose run web tool --in-place", "a.c", "../q/b"),
        ("mystery --in-place", "a.c", "../q/b"),
        ("mystery --overwrite src", "src/a", "../q/b"),
        ("mystery -o result", "result", "b"),
        ("mystery --output=site", "site/a", "b"),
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


@pytest.mark.parametrize(
    "command",
    [
        "docker run --rm python:3 black .", "docker run -v .:/w:ro -w /w img black .",
        "docker run -v data:/w img rm -r /w", "docker compose run web black --check .",
        "docker compose exec web pytest", "docker exec db psql -c 'update a set b = 1'",
        "docker exec web rm /tmp/a.pid", "docker logs run", "mystery -o json",
        "mystery --no-overwrite", "mystery --fix=false", "mystery --in-place --dry-run",
    ],
)  # fmt: skip
def test_look_alikes_change_nothing(command):
    assert footprint(shlex.split(command), "/p").paths == ()


@pytest.mark.parametrize(
    ("command", "program"),
    [
        ("mystery 0.5", "mystery"),
        ("npx mystery", "mystery"),
        ("make frob", "make frob"),
        ("python3 tools/check.py", "check.py"),
        ("./run.sh", "run.sh"),
        ("docker compose exec web mystery", "mystery"),
        ("docker run -v .:/w example/frob:1", "frob"),
    ],
)
def test_a_guess_names_its_program(command, program):
    found = footprint(shlex.split(command), "/p")
    assert (found.known, found.program) == (False, program)


@pytest.mark.parametrize(
    ("command", "about"),
    [
        ("black a.py", "text"),
        ("chmod +x a", "mode"),
        ("cd $X && find . -exec chmod +x {} +", "mode"),
        ("dos2unix a", "encoding"),
        ("dos2unix -n a b", "text"),
        ("dos2unix a; black a", "text"),
        ("chmod +x a; black a", "all"),
        ("ln -s a b", "all"),
        ("git checkout -- a", "text"),
    ],
)
def test_what_of_a_file_may_have_changed(command, about):
    assert merge(script_footprints(command, "/p")).about == about
