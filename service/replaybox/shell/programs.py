"""What well-known programs write. Only data: `footprint` applies it.

A key is a program and its leading operands, and the longest match wins. Lists are separated by
spaces, and paths are relative to the working directory.
"""

from typing import NamedTuple, TypeAlias, TypeVar

from replaybox.shell.words import names

T = TypeVar("T")


class Rewrites(NamedTuple):
    """Changes the files it is given, or else all of its languages under the working directory."""

    suffixes: str
    when: str = ""  # only with one of these options
    unless: str = ""  # besides DRY
    valued: str = ""  # besides VALUED
    follows: bool = False  # operands are packages or modules, not the files changed


class Writes(NamedTuple):
    """Changes fixed places, and whatever its output options name."""

    paths: str = ""
    suffixes: str = ""
    outputs: str = ""  # options whose value it writes
    repeatable: bool = False  # running it again is a safe way to get the files back


class Installs(NamedTuple):
    lock: str
    manifest: str = ""  # changed when packages are named
    folder: str = ""
    workspace: bool = False  # the lockfile may be in a folder further up
    locks: bool = True  # success leaves a lockfile
    always: bool = False  # the manifest may change though no package is named
    builds: str = ""  # set for a build, whose operands are no packages: what restores the lockfile


class Scaffolds(NamedTuple):
    """Makes the folder that an operand names, or else fills the working directory."""

    position: int = 0
    fills: str = "."


Rule: TypeAlias = Rewrites | Writes | Installs | Scaffolds


def _each(keys: str, value: T) -> dict[str, T]:
    return {" ".join(key.split()): value for key in keys.split(",")}


def _under(program: str, subcommands: str, rule: Rule) -> dict[str, Rule]:
    return {f"{program} {subcommand}": rule for subcommand in subcommands.split()}


JS = ".js .jsx .mjs .cjs .ts .tsx .mts .cts .vue .svelte .astro"
CSS = ".css .scss .sass .less"
WEB = f"{JS} {CSS} .json .jsonc .json5 .html .md .mdx .yaml .yml .graphql .gql"
PY = ".py .pyi .ipynb"
RUBY = ".rb .rake .gemspec .ru Gemfile Rakefile"
ELIXIR = ".ex .exs .heex"
JVM = ".java .kt .kts .scala .sbt .groovy .gradle"
C = ".c .h .cc .cpp .cxx .hh .hpp .m .mm .proto"
SOURCE = f"{WEB} {PY} {RUBY} {ELIXIR} {JVM} {C} .rs .go .php .cs .swift .dart .sh .toml .tf .lua"
# A scaffold brings code, settings and these few documents. It leaves the user's other prose alone.
SCAFFOLDED = SOURCE.replace(" .md ", " README.md AGENTS.md CLAUDE.md ") + " ignore .svg .ico .lock"

DRY = "--check --dry-run --dryrun --check-formatted --verify-no-changes --help"
VALUED = """
    --config --config-path --config-file --ignore-path --ignore-pattern --ignore --exclude --select
    --extend-select --extend-exclude --line-length --target-version --profile --parser --plugin
    --log-level --ext --rule --max-warnings --format --output-format --edition --tab-width
    --print-width --trailing-comma --cache-location --template --features --package --filter
    --workspace --prefix --cwd --dir --directory --project --manifest-path --group --extra --python
    --version --registry --index-url --name --import-alias --reporter --only --except
    --org --platforms
"""
MORE_VALUED = {"npm": " -w", "make": " -f", "mvn": " -f -pl", "just": " -f"}
DIRECTORY_OPTIONS = "--prefix --cwd --dir --directory --project"
NO_LOCK = "--no-package-lock --no-lockfile --frozen-lockfile --immutable --frozen --locked"
OUTPUTS = "-o --out --output --outfile --outFile --out-dir --outdir --outDir --output-file"

NOTHING = Writes()
ANYTHING = Writes(".")
GENERATES = Writes(".", repeatable=True)
BUILD_FOLDERS = "dist out target .next _build"
SNAPSHOTS = Writes("*/__snapshots__/* *.snap *-snapshots/* *.golden", repeatable=True)
INLINE_SNAPSHOTS = Writes(f"{SNAPSHOTS.paths} *.test.* *.spec.* */__tests__/*", repeatable=True)

