"""Requests, checked and turned into the values that jobs use."""

import io
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import UTC
from typing import Literal, TypeVar

from google.protobuf.message import DecodeError
from google.protobuf.proto import parse_length_prefixed
from google.protobuf.timestamp_pb2 import Timestamp
from msgspec import UNSET
from msgspec.structs import replace

from replaybox.api.limits import LIMITS, or_raise, within
from replaybox.core.errors import BadInputError
from replaybox.core.patterns import regex
from replaybox.jobs.inputs import InputReader, require
from replaybox.jobs.model import (
    Amendment,
    BaselineInput,
    Chunks,
    Classifier,
    InputFile,
    Inputs,
    Override,
    SightingInput,
    Spec,
    TreeInput,
)
from replaybox.logs.limits import LogLimits
from replaybox.replay.state.options import Options
from replaybox.settings import Settings
from replaybox.store.uploads import Uploads
from replaybox.v1 import blobs_pb2, recovery_pb2

_Item = TypeVar("_Item", blobs_pb2.ManifestEntry, recovery_pb2.Sighting)
_HASH = regex(r"[0-9a-f]{64}")
_ENTRY_TAG = b"\n"  # what precedes each entry of a serialized Manifest
_KINDS: dict[int, tuple[Literal["file", "dir", "link"], int]] = {
    blobs_pb2.ENTRY_KIND_UNSPECIFIED: ("file", 0o644),
    blobs_pb2.ENTRY_KIND_FILE: ("file", 0o644),
    blobs_pb2.ENTRY_KIND_DIRECTORY: ("dir", 0o755),
    blobs_pb2.ENTRY_KIND_SYMLINK: ("link", 0o777),
}


def digest(given: blobs_pb2.Digest) -> tuple[str, int]:
    if not _HASH.fullmatch(given.hash) or given.size_bytes < 0:
        raise BadInputError(
            f"{given.hash[:80]!r} of size {given.size_bytes} is not a digest. "
            "Give a SHA-256 as 64 lower-case hex digits, and the blob's length.",
            reason="BAD_DIGEST",
        )
    return given.hash, given.size_bytes


def request_id(given: str) -> str:
    if not re.fullmatch(r"[ -~]{0,128}", given):
        raise BadInputError("A request id is up to 128 printable ASCII characters. Use a UUID.")
    return given


def page_size(given: int) -> int:
    if given < 0:
        raise BadInputError("The page size is negative. Use 0 for the default.", reason="BAD_PAGE")
    return min(given or 100, 1000)


def roots(given: Sequence[str]) -> list[str]:
    if any(not root or "\0" in root or len(root) > 4096 for root in given):
        raise BadInputError("A source root is not a path. Give it as the logs spell it.")
    return list(given)


def spec(given: recovery_pb2.RecoverySpec) -> Spec:
    options = given.options
    if options.from_index < 0:
        raise BadInputError("The first event to apply cannot have a negative number.")
    if (lowest := min([options.cutoff_event, *options.undo, *options.keep])) < 0:
        raise BadInputError(f"There is no event {lowest}. Take its number from the report.")
    if both := set(options.undo) & set(options.keep):
        raise BadInputError(f"Event {min(both)} is given to both --undo and --keep. Drop one.")
    if options.from_checkout and not given.baseline.HasField("tree"):
        raise BadInputError("There is no checkout to start from. Give its folder as the baseline.")
    if options.rewind_checkout and not (options.from_checkout and options.HasField("cutoff_event")):
        raise BadInputError("To rewind a checkout, set from_checkout and cutoff_event too.")
    within(len(given.log_gaps), 20, "Gaps in the logs", "Join some.")
    within(max(map(len, given.log_gaps), default=0), 4000, "Characters in a gap", "Shorten it.")
    return Spec(
        roots=roots(given.source_roots),
        options=Options(
            author=options.author,
            default_author=options.default_author,
            zone_hint=options.zone_hint,
            cutoff=seconds(options.cutoff_time) if options.HasField("cutoff_time") else None,
            find_loss=not options.ignore_loss,
            start=seconds(options.start_time) if options.HasField("start_time") else None,
            from_index=options.from_index,
            stop_on_halt=options.stop_on_halt,
            strict=options.strict,
            strict_reads=options.strict_reads,
            cutoff_event=options.cutoff_event if options.HasField("cutoff_event") else UNSET,
            undo=tuple(sorted(set(options.undo))) or UNSET,
            keep=tuple(sorted(set(options.keep))) or UNSET,
            undo_no_others=options.undo_no_others or UNSET,
            list_edits=options.list_edits or UNSET,
            from_checkout=options.from_checkout or UNSET,
            rewind_checkout=options.rewind_checkout or UNSET,
        ),
        untried=_overrides(given.overrides),
        no_bash=given.no_bash,
        image=given.image,
        classifier=_classifier(given) if given.HasField("model_classifier") else None,
        dry_run=given.dry_run,
        debug=given.debug,
        log_gaps=list(given.log_gaps) or UNSET,
        fetch_tools=(given.fetch_tools and not given.no_bash) or UNSET,
    )


