"""InfoService."""

from collections.abc import Callable
from functools import cache

import grpc

from replaybox.api.calls import Calls
from replaybox.api.limits import stated
from replaybox.core.login import Login
from replaybox.jobs.advice import obstacle
from replaybox.jobs.health import Check
from replaybox.jobs.model import sendable
from replaybox.settings import Settings
from replaybox.v1 import info_pb2 as pb
from replaybox.v1.info_pb2_grpc import InfoServiceServicer


@cache
def _version() -> str:
    from importlib.metadata import version

    return version("replaybox")


class InfoService(InfoServiceServicer):
    def __init__(
        self,
        call: Calls,
        checks: Callable[[], list[Check]],
        settings: Settings,
        login: Login | None,
    ) -> None:
        self._login = login
        self._limits = stated(settings)
        self._call = call
        self._checks = checks

    def GetServerInfo(
        self, request: pb.GetServerInfoRequest, context: grpc.ServicerContext
    ) -> pb.GetServerInfoResponse:
        with self._call(context):
            checks = [
                pb.Check(
                    name=name,
                    status=pb.CheckStatus.Value(f"CHECK_STATUS_{status.upper()}"),
                    detail=sendable(text),
                )
                for name, status, text in (self._checks() if request.run_checks else [])
            ]
            return pb.GetServerInfoResponse(
                version=_version(),
                limits=self._limits,
                checks=checks,
                model_classifier_problem=obstacle(self._login),
            )