_NPM = Installs("package-lock.json", "package.json", "node_modules", workspace=True)
_PNPM = _NPM._replace(lock="pnpm-lock.yaml")
_YARN = _NPM._replace(lock="yarn.lock")
_BUN = _NPM._replace(lock="bun.lock bun.lockb")
_UV = Installs("uv.lock", "pyproject.toml", ".venv", workspace=True)
_CARGO = Installs("Cargo.lock", "Cargo.toml", workspace=True)
_PUB = Installs("pubspec.lock", "pubspec.yaml", ".dart_tool")
_GO = Installs("go.sum", "go.mod", locks=False, always=True)
_JS_MANIFESTS = "package.json package-lock.json pnpm-lock.yaml yarn.lock bun.lock bun.lockb"
_JS_CHANGES = "install i add remove rm uninstall un dedupe prune link"
_JS_QUERIES = "ls list view info why outdated audit publish pack whoami config cache search bin pm"

PROGRAMS: dict[str, Rule] = {
    # Test runners, checkers and clients of other systems
    **_each(
        """pytest, py.test, unittest, tox, nox, coverage, mypy, pyright, pylint, flake8, bandit,
        py_compile, compileall, json.tool, http.server, uvicorn, gunicorn, pip, pip3, pipx, twine,
        jest, vitest, mocha, ava, playwright, cypress, vue-tsc, svelte-check, knip, rspec, brakeman,
        phpunit, pest, phpstan, psalm, shellcheck, hadolint, yamllint, actionlint, staticcheck,
        gh, glab, docker, docker-compose, podman, kubectl, helm, aws, gcloud, az, fly, flyctl,
        vercel, netlify, wrangler, heroku, ssh, ping, dig, nc, psql, mysql, redis-cli, mongosh,
        brew, apt, apt-get, dnf, yum, gem, rustup, nvm, pyenv, asdf, conda, systemctl, launchctl,
        open, xdg-open, code, pbcopy, pbpaste, osascript, tmux, kill, pkill, killall, top, watch,
        trap, rmdir, mktemp, hash, ulimit, umask, disown, clear, chown, xattr, terraform, tofu,
        go, cargo, uv, poetry, pdm, pipenv, bundle, composer, dotnet, swift, dart, flutter, deno,
        xcodebuild, xcrun, javac, ctest, ruff, biome, prisma, alembic, buf, pre-commit, mise,
        mix test, mix compile, mix credo, mix dialyzer, mix ecto, mix phx.server, mix phx.routes""",
        NOTHING,
    ),
    **_each("tsc, vite, next, nuxt, astro, webpack, rollup, tsup", Writes("dist", "", OUTPUTS)),
    **_each(
        "gcc, g++, cc, clang, clang++, rustc, swiftc, esbuild, tailwindcss, pandoc, go build, "
        "bun build, openapi-typescript, sort, base64, iconv, tree, dot, mmdc",
        Writes(outputs=OUTPUTS),
    ),
    **_each("bd, br", Writes(".beads")),
    "bd init": Writes(".beads .gitattributes AGENTS.md"),
    "jj": Writes(".jj"),
    **_under("jj", "edit restore abandon undo rebase next prev", ANYTHING),
    **_each("gh pr checkout, gh repo sync, gh run download, gh release download", ANYTHING),
    **_each("venv, virtualenv, uv venv", Scaffolds(fills=".venv")),
    **_each("terraform init, tofu init", Installs(".terraform.lock.hcl", folder=".terraform")),
    "mise use": Writes("mise.toml .mise.toml .tool-versions"),
    # Formatters and fixers
    "prettier": Rewrites(WEB, "--write -w"),
    **_each("eslint, oxlint, standard, xo, next lint", Rewrites(JS, "--fix", valued="-c -f")),
    "stylelint": Rewrites(f"{CSS} .vue", "--fix"),
    **_each("markdownlint, markdownlint-cli2", Rewrites(".md", "--fix -f", valued="-c")),
    **_under(
        "biome",
        "check format lint",
        Rewrites(f"{JS} .json .jsonc .css .graphql", "--write --fix --apply --apply-unsafe"),
    ),
    **_each("deno fmt, dprint fmt, oxfmt", Rewrites(WEB)),
    "deno lint": Rewrites(JS, "--fix"),
    **_each("black, isort, ruff format", Rewrites(PY, "", "--diff --check-only", "-l")),
    **_each("ruff, ruff check", Rewrites(PY, "--fix --fix-only --add-noqa", "--diff")),
    **_each("autopep8, yapf, autoflake, docformatter", Rewrites(PY, "-i --in-place")),
    "pyupgrade": Rewrites(PY),
    "rustfmt": Rewrites(".rs"),
    **_each("cargo fmt, cargo fix", Rewrites(".rs", valued="-p")),
    "cargo clippy": Rewrites(".rs", "--fix", follows=True),
    **_each("gofmt, goimports, gofumpt, golines", Rewrites(".go", "-w", valued="-local -r")),
    **_each("go fmt, go fix, golangci-lint fmt", Rewrites(".go")),
    **_each("golangci-lint, golangci-lint run", Rewrites(".go", "--fix", valued="-c --timeout")),
    **_each(
        "rubocop, standardrb",
        Rewrites(RUBY, "-a -A -x --fix --autocorrect --autocorrect-all --auto-correct", "", "-c"),
    ),
    "mix format": Rewrites(ELIXIR),
    "ktlint": Rewrites(".kt .kts", "-F --format"),
    **_each("ktfmt, scalafmt", Rewrites(JVM, unless="--test")),
    "google-java-format": Rewrites(".java", "-i -r --replace"),
    **_each("pint, phpcbf, php-cs-fixer fix, rector process", Rewrites(".php", unless="--test")),
    **_each("dotnet format, dotnet csharpier", Rewrites(".cs .vb", follows=True)),
    "swiftformat": Rewrites(".swift", unless="--lint"),
    **_each("swift format, swift-format", Rewrites(".swift", "-i --in-place", follows=True)),
    "swiftlint": Rewrites(".swift", "--fix --autocorrect"),
    **_each("dart format, flutter format", Rewrites(".dart", valued="-l")),
    "dart fix": Rewrites(".dart", "--apply"),
    "clang-format": Rewrites(C, "-i"),
    "shfmt": Rewrites(".sh .bash", "-w --write", valued="-i -ln"),
    "stylua": Rewrites(".lua"),
    **_each("terraform fmt, tofu fmt", Rewrites(".tf .tfvars", unless="-check")),
    **_each("taplo fmt, taplo format", Rewrites(".toml")),
    **_each("sqlfluff fix, sqlfluff format", Rewrites(".sql", valued="--dialect")),
    "buf format": Rewrites(".proto", "-w --write"),
    "zig fmt": Rewrites(".zig"),
    **_each("pre-commit run, lint-staged, treefmt", Rewrites("", follows=True)),
    "pre-commit autoupdate": Writes(".pre-commit-config.yaml"),
    # Package managers
    **_under("npm", _JS_CHANGES + " update up upgrade", _NPM),
    **_under("pnpm", _JS_CHANGES, _PNPM),
    **_under("yarn", _JS_CHANGES, _YARN),
    **_under("bun", _JS_CHANGES, _BUN),
    **_under("pnpm", "update up upgrade", _PNPM._replace(always=True)),
    **_under("yarn", "up upgrade", _YARN._replace(always=True)),
    **_under("bun", "update", _BUN._replace(always=True)),
    **{f"{p} {q}": NOTHING for p in ("npm", "pnpm", "yarn", "bun") for q in _JS_QUERIES.split()},
    "npm ci": Installs("", folder="node_modules"),
    "npm audit fix": _NPM._replace(always=True),
    **_each("npm version, npm pkg set, npm pkg delete", Writes("package.json package-lock.json")),
    **_under("deno", "add remove install", Installs("deno.lock", "deno.json", locks=False)),
    **_under("uv", "add remove sync lock", _UV),
    "uv version": Writes("pyproject.toml uv.lock"),
    **_each("uv pip compile, uv export, pip-compile", Writes("requirements*.txt", "", OUTPUTS)),
    **_under("poetry", "add remove install lock update", Installs("poetry.lock", "pyproject.toml")),
    **_under("pdm", "add remove install lock update", Installs("pdm.lock", "pyproject.toml")),
    **_under("pipenv", "install uninstall lock update", Installs("Pipfile.lock", "Pipfile")),
    **_under("cargo", "add remove rm", _CARGO),
    **_under("cargo", "update generate-lockfile", _CARGO._replace(manifest="")),
    **_under(
        "cargo",
        "build b check c test t run r bench doc nextest fetch",
        _CARGO._replace(builds="cargo fetch"),
    ),
    **_each("go get, go mod tidy, go mod edit, go mod download", _GO),
    "go mod init": Installs("go.mod"),
    "go mod vendor": Writes("vendor", repeatable=True),
    "go work": Writes("go.work go.work.sum"),
    **_under("bundle", "add remove", Installs("Gemfile.lock", "Gemfile")),
    **_under("bundle", "install update lock", Installs("Gemfile.lock")),
    **_under("mix", "deps.get deps.update deps.unlock", Installs("mix.lock", folder="deps")),
    **_under("composer", "require remove", Installs("composer.lock", "composer.json", "vendor")),
    **_under("composer", "install update", Installs("composer.lock", folder="vendor")),
    **_under("dotnet", "add remove sln package", Writes(".", ".csproj .fsproj .sln .slnx .props")),
    **_each("swift package resolve, swift package update", Installs("Package.resolved")),
    **_under("pod", "install update", Installs("Podfile.lock", folder="Pods")),
    **_under("dart pub", "get add remove upgrade", _PUB),
    **_under("flutter pub", "get add remove upgrade", _PUB),
    # Generators and migrations
    **_each("go generate, buf generate, protoc, graphql-codegen, orval", GENERATES),
    **_each("sqlc generate, mockgen, mockery, wire, swag init", Writes(".", ".go", "", True)),
    "templ generate": Writes(".", "_templ.go", repeatable=True),
    "build_runner": Writes(".", ".g.dart .freezed.dart .mocks.dart .gr.dart", repeatable=True),
    "prisma generate": Writes("*/generated/*", repeatable=True),
    **_each("prisma format, prisma db pull", Writes(".", ".prisma")),
    "prisma migrate dev": Writes("prisma/migrations/migration_lock.toml */generated/*"),
    "drizzle-kit generate": Writes("*/meta/_journal.json"),
    **_each("alembic revision, manage.py makemigrations, mix ecto.gen.migration", NOTHING),
    **_each("mix ash.codegen, mix ash_postgres", Writes("priv/resource_snapshots")),
    **_each("mix phx.gen, mix igniter", Writes("lib test config priv mix.exs mix.lock")),
    "mix gettext": Writes(".", ".po .pot"),
    **_each("rails db, rake db", Writes("db/schema.rb db/structure.sql")),
    **_under("rails", "generate g destroy", Writes("config/routes.rb Gemfile")),
    "dotnet ef migrations": Writes(".", "ModelSnapshot.cs"),
    **_each("cargo insta accept, cargo insta review, cargo insta test", SNAPSHOTS),
    **_each("changeset version", Writes(".", "package.json CHANGELOG.md")),
    **_each("husky, husky init", Writes(".husky package.json")),
    "shadcn add": Writes(f"{_JS_MANIFESTS} */components/ui/*"),
    "shadcn init": Writes(
        f"{_JS_MANIFESTS} components.json tailwind.config.* *.css */lib/utils.* */app/layout.* "
        "*/components/ui/*"
    ),
    **_each(
        "ng add, ng update, astro add, storybook init, sv add",
        Writes(".", f"{JS} {CSS} .json .html .yaml .lock .lockb ignore rc"),
    ),
    # Scaffolds
    **_each(
        """cargo new, rails new, mix new, mix phx.new, flutter create, dart create, ng new,
        nest new, poetry new, laravel new, hugo new site, nuxi init, sv create, alembic init,
        django-admin startproject, django-admin startapp, manage.py startapp, bundle gem""",
        Scaffolds(),
    ),
    **_each(
        "npm create, npm init, pnpm create, yarn create, bun create, composer create-project, "
        "degit",
        Scaffolds(1),
    ),
    "cargo init": Scaffolds(fills="Cargo.toml .gitignore"),
    "uv init": Scaffolds(fills="pyproject.toml .python-version"),
    **_each("pnpm init, yarn init, bun init", Scaffolds(fills="package.json")),
    "poetry init": Scaffolds(fills="pyproject.toml"),
    "swift package init": Scaffolds(fills="Package.swift"),
    "dotnet new": Writes(outputs="-o --output -n --name"),
}

