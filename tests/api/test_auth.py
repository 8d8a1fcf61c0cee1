import importlib
import json
import pkgutil

import grpc
import pytest
from google.protobuf.message_factory import GetMessageClass
from grpc_health.v1 import health_pb2, health_pb2_grpc

from replaybox import v1
from replaybox.api.server import serve
from replaybox.core.errors import BadInputError
from replaybox.settings import Settings
from replaybox.v1 import recovery_pb2 as pb
from tests.api.served import make_certificate, served
from tests.api.wire import digest, hosted, log, refused, write

SECRET = "the launch code is 0451\n"
RPCS = {
    method.name: method
    for module in pkgutil.iter_modules(v1.__path__)
    if module.name.endswith("_pb2")
    for service in importlib.import_module(
        f"replaybox.v1.{module.name}"
    ).DESCRIPTOR.services_by_name.values()
    for method in service.methods
}


def invoke(wire, method, **fields):
    """On the wire every kind of call is a stream each way."""
    call = wire.channel.stream_stream(f"/{method.containing_service.full_name}/{method.name}")
    request = GetMessageClass(method.input_type)(**fields).SerializeToString()
    reply = GetMessageClass(method.output_type)
    return [reply.FromString(each) for each in call(iter([request]), timeout=60)]


def outcome(wire, method, **fields):
    try:
        return grpc.StatusCode.OK, invoke(wire, method, **fields)
    except grpc.RpcError as error:
        return error.code(), error.details()


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with served(tmp_path_factory.mktemp("auth"), tls=True) as running:
        yield running


def test_every_rpc_refuses_a_missing_an_unknown_and_a_revoked_token(server):
    gone = server.wire(server.token("gone"))
    assert gone.missing(digest(b"a"))
    with server.tokens() as tokens:
        tokens.revoke("gone")
    assert len(RPCS) >= 13
    callers = [
        (server.wire(), "TOKEN_MISSING"),
        (server.wire("rbx_guess"), "TOKEN_INVALID"),
        (gone, "TOKEN_INVALID"),
    ]
    for wire, reason in callers:
        for method in RPCS.values():
            with refused("UNAUTHENTICATED", reason):
                invoke(wire, method)
    health = health_pb2_grpc.HealthStub(server.wire().channel)
    assert health.Check(health_pb2.HealthCheckRequest()).status == 1
    with hosted(server.home) as local:
        assert local.missing(digest(b"a"))


