// The simulator's phone. It shows what the stand-in for the service holds.

import { format } from "./formatting.js";

const RETRY_MS = 2000;
const byId = (id) => document.getElementById(id);
const [field, scroller, list] = ["message", "scroller", "bubbles"].map(byId);
const texts = byId("texts").dataset;
const base = byId("simulator").dataset.base;
const drawn = new Map();
let hasUnread = false;
// One at a time, so that quick messages keep their order.
let lastAction = Promise.resolve();

function showProblem(text) {
  if (byId("problem").textContent !== text) byId("problem").textContent = text;
}

async function post(action, fields = {}) {
  // Read each time, because signing in to the admin changes it.
  const token = document.cookie.match(/(?:^|; )csrftoken=([^;]*)/)?.[1] ?? "";
  try {
    const body = new URLSearchParams(fields);
    const response = await fetch(base + action, { method: "POST", headers: { "X-CSRFToken": token }, body });
    return (await response.json()).error ?? "";
  } catch {
    return texts.notSent;
  }
}

function act(action, fields) {
  lastAction = lastAction.then(async () => {
    const error = await post(action, fields);
    showProblem(error);
    scroller.scrollTop = scroller.scrollHeight;
    return !error;
  });
  return lastAction;
}

const make = (tag, properties) => Object.assign(document.createElement(tag), properties);

function fileOf(id, filename) {
  const url = `${base}files/${id}`;
  if (filename) return make("a", { className: "document", href: url, textContent: filename });
  return make("img", { src: url, alt: texts.image, onload: () => (scroller.scrollTop = scroller.scrollHeight) });
}

function buttonsFor(id, options) {
  return options.map(({ id: option, title, description }) => {
    const button = make("button", { textContent: title, onclick: () => act("choose", { id, option }) });
    if (description) button.append(" ", make("small", { textContent: description }));
    return button;
  });
}

function openList(id, label, options) {
  const sheet = byId("sheet");
  sheet.querySelector("strong").textContent = label;
  sheet.querySelector("[data-rows]").replaceChildren(...buttonsFor(id, options));
  sheet.show();
}

function create({ id, isOwn, kind, text, buttons, options, listLabel, hasFile, filename, time }) {
  const bubble = byId("bubble").content.firstElementChild.cloneNode(true);
  bubble.classList.add(isOwn ? "own" : "theirs", kind);
  bubble.querySelector("[data-sender]").textContent = isOwn ? texts.own : texts.theirs;
  bubble.querySelector("[data-text]").append(...format(text));
  bubble.querySelector("time").textContent = time;
  for (const part of bubble.querySelectorAll("[data-only]")) {
    if (!bubble.classList.contains(part.dataset.only)) part.remove();
  }
  for (const label of buttons) {
    const button = bubble.appendChild(document.createElement("button"));
    button.textContent = label;
    button.addEventListener("click", () => act("press", { id, text: label }));
  }
  if (hasFile) bubble.querySelector(".content").before(fileOf(id, filename));
  if (listLabel) {
    const onclick = () => openList(id, listLabel, options);
    bubble.append(make("button", { className: "opens-list", textContent: listLabel, onclick }));
  } else bubble.append(...buttonsFor(id, options));
  return list.appendChild(bubble);
}

function drawBubbles(bubbles) {
  const ids = new Set(bubbles.map(({ id }) => id));
  for (const [id, element] of drawn) {
    if (!ids.has(id) && drawn.delete(id)) element.remove();
  }
  for (const bubble of bubbles) {
    if (!drawn.has(bubble.id)) drawn.set(bubble.id, create(bubble));
    const ticks = drawn.get(bubble.id).querySelector(".ticks");
    ticks?.setAttribute("data-status", bubble.status);
    ticks?.setAttribute("aria-label", texts[bubble.status]);
  }
}

function draw({ bubbles, isTyping, isHeld, adminUrl }) {
  const isAtEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 60;
  drawBubbles(bubbles);
  byId("typing").hidden = !isTyping;
  byId("presence").textContent = isTyping ? texts.typing : texts.idle;
  byId("held").hidden = !isHeld;
  byId("in-admin").hidden = !adminUrl;
  if (adminUrl) byId("in-admin").href = adminUrl;
  if (isAtEnd) scroller.scrollTop = scroller.scrollHeight;
  hasUnread = bubbles.some(({ isOwn, status }) => !isOwn && status !== "read");
  reportRead();
}

function reportRead() {
  if (hasUnread && !document.hidden) post("read");
}

async function follow() {
  for (let seen = ""; ; ) {
    try {
      const screen = await (await fetch(`${base}screen?seen=${seen}`)).json();
      if (byId("problem").textContent === texts.offline) showProblem("");
      seen = screen.version;
      draw(screen);
    } catch {
      showProblem(texts.offline);
      seen = "";
      await new Promise((resume) => setTimeout(resume, RETRY_MS));
    }
  }
}

async function write() {
  const text = field.value.trim();
  if (!text) return;
  field.value = "";
  if (!(await act("write", { text }))) field.value = `${text}\n${field.value}`.trim();
}

byId("composer").addEventListener("submit", (event) => {
  event.preventDefault();
  write();
});

field.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  write();
});

for (const button of document.querySelectorAll("[data-action]")) {
  button.addEventListener("click", () => act(button.dataset.action, { text: button.textContent }));
}

byId("sheet").addEventListener("click", ({ target }) => target.closest("button") && byId("sheet").close());
byId("sheet").addEventListener("keydown", ({ key }) => key === "Escape" && byId("sheet").close());
document.addEventListener("visibilitychange", reportRead);
follow();
