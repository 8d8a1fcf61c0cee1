"""The terminal browser. Log text reaches a widget only as `Text`, which parses no markup."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import ClassVar

from rich.text import Text
from textual import on
from textual.app import App, ComposeResult
from textual.binding import BindingType
from textual.containers import Horizontal, Vertical, VerticalScroll
from textual.screen import ModalScreen
from textual.widgets import DataTable, Footer, Input, OptionList, Static
from textual.worker import get_current_worker

from replaybox.client import Client, ReplayboxError, Session, SessionEvent
from replaybox.core.text import one_line, visible
from replaybox.display import facts
from replaybox.local.paths import local_path

_POLL_SECONDS = 1.0
_WIDE = 100  # columns; in fewer, the model would crowd the title out, so only the details have it
_MOST_SESSIONS, _MOST_EVENTS, _MOST_HITS, _MOST_CHARACTERS = 500, 300, 100, 4000
_COLOURS = {"finished": "green", "running": "cyan", "interrupted": "yellow", "cut_off": "yellow"}
_KINDS = {"prompt": "cyan", "command": "cyan", "reply": "green", "notice": "yellow", "call": "bold"}
_KEYS = {
    "↑ ↓ Home End": "Move through sessions or events",
    "Enter": "Go to the session's events",
    "Tab": "Go to the next pane",
    "/": "Search all sessions",
    "Esc": "Go back to the sessions",
    "b": "Copy the session's brief",
    "e": "Export the session as .html, .md or .json",
    "p": "Pause the view, or go on; syncing continues",
    "s": "Turn syncing of this machine's logs on or off",
    "?": "Show or hide this help",
    "q": "Quit",
}


def _line(text: str, style: str = "", most: int = 200) -> Text:
    return Text(visible(one_line(text, most)), style)


class Help(ModalScreen[None]):
    CSS = """
    Help { align: center middle; }
    Static { width: auto; padding: 1 2; border: round $accent; background: $background; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        ("escape,question_mark,h,enter", "dismiss", "Close"),
        ("q", "app.quit", "Quit"),
    ]

    def compose(self) -> ComposeResult:
        lines = [Text.assemble((key.ljust(14), "bold"), does) for key, does in _KEYS.items()]
        yield Static(Text("\n").join(lines))