def test_no_rpc_tells_another_caller_whether_a_job_or_a_blob_exists(server):
    secret = server.token("owner")
    owner, other = server.wire(secret), server.wire(server.token("other"))
    spec = owner.spec([write("a.txt", SECRET)])
    job = owner.create(spec, "request-1")
    owner.wait(job)
    before = owner.get(job)
    blob = spec.logs.chunks[0]
    logged = digest(log([write("a.txt", SECRET)]))
    archived = {"path": b"projects/app/s.jsonl", "content": {"chunks": [logged]}}
    invoke(owner, RPCS["ArchiveFiles"], entries=[archived])
    found = invoke(owner, RPCS["SearchSessions"], query="launch")
    assert found[0].events
    snapshot = {"key": "a" * 32, "root": b"/app"}
    entry = {
        "path": b"s",
        "kind": "ENTRY_KIND_FILE",
        "mode": 0o644,
        "content": {"chunks": [logged]},
    }
    added = {"snapshot": snapshot, "changes": [{"entry": entry, "digest": logged.hash}]}
    invoke(owner, RPCS["AddSnapshot"], **added)
    [kept] = invoke(owner, RPCS["ListSnapshots"], with_changes=True)
    # A new RPC fails this test until it has an `id` field or an entry here.
    attempts = {
        "GetServerInfo": [{}],
        "UploadBlobs": [{"blobs": [{"digest": blob}]}],
        "UploadFiles": [{"path": "s.jsonl", "data": SECRET.encode()}],
        "FindMissingBlobs": [{"digests": [blob]}],
        "CreateRecovery": [{"spec": spec}, {"spec": spec, "request_id": "request-1"}],
        "ListRecoveries": [{}],
        "ListArchivedFiles": [{}],
        "ReadArchivedChunk": [{"digest": logged}],
        "ArchiveFiles": [{"entries": [archived]}],
        "SelectArchivedLogs": [{"source_roots": spec.source_roots}],
        "PruneArchive": [{"everything": True}],
        "ListSessions": [{}],
        "SearchSessions": [{"query": "launch"}],
        "GetSessionStats": [{}],
        "Execute": [{"spec": {"argv": [b"cat", b"a.txt"], "recovery_id": job}}],
        "ListSnapshots": [{}, {"roots": [b"/app"], "with_changes": True}],
        "AddSnapshot": [added, {"snapshot": {**snapshot, "key": "b" * 32, "base": "a" * 32}}],
        "DeleteSnapshots": [{"keys": ["a" * 32], "path": b"s"}, {"keys": ["a" * 32]}],
        "Work": [{"start": {"recovery_id": job}}],
    }
    for name, method in RPCS.items():
        if "id" in method.input_type.fields_by_name:
            attempts[name] = [{"id": job}, {"id": job[:4]}, {"id": "latest"}]
    assert attempts.keys() == RPCS.keys()

    def walk(wire):
        return {
            name: [outcome(wire, RPCS[name], **fields) for fields in some]
            for name, some in attempts.items()
        }

    seen = walk(other)
    assert seen["GetRecovery"][0][0] == grpc.StatusCode.NOT_FOUND
    with hosted(server.home.with_name("empty")) as nothing_there:
        assert seen == walk(nothing_there)
    assert owner.get(job) == before
    assert invoke(owner, RPCS["SearchSessions"], query="launch") == found
    assert invoke(owner, RPCS["ListSnapshots"], with_changes=True) == [kept]
    assert owner.files(job) == {"a.txt": SECRET.encode()}

    assert [event["job"] for event in server.events("job started")] == [job]
    assert not any(text in server.log.read_text() for text in (secret, SECRET.strip()))
    for path in [server.home, *server.home.rglob("*")]:
        assert not path.stat().st_mode & 0o077, path
        assert path.is_dir() or secret.encode() not in path.read_bytes()


def test_the_first_token_closes_a_loopback_port_and_its_revocation_leaves_it_closed(tmp_path, cli):
    with served(tmp_path) as server:
        wire, env = server.wire(), {"REPLAYBOX_HOME": str(server.home)}
        wire.jobs.ListRecoveries(pb.ListRecoveriesRequest())
        token = cli("token", "create", "ci", env=env).stdout.strip()
        cli("jobs", "--server", server.address, env={"REPLAYBOX_TOKEN": token})
        cli("token", "revoke", "ci", env=env)
        with refused("UNAUTHENTICATED", "TOKEN_MISSING"):
            wire.missing(digest(b"a"))
        [listed] = json.loads(cli("token", "list", "--json", env=env).stdout)
        assert listed["name"] == "ci" and listed["revoked"]


def test_token_names(server):
    with server.tokens() as tokens:
        first = tokens.create("twice")
        for name in ("local", "Local", "", "a b", "a\n", "twice"):
            with pytest.raises(BadInputError):
                tokens.create(name)
        with pytest.raises(BadInputError, match="no token"):
            tokens.revoke("nobody")
        tokens.revoke("twice")
        assert (tokens.caller(tokens.create("twice")), tokens.caller(first)) == ("twice", None)


def test_beyond_loopback_needs_both_tls_and_a_token(server, tmp_path):
    server.token("anyone")
    cert, key = make_certificate(tmp_path)
    with pytest.raises(BadInputError, match="without TLS"):
        serve(Settings(home=server.home), "0.0.0.0:0")
    with pytest.raises(BadInputError, match="without a token"):
        serve(Settings(tls_cert=cert, tls_key=key), "0.0.0.0:0")


def test_a_bad_certificate_is_named(tmp_path):
    cert, _ = make_certificate(tmp_path)
    _, stranger = make_certificate(tmp_path / "other")
    for key, fault in [(None, "both"), (stranger, "its own key"), (tmp_path / "no", "Cannot read")]:
        with pytest.raises(BadInputError, match=fault):
            serve(Settings(tls_cert=cert, tls_key=key), "127.0.0.1:0")
