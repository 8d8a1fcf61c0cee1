"""What one sandbox may use."""

from msgspec import Struct

from replaybox.core.execution import Limit

MIB = 1 << 20
MAX_PATHS = 1_000_000  # per mount


class SandboxLimits(Struct, frozen=True):
    memory: int = 4096 * MIB  # bytes that a command's processes hold together
    disk: int = 4096 * MIB  # bytes in the scanned mounts together
    cpus: float = 4.0
    processes: int = 1024  # threads count too
    seconds: float = 900.0  # caps each command's own time limit
    output: int = 64 * MIB  # bytes that one command prints
    waived: tuple[str, ...] = ()  # of memory, swap, cpus and processes: not asked of the engine

    def explain(self, limit: Limit, seconds: float) -> str:
        """Why a command that was given `seconds` was ended."""
        return {
            "time": f"the command ran past its time limit of {seconds:g} s",
            "memory": f"the command went past the memory limit of {size(self.memory)}",
            "disk": f"the command went past the disk limit of {size(self.disk)} "
            f"({MAX_PATHS:,} paths of 4,095 bytes at most), and what did not fit was deleted",
            "processes": f"the command went past the limit of {self.processes} processes",
            "output": f"the command printed more than the output limit of {size(self.output)}",
        }[limit]


def size(count: int) -> str:
    return f"{count / MIB:g} MiB" if count >= MIB else f"{count} bytes"
