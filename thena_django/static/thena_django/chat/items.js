// Draws the transcript's items. All text goes in as text, and only these tags are ever made.

const TAGS = new Set("p br hr strong em s code pre blockquote ul ol li a table thead tbody tr th td".split(" "));
const LINK = /^(https?:\/\/|mailto:|tel:)/i;
const BARE_URL = /(https?:\/\/[^\s<>]*[^\s<>.,;:!?)\]'"])/;

export function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter(Boolean));
  return element;
}

function link(href, title, ...children) {
  return make("a", { href, title, target: "_blank", rel: "noopener noreferrer nofollow" }, ...children);
}

function withLinks(text) {
  return text.split(BARE_URL).map((part, place) => (place % 2 ? link(part, part, part) : part));
}

function fromMarkup(node, isLiteral = false) {
  if (typeof node === "string") return isLiteral ? [node] : withLinks(node);
  const [tag, attributes, ...rest] = node;
  const children = rest.flatMap((each) => fromMarkup(each, isLiteral || tag === "a" || tag === "code"));
  if (!TAGS.has(tag)) return children;
  if (tag === "a") return LINK.test(attributes.href) ? [link(attributes.href, attributes.title, ...children)] : children;
  const element = make(tag, {}, ...children);
  for (const name of ["start", "value"]) if (attributes[name]) element.setAttribute(name, attributes[name]);
  // What is wider than the bubble scrolls, and a keyboard must be able to scroll it.
  return [tag === "table" || tag === "pre" ? make("div", { className: "wide", tabIndex: 0 }, element) : element];
}

export class Items {
  #element;
  #texts;
  #on;
  #list;
  #drawn = new Map();

  /** `on` has `fileUrl(id)`, `chose(item, place)` and `rated(run, value, comment)`. */
  constructor(element, on) {
    this.#element = element;
    this.#texts = element.find(".texts").dataset;
    this.#list = element.find(".items");
    this.#on = on;
  }

  /** Touch only what has changed, so that the focus, a selection and an open list stay. */
  draw(items) {
    const before = this.#drawn;
    this.#drawn = new Map();
    for (const item of items) {
      const look = JSON.stringify({ ...item, rating: Boolean(item.rating) });
      const old = before.get(item.key);
      const node = old?.look === look ? old.node : this.#build(item);
      if (item.rating) this.#showRating(node, item.rating.value);
      this.#drawn.set(item.key, { look, node });
    }
    for (const [key, { node }] of before) if (this.#drawn.get(key)?.node !== node) node.remove();
    let next = this.#list.firstChild;
    for (const { node } of this.#drawn.values()) {
      if (node === next) next = next.nextSibling;
      else this.#list.insertBefore(node, next);
    }
  }

  /** An item as a screen reader should say it. */
  spoken({ key, by }) {
    const { node } = this.#drawn.get(key);
    if (by === "notice") return node.textContent;
    const parts = node.querySelectorAll(".bubble, .file, .citations > span, .citations li, .options");
    return `${this.#texts[by]}: ${Array.from(parts, (part) => part.textContent).join(" ")}`;
  }

  #build(item) {
    if (item.by === "notice") return make("p", { className: "item notice", dir: "auto" }, item.text);
    const content = item.markup ? item.markup.flatMap((node) => fromMarkup(node)) : withLinks(item.text ?? "");
    const node = make(
      "div",
      { className: `item ${item.by}` },
      make("span", { className: item.by === "staff" ? "author" : "for-readers" }, this.#texts[item.by]),
      ...(item.files ?? []).map((file) => this.#file(file)),
      item.text && make("div", { className: `bubble ${item.markup ? "rich" : "plain"}`, dir: "auto" }, ...content),
      item.citations && this.#citations(item.citations),
      item.choices && this.#choices(item),
      item.rating && this.#rating(item.rating),
      item.isPending && make("span", { className: "author" }, this.#texts.sending),
    );
    node.classList.toggle("partial", Boolean(item.is_partial));
    if (item.at) node.title = new Date(item.at).toLocaleString(this.#element.lang, { dateStyle: "medium", timeStyle: "short" });
    return node;
  }

  #file({ id, name, is_image: isImage }) {
    if (!id) return make("span", { className: "file", dir: "auto" }, name);
    const href = this.#on.fileUrl(id);
    const shown = isImage ? make("img", { src: href, alt: name, loading: "lazy" }) : name;
    return make("a", { className: isImage ? "photo" : "file", href, target: "_blank", dir: "auto" }, shown);
  }

  #citations(citations) {
    const named = ({ label, url }) => (LINK.test(url) ? link(url, url, label) : label);
    const list = make("ul", {}, ...citations.map((each) => make("li", { dir: "auto" }, named(each))));
    return make("div", { className: "citations" }, make("span", {}, this.#texts.sources), list);
  }

  #choices(item) {
    const { kind, label, options } = item.choices;
    const group = make("div", { className: "options", role: "group", ariaLabel: label || this.#texts.options });
    const menu = kind === "menu" && make("details", { className: "menu" }, make("summary", {}, label || this.#texts.options), group);
    options.forEach(({ title, description }, place) => {
      const onclick = () => {
        if (menu) menu.open = false;
        this.#on.chose(item, place);
      };
      group.append(make("button", { type: "button", dir: "auto", onclick }, title, " ", description && make("small", {}, description)));
    });
    return menu || group;
  }

  #rating({ run, comment }) {
    const node = this.#element.find("template.rating").content.firstElementChild.cloneNode(true);
    const [form, input, thanks] = ["form", "input", ".thanks"].map((selector) => node.querySelector(selector));
    input.value = comment;
    for (const thumb of node.querySelectorAll("[value=up], [value=down]")) {
      thumb.onclick = async () => {
        const value = thumb.ariaPressed === "true" ? "" : thumb.value;
        if (!(await this.#on.rated(run, value))) return;
        this.#showRating(node, value);
        [form.hidden, thanks.textContent] = [!value, ""];
        if (value) form.scrollIntoView({ block: "nearest" });
      };
    }
    form.onsubmit = async (event) => {
      event.preventDefault();
      const thumb = node.querySelector("[aria-pressed=true]");
      if (!thumb || !(await this.#on.rated(run, thumb.value, input.value))) return;
      [form.hidden, thanks.textContent] = [true, this.#texts.thanks];
      thumb.focus();
    };
    return node;
  }

  #showRating(node, value) {
    for (const thumb of node.querySelectorAll(".rating > button")) thumb.setAttribute("aria-pressed", thumb.value === value);
  }
}
