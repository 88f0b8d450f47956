"""Line icons on a 16-unit grid. Inline, they need no request and take the colour of the text."""

from django.utils.html import format_html
from django.utils.safestring import SafeString

_RING = "M8 1.75a6.25 6.25 0 1 0 0 12.5a6.25 6.25 0 0 0 0-12.5z"
_PATHS = {
    "tick": "M3 8.5l3.25 3.25L13 5",
    "cross": "M4 4l8 8M12 4l-8 8",
    "square": "M4 4h8v8H4z",
    "pause": "M5.5 3.5v9M10.5 3.5v9",
    "spinner": "M14 8a6 6 0 1 1-6-6",
    "clock": f"{_RING}M8 4.75V8l2.25 1.5",
    "ban": f"{_RING}M3.6 3.6l8.8 8.8",
    "dash": "M4 8h8",
    "alert": "M8 2l6.5 11.5h-13zM8 6.5v3M8 11.6v.01",
    "retry": "M13.5 8a5.5 5.5 0 1 1-1.8-4.07M12.5 1.5v3h-3",
    "bin": "M2.5 4.5h11M6 4.5v-2h4v2M4 4.5l.5 9h7l.5-9",
    "send": "M2 8l12-5.5L10.5 14 8 9zM8 9l6-6.5",
    "search": "M7 2.5a4.5 4.5 0 1 0 0 9a4.5 4.5 0 0 0 0-9zM10.5 10.5L14 14",
    "pencil": "M2.5 13.5l.75-3.25L11 2.5 13.5 5l-7.75 7.75zM9.5 4L12 6.5",
    "chevron": "M6 4l4 4-4 4",
    "plus": "M8 3v10M3 8h10",
    "person": "M8 2.5a2.75 2.75 0 1 0 0 5.5a2.75 2.75 0 0 0 0-5.5zM2.75 14a5.25 4 0 0 1 10.5 0",
    "file": "M3.5 2h5.5l3.5 3.5V14h-9zM9 2v3.5h3.5",
    "bell": "M2.75 11.5h10.5L12 9.5v-3a4 4 0 0 0-8 0v3zM6.5 13.75h3",
    "lock": "M3.5 7.5h9v6h-9zM5.5 7.5V5a2.5 2.5 0 0 1 5 0v2.5",
    "thumb-up": "M2 7.5h2.5v6H2zM4.5 7.5L7.5 2c2 0 2 2 1.25 4.25H14l-1.5 7.25h-8",
    "thumb-down": "M2 8.5h2.5v-6H2zM4.5 8.5l3 5.5c2 0 2-2 1.25-4.25H14L12.5 2.5h-8",
    "equals": "M3.5 6h9M3.5 10h9",
    "flask": "M5.5 2h5M6.5 2v4.5L2.75 13.75h10.5L9.5 6.5V2M4.5 10.5h7",
    "workflow": "M2 2.5h5v4H2zM9 9.5h5v4H9zM4.5 6.5v5H9",
    "loop": "M2.5 7.5v-1a2 2 0 0 1 2-2H13l-2-2M13.5 8.5v1a2 2 0 0 1-2 2H3l2 2",
    "parallel": "M2 5h12l-2-2M2 11h12l-2-2",
    "route": "M2 8h4l4-4h4M6 8l4 4h4",
    "function": "M5.5 4.5L2 8l3.5 3.5M10.5 4.5L14 8l-3.5 3.5",
    "agent": "M3 5.5h10V13H3zM8 5.5v-3M6 8.5v1.25M10 8.5v1.25",
    "model": "M8 2l1.6 4.4L14 8l-4.4 1.6L8 14l-1.6-4.4L2 8l4.4-1.6z",
    "wait": "M4 2h8M4 14h8M5 2v2.5L11 11.5V14M11 2v2.5L5 11.5V14",
    "tool": "M9 1.75L3.5 9h4L7 14.25L12.5 7h-4z",
}
#: Each status has a shape of its own, so that none is told by colour alone.
_OF_STATUS = {
    "queued": "clock",
    "running": "spinner",
    "waiting": "pause",
    "completed": "tick",
    "stopped": "square",
    "aborted": "ban",
    "failed": "alert",
    "cancelled": "dash",
}


def icon(name: str) -> SafeString:
    """Return the icon of that name, status or kind of step."""
    name = _OF_STATUS.get(name, name)
    return format_html(
        '<svg class="thena-icon thena-icon-{}" viewBox="0 0 16 16" aria-hidden="true">'
        '<path d="{}"/></svg>',
        name,
        _PATHS.get(name, _PATHS["dash"]),
    )
