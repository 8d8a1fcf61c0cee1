"""Steps saved under a project's `evals` folder. A case needs no logs, store or sandbox."""

import re
from pathlib import Path

from replaybox.core.errors import BadInputError
from replaybox.fork.documents import checked_name, encoded, read_document
from replaybox.fork.masking import masked
from replaybox.fork.values import Fork
from replaybox.local.errors import reading, writing
from replaybox.local.files import create_unique, replacing
from replaybox.local.paths import local_path, unquoted

FOLDER, SUFFIX = "evals", ".case.json"
_HOW = "Save one with `replaybox replay SESSION --step N --save-case SUITE`."


def project_around(folder: Path) -> Path:
    """The nearest folder with cases or a repository, or else `folder` itself."""
    for each in (folder, *folder.parents):
        if (each / ".git").exists() or any((each / FOLDER).glob(f"*/*{SUFFIX}")):
            return each
    return folder


def suite_name(typed: str) -> str:
    return checked_name(unquoted(typed).removeprefix(f"{FOLDER}/").rstrip("/"), "suite")


def save_case(fork: Fork, project: Path, suite: str) -> tuple[Path, int]:
    """Returns the file, and how many secrets were masked. A file that differs is never replaced."""
    case, secrets = masked(fork)
    data = encoded(case)
    session = re.sub(r"[^\w-]", "_", fork.session[:8])
    stem = project / FOLDER / suite_name(suite) / f"{session}-{fork.step}"

    def create(candidate: Path) -> None:
        path = Path(f"{candidate}{SUFFIX}")
        if path.exists() and path.read_bytes() != data:
            raise FileExistsError
        with replacing(path) as partial:
            partial.write_bytes(data)
            partial.chmod(path.parent.stat().st_mode & 0o666)

    with writing(stem.parent):
        return Path(f"{create_unique(stem, '-', create)}{SUFFIX}"), secrets


def find_cases(here: Path, suite: str | None) -> tuple[Path, list[Path]]:
    """The project and its cases. `suite` is a name, or the path of a suite or of one case."""
    project = project_around(here)
    chosen = project / FOLDER
    if suite is not None:
        if not (suite := unquoted(suite)):
            raise BadInputError("SUITE is empty. Name one, or leave it out to run them all.")
        if "/" in suite.rstrip("/") and (path := local_path(suite)).exists():
            chosen = path
            project = next((p.parent for p in (path, *path.parents) if p.name == FOLDER), project)
        else:
            chosen /= suite_name(suite)
    with reading(chosen):
        found = _cases_in(chosen) if chosen.exists() else []
    if not found:
        suites = sorted({p.parent.name for p in (project / FOLDER).glob(f"*/*{SUFFIX}")})
        advice = f"The suites are: {', '.join(suites)}." if suites else _HOW
        raise BadInputError(f"There is no case in {chosen}. {advice}", reason="NO_CASES")
    return project, found


def read_case(path: Path) -> Fork:
    case = read_document(path, Fork, "saved case")
    whole = all(
        message.get("role") in ("user", "assistant")
        and isinstance(message.get("content"), list)
        and all(isinstance(block, dict) and "type" in block for block in message["content"])
        for message in case.history
    )
    if not (whole and case.history and case.history[-1]["role"] == "user"):
        raise BadInputError(
            f"The history in {path} is not a list of messages that ends with the user's turn. "
            "Mend it, or save it again."
        )
    return case


def _cases_in(path: Path) -> list[Path]:
    """Unlike a glob, it does not pass over a folder that cannot be read."""
    if path.is_dir():
        return [case for child in sorted(path.iterdir()) for case in _cases_in(child)]
    return [path] if path.name.endswith(SUFFIX) and not path.name.startswith(".") else []