def _classifier(spec: recovery_pb2.RecoverySpec) -> Classifier:
    given = spec.model_classifier
    if spec.no_bash:
        raise BadInputError("--no-bash leaves the model nothing to decide. Drop one of the two.")
    if given.refresh_cache and given.cached_only:
        raise BadInputError(
            "--override-classifier-cache asks about every batch, and --skip-uncached-tail about "
            "none. Drop one of the two."
        )
    intents = [intent.strip() for intent in given.intents if intent.strip()]
    within(len(intents), 20, "Custom intents", "Join some.")
    within(max(map(len, intents), default=0), 2000, "Characters in an intent", "Shorten it.")
    return Classifier(intents, given.refresh_cache, given.cached_only)


def amendment(given: recovery_pb2.ResumeRecoveryRequest) -> Amendment:
    names: tuple[Literal["stop_on_halt", "strict", "strict_reads"], ...]
    names = ("stop_on_halt", "strict", "strict_reads")
    return Amendment(
        _overrides(given.overrides),
        {name: getattr(given, name) for name in names if given.HasField(name)},
        given.debug if given.HasField("debug") else None,
    )


def inputs(
    given: recovery_pb2.RecoverySpec, uploads: Uploads, owner: str, settings: Settings
) -> Inputs:
    found = _inputs(given, uploads, owner, settings)
    if given.sightings.chunks:
        found = replace(found, sightings=_sightings(given.sightings, uploads, owner, settings))
    if not (found.logs or found.recorded()):
        raise BadInputError("The request names no log. Put at least one in the logs manifest.")
    within(
        _size(found.chunks()),
        settings.max_upload_bytes,
        "Bytes in the logs and the baseline",
        or_raise("max_upload_bytes"),
    )
    return found


def screen_logs(
    wanted: Spec, given: Inputs, uploads: Uploads, owner: str, settings: Settings
) -> None:
    from replaybox.logs.screen import require_within  # slow to import

    logs = InputReader(uploads, owner, Inputs(given.logs), lambda: None).logs()
    limits = LogLimits(settings.max_line_bytes, settings.max_nesting, settings.max_events)
    require_within(logs, wanted.roots, limits)


def tree(file: blobs_pb2.File, uploads: Uploads, owner: str, settings: Settings) -> list[InputFile]:
    """A manifest of files that a sandbox is to hold."""
    files = _manifest(file, uploads, owner, settings)
    size = sum(_size(each.chunks) for each in files)
    within(size, settings.max_tree_bytes, "Bytes in the tree", or_raise("max_tree_bytes"))
    return files


def _inputs(
    given: recovery_pb2.RecoverySpec, uploads: Uploads, owner: str, settings: Settings
) -> Inputs:
    logs = [file for file in _manifest(given.logs, uploads, owner, settings) if file.kind == "file"]
    if not given.HasField("baseline"):
        return Inputs(logs)
    baseline = given.baseline
    if baseline.WhichOneof("source") is None:
        raise BadInputError("The baseline is empty. Give it a tree or a bundle, or leave it out.")
    files = tree(baseline.tree, uploads, owner, settings) if baseline.HasField("tree") else None
    bundle = _chunks(baseline.bundle) if files is None else None
    for file in files or [InputFile(b"bundle", bundle or [])]:
        within(
            _size(file.chunks),
            LIMITS.max_baseline_file_bytes,
            f"Bytes in the baseline's {_shown(file.path)}",
            "Use a baseline without it.",
        )
    return Inputs(logs, BaselineInput(files, bundle, baseline.revision, baseline.verbatim))


def _sightings(
    file: blobs_pb2.File, uploads: Uploads, owner: str, settings: Settings
) -> list[SightingInput]:
    chunks, advice = _chunks(file), "Send fewer, or add --no-editor-history or --no-snapshots."
    within(_size(chunks), LIMITS.max_manifest_bytes, "Bytes in the list of sightings", advice)
    places = require(uploads, owner, chunks)
    listed = b"".join(uploads.read(places[name]) for name, _ in chunks)
    found, count = list[SightingInput](), 0
    for one in _entries(listed, recovery_pb2.Sighting, "Sightings"):
        named = 0 < len(one.source) <= 100 and one.source.isprintable()
        if not (named and one.HasField("time") and 0 < len(one.path) <= 4096) or 0 in one.path:
            raise BadInputError(
                f"The sighting of {_shown(one.path)} is malformed. Give it a path, a time, and "
                "a source of up to 100 printable characters."
            )
        content = _chunks(one.content) if one.HasField("content") else None
        what = f"Bytes in a sighting of {_shown(one.path)}"
        within(_size(content or []), LIMITS.max_baseline_file_bytes, what, advice)
        executable = one.executable if one.HasField("executable") else None
        whole = _sighted_tree(one.tree, advice) if one.HasField("tree") else None
        found.append(
            SightingInput(seconds(one.time), one.path, one.source, content, executable, whole)
        )
        count += 1 + len(one.tree.changed)
        within(count, settings.max_files, "Sightings", advice)
    return found


