"""Markdown as WhatsApp writes it. What is not Markdown is left exactly as it was."""

import re

# Every repeat is bounded or stops at the next marker, so no input takes quadratic time.
_FENCE = re.compile(r"\s*(```|~~~)[\w+#.-]*\s*")
_HEADING = re.compile(r" {0,3}#{1,6} +(.+)")
_RULE = re.compile(r" {0,3}([-*_])(?: *\1){2,} *")
_BULLET = re.compile(r"^(\s*)[*+] +")
_TABLE_RULE = re.compile(r"(?=.*\|)(?=.*-)[\s|:-]+")
_VERBATIM = re.compile(
    r"(?P<code>```[^`]+```|`[^`]+`)"
    r"|!?\[(?P<label>[^\[\]]*)\]\((?P<target>(?:[^\s()]|\([^\s()]*\))+)(?: \"[^\"]*\")?\)"
    r"|<(?P<angled>https?://[^\s<>]+)>"
    r"|(?P<url>https?://[^\s*]+)"
    r"|\\(?P<escaped>[!#()*+.\[\]_`~|>-])"
)
#: Marks where verbatim text goes back. Stored text never holds it.
_HOLE = "\x00"
_EMPHASIS = [
    (re.compile(r"(?<![\w*])\*(?![\s*])([^*]+)(?<!\s)\*(?![\w*])"), r"_\1_"),
    (re.compile(r"\*\*\*(?![\s*])([^*]+)(?<!\s)\*\*\*"), r"*_\1_*"),
    (re.compile(r"\*\*(?![\s*])([^*]+)\*([^*]+)\*\*\*"), r"*\1_\2_*"),
    (re.compile(r"\*\*(?![\s*])([^*]+)(?<!\s)\*\*"), r"*\1*"),
    (re.compile(r"(?<!\w)__(?![\s_])([^_]+)(?<!\s)__(?!\w)"), r"*\1*"),
    (re.compile(r"~~(?![\s~])([^~]+)(?<!\s)~~"), r"~\1~"),
]


def to_whatsapp(markdown: str) -> str:
    lines, is_code = [], False
    for line in markdown.replace(_HOLE, "").replace("\r\n", "\n").split("\n"):
        if _FENCE.fullmatch(line):
            is_code = not is_code
            lines.append("```")
        elif is_code:
            lines.append(line)
        elif not _TABLE_RULE.fullmatch(line):
            line = "" if _RULE.fullmatch(line) else _block(line)
            lines += [line] if line.strip() or lines[-1:] != [""] else []
    return "\n".join(lines + ["```"] * is_code).strip()


def _block(line: str) -> str:
    if heading := _HEADING.fullmatch(line):
        title = _inline(heading[1].replace("**", "").strip())
        return f"*{title}*" if title else ""
    if len(row := line.strip()) > 1 and row[0] == row[-1] == "|":
        line = " | ".join(cell.strip() for cell in row[1:-1].split("|"))
    return _inline(_BULLET.sub(r"\1- ", line))


def _inline(text: str) -> str:
    kept: list[str] = []

    def keep(found: re.Match[str]) -> str:
        label, target = found["label"], (found["target"] or "").removeprefix("mailto:")
        kept.append(target or found["code"] or found["angled"] or found["url"] or found["escaped"])
        return f"{label} ({_HOLE})" if label and label != target else _HOLE

    text = _VERBATIM.sub(keep, text)
    for pattern, replacement in _EMPHASIS:
        text = pattern.sub(replacement, text)
    verbatim = iter(kept)
    return re.sub(_HOLE, lambda _: next(verbatim), text)
