// WhatsApp's formatting as elements. What anyone wrote only ever becomes text nodes.

const TAGS = { "*": "strong", _: "em", "~": "s" };
const INLINE =
  /`([^`\n]+)`|(https?:\/\/\S+)|(?<![\p{L}\p{N}])([*_~])(?!\s|\3)(.+?)(?<!\s)\3(?![\p{L}\p{N}])/gu;
const ITEM = /^(?:[-*]|(\d{1,2}\.)) (.*)/;

function element(tag, children, className = "") {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

function inline(text) {
  const parts = [];
  let end = 0;
  for (const found of text.matchAll(INLINE)) {
    const [whole, code, url, mark, inner] = found;
    parts.push(text.slice(end, found.index));
    parts.push(url ?? (code ? element("code", [code]) : element(TAGS[mark], inline(inner))));
    end = found.index + whole.length;
  }
  return [...parts, text.slice(end)];
}

function line(text) {
  if (text.startsWith("> ")) return element("blockquote", inline(text.slice(2)));
  const item = text.match(ITEM);
  if (!item) return element("p", inline(text));
  const marker = element("span", [`${item[1] ?? "•"} `]);
  return element("p", [marker, element("span", inline(item[2]))], "item");
}

export function format(text) {
  // Splitting on a group leaves the monospaced blocks at the odd places.
  return text.split(/\n?```\n?([^`]+?)\n?```\n?/).flatMap((part, index) => {
    if (index % 2) return [element("pre", [part])];
    return part ? part.split("\n").map(line) : [];
  });
}
