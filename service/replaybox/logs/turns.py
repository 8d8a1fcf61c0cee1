"""The tree of one log's records: who wrote each, and which prompt it answers."""

import msgspec

from replaybox.logs.records import Record


class Turns(msgspec.Struct, gc=False):
    """Parallel calls and retries also fork the tree, but only a rewind leaves a prompt behind."""

    current: str = ""
    _turn: dict[str, str] = {}
    _agent: dict[str, str] = {}
    _before: dict[str, str] = {}
    _base: str = ""

    def new_session(self) -> None:
        self.current = ""

    def place(self, record: Record) -> tuple[str, str]:
        """The record's agent and turn."""
        uuid, parent = record.uuid or "", record.parent_uuid or record.logical_parent_uuid
        if record.is_sidechain:
            # Inline subagents have no id, but each has its own chain of records.
            agent = record.agent_id or self._agent.get(parent or "") or uuid or "agent"
            self._agent[uuid] = agent
            return agent, ""
        self._base = self._turn.get(parent, self.current) if parent else self.current
        return "", self._turn.setdefault(uuid, self._base)

    def begin(self, prompt: str, record: Record) -> list[str]:
        """Start a turn at the record just placed, and return the turns that it abandons."""
        if prompt in self._before:
            return []
        base = self._base if record.parent_uuid else ""
        abandoned, turn = [], self.current
        while turn and turn != base:
            abandoned.append(turn)
            turn = self._before[turn]
        self._before[prompt] = base
        self.current = self._turn[prompt] = prompt
        return abandoned if turn == base else []