class Browser(App[None]):
    TITLE = "replaybox"
    ENABLE_COMMAND_PALETTE = False
    AUTO_FOCUS = "#sessions"
    CSS = """
    #sessions, #feed, #pane {
        border: round $panel-lighten-2; border-title-color: $text; background: $background;
    }
    #sessions:focus, #feed:focus, #pane:focus { border: round $accent; }
    #sessions { height: 2fr; overflow-x: hidden; }
    Horizontal { height: 3fr; }
    #feed, #pane { width: 1fr; height: 1fr; max-height: 100%; padding: 0 1; }
    #feed { text-wrap: nowrap; text-overflow: ellipsis; }
    #news { padding: 0 1; color: $warning; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        ("slash", "search", "Search"),
        ("escape", "leave", "Back"),
        ("b", "brief", "Brief"),
        ("e", "export", "Export"),
        ("p", "pause", "Pause"),
        ("s", "toggle_sync", "Sync"),
        ("question_mark,h", "help", "Help"),
        ("q", "quit", "Quit"),
    ]

    def __init__(self, client: Client, claude: Path | None, *, syncing: bool = False) -> None:
        super().__init__()
        self._client, self._claude, self._syncing = client, claude, syncing
        self._sessions: list[Session] = []
        self._events: list[SessionEvent] = []
        self._chosen = self._words = self._exporting = ""
        self._shown: Session | None = None  # whose events the feed has
        self._polling = self._paused = self._wide = False
        self._table = DataTable[Text](id="sessions", cursor_type="row")
        self._feed, self._detail = OptionList(id="feed"), Static(id="detail")
        self._news = Static(id="news")
        self._search = Input(placeholder="Search all sessions", id="search", compact=True)
        self._file = Input(placeholder="A new .html, .md or .json file", id="file", compact=True)
        self._pane = VerticalScroll(self._detail, id="pane")

    def compose(self) -> ComposeResult:
        with Vertical():
            yield self._table
            yield Horizontal(self._feed, self._pane)
            yield self._search
            yield self._file
            yield self._news
        yield Footer()

    def on_mount(self) -> None:
        self._search.display = self._file.display = False
        self._wide = self.size.width >= _WIDE
        model = ["Model"] if self._wide else []
        self._table.add_columns("Last active", "Ending", "Calls", *model, "Project", "Title")
        self._pane.border_title = "Details"
        self._poll()
        self.set_interval(_POLL_SECONDS, self._poll)

    def _poll(self) -> None:
        if not self._polling:
            self._polling = True
            self._in_thread(self._fetch_sessions, "sessions")

    def _fetch_sessions(self) -> Callable[[], None]:
        try:
            left = self._client.sync(claude_dir=self._claude).unreadable if self._syncing else ()
            found = self._client.sessions(limit=_MOST_SESSIONS)
        finally:
            self._polling = False
        return lambda: self._show_sessions(found, left[0] if left else "")

    def _in_thread(self, fetch: Callable[[], Callable[[], None]], group: str) -> None:
        """`fetch` returns what shows its result. A later one of the same group wins."""

        def run() -> None:
            try:
                show = fetch()
            except ReplayboxError as error:
                show = partial(self._tell, str(error))
            if not get_current_worker().is_cancelled:
                self.call_from_thread(show)

        self.run_worker(run, group=group, thread=True, exclusive=True)

    def _tell(self, news: str) -> None:
        self._news.update(_line(news, most=500))
        self._news.display = bool(news)

    def _show_sessions(self, sessions: list[Session], news: str) -> None:
        self._tell(news or ("" if sessions else "The archive is empty. Press s to fill it."))
        if self._paused or sessions == self._sessions:
            self._show_state()
            return
        self._sessions, ids = sessions, [each.id for each in sessions]
        self._show_state()
        with self._table.prevent(DataTable.RowHighlighted):
            self._table.clear()
            for each in sessions:
                self._table.add_row(
                    _line(facts.when(each.ended)),
                    _line(facts.ending(each.ending), _COLOURS.get(each.ending, "red")),
                    Text(f"{each.tool_calls:,}", justify="right"),
                    *([_line(facts.model(each.model), most=16)] if self._wide else []),
                    _line(facts.folder(each.project), most=20),
                    _line(" ".join([*(f"#{tag}" for tag in each.tags), each.name or each.title])),
                )
            self._table.move_cursor(row=ids.index(self._chosen) if self._chosen in ids else 0)
        if sessions and not self._words:
            self._follow(sessions[self._table.cursor_row])

    def _show_state(self) -> None:
        count = len(self._sessions)
        title = f"Sessions: {'the last ' if count == _MOST_SESSIONS else ''}{count}"
        title += ", syncing" if self._syncing else ""
        self._table.border_title = title + (", paused" if self._paused else "")

    @on(DataTable.RowHighlighted)
    def _session_chosen(self) -> None:
        if self._sessions:
            self._words = ""
            self._follow(self._sessions[self._table.cursor_row])

    def _follow(self, session: Session) -> None:
        def fetch() -> Callable[[], None]:
            start = max(session.events - _MOST_EVENTS, 0)
            events = self._client.events(
                session.id,
                start=start,
                limit=session.events - start,  # it may have grown during a pause
                max_characters=_MOST_CHARACTERS,
            )
            found = list(events)
            return lambda: self._show_feed(session, found)

        self._chosen = session.id
        if session != self._shown:
            self._in_thread(fetch, "feed")
        else:
            self.workers.cancel_group(self, "feed")

    def _show_feed(self, session: Session, events: list[SessionEvent]) -> None:
        """The cursor keeps to the end, unless the user has moved it away."""
        at, cursor = self._feed.highlighted, len(events) - 1
        if self._shown and self._shown.id == session.id and at is not None:
            if events and at < len(self._events) - 1:
                cursor = min(self._events[at].number - events[0].number, cursor)
        self._shown = session
        title = f"Events: {'the last ' if len(events) < session.events else ''}{len(events)}"
        self._fill(events, title, cursor)

    def _fill(self, events: list[SessionEvent], title: str, cursor: int) -> None:
        self._events, self._feed.border_title = events, title
        form = "%m-%d %H:%M " if self._words else "%H:%M:%S "
        self._feed.set_options(
            Text.assemble(
                (each.time.astimezone().strftime(form), "dim"),
                _line(facts.label(each), "red" if each.failed else _KINDS.get(each.kind, "dim")),
                " ",
                _line(each.text),
            )
            for each in events
        )
        self._feed.highlighted = max(cursor, 0) if events else None
        self._describe()

    @on(OptionList.OptionHighlighted)
    def _describe(self) -> None:
        """The event under the cursor while the feed has the focus, and else the session."""
        at = self._feed.highlighted
        if self._feed.has_focus and at is not None:
            event = self._events[at]
            head = f"{facts.label(event)}, {facts.when(event.time)}, in {event.session}"
            cut = "\n\n`replaybox sessions export` has all of it." if event.cut else ""
            body = Text(visible(event.text))
            self._detail.update(Text.assemble(_line(head, "bold"), "\n\n", body, (cut, "dim")))
        elif self._shown and not self._pane.has_focus:
            rows = facts.insights(self._shown)
            lines = [
                Text.assemble((f"{name}: ", "bold"), _line(value, most=500)) for name, value in rows
            ]
            self._detail.update(Text("\n").join([_line(self._shown.title), Text(), *lines]))

    def on_descendant_focus(self) -> None:
        self._describe()

    @on(DataTable.RowSelected)
    def _enter_feed(self) -> None:
        self._feed.focus()

    def action_search(self) -> None:
        self._search.display = True
        self._search.focus()

    @on(Input.Submitted, "#search")
    def _find(self) -> None:
        def fetch() -> Callable[[], None]:
            found = self._client.search(words, limit=_MOST_HITS)
            return lambda: self._fill(found, f"Matches: {len(found)}", 0)

        if words := self._search.value.strip():
            self._words, self._shown = words, None
            self._feed.focus()
            self._in_thread(fetch, "feed")

    def action_leave(self) -> None:
        self._search.display = self._file.display = False
        self._table.focus()
        self._session_chosen()

    def _current(self) -> str:
        """The session under the cursor or, among matches, that of the match."""
        at = self._feed.highlighted
        return self._events[at].session if self._words and at is not None else self._chosen

    def action_brief(self) -> None:
        if id := self._current():
            self._in_thread(lambda: partial(self._copy, self._client.brief(id)), "brief")

    def _copy(self, text: str) -> None:
        """It is shown too, since some terminals ignore the request to copy."""
        self.copy_to_clipboard(text)
        self._pane.focus()
        self._detail.update(Text(text))
        self.notify("The brief was sent to the clipboard.")

    def action_export(self) -> None:
        if id := self._current():
            self._exporting, self._file.value = id, facts.file_name(facts.short_id(id), "html")
            self._file.display = True
            self._file.focus()

    @on(Input.Submitted, "#file")
    def _export(self) -> None:
        """It tells by a notice, since the next poll would wipe the line of news."""
        id, typed = self._exporting, self._file.value.strip()

        def save() -> None:
            try:
                self._client.save_session(id, path := local_path(typed))
            except ReplayboxError as error:
                self.notify(visible(str(error)), severity="error", markup=False)
            else:
                self.notify(visible(facts.saved(path)), markup=False)

        if typed:
            self._file.display = False
            (self._feed if self._words else self._table).focus()
            self.run_worker(save, group="export", thread=True)

    def action_pause(self) -> None:
        self._paused = not self._paused
        self._show_state()
        self._poll()

    def action_help(self) -> None:
        self.push_screen(Help())

    def action_toggle_sync(self) -> None:
        self._syncing = not self._syncing
        self._poll()