def _sighted_tree(given: recovery_pb2.SightedTree, advice: str) -> TreeInput:
    changed = [manifest_entry(entry) for entry in given.changed]
    for file in changed:
        what = f"Bytes in a sighting of {_shown(file.path)}"
        within(_size(file.chunks), LIMITS.max_baseline_file_bytes, what, advice)
    removed, passed_over, lost = (
        [_plain(path) for path in paths] for paths in (given.removed, given.passed_over, given.lost)
    )
    ended = seconds(given.end_time)
    return TreeInput(changed, removed, passed_over, lost, given.call_id, given.waited_for, ended)


def seconds(given: Timestamp) -> float:
    # By way of datetime, so that it is the very float that the same time in a log becomes.
    try:
        return given.ToDatetime(UTC).timestamp()
    except ValueError:
        raise BadInputError("A time is not valid. Give one within the years 1 to 9999.") from None


def _overrides(given: Iterable[recovery_pb2.Override]) -> dict[int, Override]:
    overrides: dict[int, Override] = {}
    for item in given:
        execute = item.action == recovery_pb2.OVERRIDE_ACTION_EXECUTE
        override = Override(execute, item.command if item.HasField("command") else None)
        if item.event < 0:
            raise BadInputError(f"There is no event {item.event}. Take its number from the report.")
        if not execute and (item.action != recovery_pb2.OVERRIDE_ACTION_SKIP or override.command):
            raise BadInputError(
                f"The override of event {item.event} must either skip it, with no command, "
                "or execute it."
            )
        if overrides.setdefault(item.event, override) != override:
            raise BadInputError(f"Event {item.event} has two different overrides. Keep one.")
    return dict(sorted(overrides.items()))


def _chunks(file: blobs_pb2.File) -> Chunks:
    return [digest(chunk) for chunk in file.chunks]


def _size(chunks: Chunks) -> int:
    return sum(size for _, size in chunks)


def _shown(path: bytes) -> str:
    return repr(path[:200].decode(errors="replace"))


def _bad_manifest(path: bytes, fault: str) -> BadInputError:
    return BadInputError(f"In a manifest, {_shown(path)} {fault}.", reason="BAD_MANIFEST")


def _manifest(
    file: blobs_pb2.File, uploads: Uploads, owner: str, settings: Settings
) -> list[InputFile]:
    """The entries in order of path, with every parent folder."""
    chunks = _chunks(file)
    within(_size(chunks), LIMITS.max_manifest_bytes, "Bytes in a manifest", "Send fewer files.")
    found = require(uploads, owner, chunks)
    files: dict[bytes, InputFile] = {}
    spelt, advice = 0, or_raise("max_files")

    def add(new: InputFile) -> None:
        nonlocal spelt
        files[new.path] = new
        spelt += len(new.path)  # one deep path implies thousands of long ones
        within(len(files), settings.max_files, "Files and folders", advice)
        within(spelt, LIMITS.max_manifest_bytes, "Bytes of paths", "Send fewer files.")

    listed = b"".join(uploads.read(found[name]) for name, _ in chunks)
    for entry in _entries(listed, blobs_pb2.ManifestEntry, "Manifest"):
        if entry.path in files:
            raise _bad_manifest(entry.path, "is listed twice")
        add(manifest_entry(entry))
    for path in list(files):
        while (path := path.rpartition(b"/")[0]) and path not in files:
            add(InputFile(path, [], "dir", 0o755))
        if path and files[path].kind != "dir":
            raise _bad_manifest(path, "has entries under it, but is not a folder")
    return [files[path] for path in sorted(files)]


def _entries(manifest: bytes, kind: type[_Item], name: str) -> Iterator[_Item]:
    """One at a time, so that too many are refused before they fill the memory."""
    stream = io.BytesIO(manifest)
    with suppress(DecodeError, ValueError, OverflowError):
        while (tag := stream.read(1)) == _ENTRY_TAG:
            entry = parse_length_prefixed(kind, stream)
            if entry is None:
                break
            yield entry
        if not tag:
            return
    raise BadInputError(
        f"A manifest cannot be decoded. Upload a serialized replaybox.v1.{name}.",
        reason="BAD_MANIFEST",
    )


def _plain(path: bytes) -> bytes:
    if len(path) > 4096 or b"\0" in path or not {b"", b".", b".."}.isdisjoint(path.split(b"/")):
        raise _bad_manifest(path, "is not a plain relative path")
    return path


def manifest_entry(entry: blobs_pb2.ManifestEntry) -> InputFile:
    path, target = _plain(entry.path), entry.link_target
    if entry.kind not in _KINDS:
        raise _bad_manifest(path, "is of an unknown kind")
    kind, mode = _KINDS[entry.kind]
    if bool(target) != (kind == "link") or b"\0" in target:
        raise _bad_manifest(path, "must have a link target if, and only if, it is a symlink")
    if entry.HasField("mode"):
        mode = entry.mode & 0o7777
    chunks = _chunks(entry.content) if kind == "file" else []
    return InputFile(path, chunks, kind, mode, entry.mtime_ns, target)
