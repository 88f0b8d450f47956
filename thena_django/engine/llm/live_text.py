"""Shows an answer to viewers while the model writes it."""

from ..citations import MarkerGate
from ..state.steps.observer import step_observer
from ..state.steps.trace import Node
from ..support.values import clean_text
from .text_calls.gate import CallGate


class LiveText:
    """The `TextSink` of one model call. Viewers end up with exactly the stored answer."""

    def __init__(self, node: Node, *, for_contact: bool, may_rescue: bool, may_cite: bool) -> None:
        #: False holds everything back until `finish`.
        self.is_live = True
        self._shown = ""
        self._node = node
        self._for_contact = for_contact
        self._may_rescue = may_rescue
        self._pieces: list[str] = []
        self._gate: CallGate | None = None
        self._markers = MarkerGate() if may_cite and for_contact else None

    @property
    def written(self) -> str:
        return "".join(self._pieces)

    def write(self, text: str) -> None:
        text = clean_text(text)
        self._pieces.append(text := self._markers.let_through(text) if self._markers else text)
        if not (self.is_live and self._for_contact):
            return
        if self._may_rescue:
            self._gate = self._gate or CallGate()
            text = self._gate.let_through(text)
        if text:
            self._append(text)

    def reset(self) -> None:
        self._pieces, self._gate = [], None
        self._markers = self._markers and MarkerGate()
        self._show("")

    def finish(self, text: str, message_sequence: str) -> None:
        """Show the accepted text, which from now on is read from its message."""
        self._show(text)
        self._node.record.draft = ""
        if self._shown:
            self._node.record.message_sequence = message_sequence

    @property
    def is_shown(self) -> bool:
        """Whether viewers have all that was written."""
        return self._shown == self.written

    def _show(self, text: str) -> None:
        if not self._for_contact or text == self._shown:
            return
        record, trace = self._node.record, self._node.trace
        if not text.startswith(self._shown):
            self._shown = ""
            record.draft_version += 1
            trace.emit(record.event(trace.run_id, "text.reset"))
        self._append(text[len(self._shown) :])

    def _append(self, delta: str) -> None:
        record, trace = self._node.record, self._node.trace
        record.draft = self._shown = self._shown + delta
        if delta and delta == self._shown and (observer := step_observer.get()):
            observer.text_shown()
        if delta and trace.host.listeners:
            trace.emit(record.event(trace.run_id, "text.delta", text=delta))
        if trace.host.record_steps:
            trace.changed(record)
            # Someone is waiting for the first word. The rest can share its writes.
            trace.store.commit_soon(promptly=delta == self._shown)