# The options with which a test runner rewrites what it expects.
UPDATERS = {
    **_each("jest, vitest", ("-u --update --updateSnapshot --update-snapshot", INLINE_SNAPSHOTS)),
    "playwright": ("-u --update-snapshots", SNAPSHOTS),
    "pytest": ("--snapshot-update --force-regen", SNAPSHOTS),
    "go": ("-update --update", Writes("*/testdata/* *.golden", repeatable=True)),
    "flutter": ("--update-goldens", Writes("*/goldens/*", repeatable=True)),
}

# These run the program named next.
RUNNERS = frozenset(
    _each(
        """npx, bunx, pnpx, uvx, npm exec, npm x, pnpm exec, pnpm dlx, yarn exec, yarn dlx, bun x,
        uv run, uv tool run, pipx run, poetry run, pdm run, pipenv run, hatch run, conda run,
        bundle exec, composer exec, mise exec, mise x, dotenv, cross-env, go tool, dart run,
        flutter pub run, dart pub run, coverage run""",
        None,
    )
)
# As an unknown program's first word, these say what it does: it passes them on, or mimics them.
PASSED_ON = names("""
    cat diff find grep head ls read rg tail tree wc curl gh npm npx pnpm yarn cargo pytest tsc
    vitest
""") | {key for key, rule in PROGRAMS.items() if isinstance(rule, Rewrites) and " " not in key}
RUNNER_VALUED = """
    -p --package --with --from --python --project --directory --group --extra --env-file -e -n
    --filter -F -C --dir --cwd --prefix --workspace
"""
# These run tasks that the project defines, of which only the names are known.
TASK_RUNNERS = names("""
    npm pnpm yarn bun make gmake just task rake rails mix gradle gradlew mvn mvnw sbt turbo nx
    lerna invoke poe artisan manage.py
""") | {"mise run", "deno task", "composer run", "composer run-script"}
CHECK_WORDS = names("check verify validate ci dry")
FORMAT_WORDS = names("format fmt fix prettier spotless beautify autofix precommit")
WRITE_WORDS = names("""
    generate gen codegen write update upgrade regen regenerate bump scaffold tidy codemod
""")
TASK_WRITE_WORDS = WRITE_WORDS | names("version release sync extract init setup proto")
QUIET_WORDS = names("""
    test tests t spec e2e lint typecheck type types tsc dev start serve server watch preview bench
    coverage vet help migrate seed deploy clean routes runserver shell
""")
BUILD_WORDS = names("build compile bundle package assemble all install")

INTERPRETERS = names("""
    python pypy node nodejs tsx ts-node ruby perl php lua bash sh zsh dash source . eval elixir
    java awk gawk Rscript pwsh powershell ed ex vim
""") | {"deno run", "deno eval", "go run"}
SCRIPT_SUFFIXES = (".sh", ".bash", ".zsh", ".py", ".js", ".mjs", ".cjs", ".ts", ".rb", ".pl")

GIT_KEEPS_FILES = names("""
    add commit push fetch tag branch remote config init gc prune repack reflog notes update-ref
    update-index symbolic-ref commit-tree write-tree hash-object pack-refs fsck maintenance
""")
