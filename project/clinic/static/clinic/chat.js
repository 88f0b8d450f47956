// The chat page: the site's own view takes a message, and the socket brings the reply.

import { Exchange, texts } from "./exchange.js";
import { RunSocket } from "./runs.js";

// What staff write belongs to no run, so the page asks for it: often while they hold the chat.
const NEWS_MS = { held: 2000, usual: 15000 };
const byId = (id) => document.getElementById(id);
const [composer, field, controls, scroller] = ["composer", "message", "controls", "scroller"].map(byId);
const socket = new RunSocket(byId("chat").dataset.socket, (problem) => {
  showProblem(problem === "offline" ? texts.offline : problem);
});
const exchanges = new Map();
let newsTimer;
let isSending = false;
// A message that may or may not have arrived. Sent again under the same key, it runs once.
let unconfirmed = null;

function showProblem(text) {
  if (byId("problem").textContent !== text) byId("problem").textContent = text;
}

// Read each time, because signing in changes it.
function csrfToken() {
  return document.cookie.match(/(?:^|; )csrftoken=([^;]*)/)?.[1] ?? "";
}

function unfinished() {
  return [...exchanges.values()].filter((exchange) => !exchange.isFinished);
}

// A request that waits for the front desk is stopped only when nothing else is under way.
function steered() {
  const active = unfinished().filter(({ status }) => status !== "waiting");
  return active.length ? active : unfinished();
}

function showControls() {
  const isBusy = unfinished().length > 0;
  const [shown, hidden] = isBusy ? [controls, byId("suggestions")] : [byId("suggestions"), controls];
  // On a phone, focus in the field would raise the keyboard over the reply.
  const refuge = matchMedia("(pointer: coarse)").matches ? scroller : field;
  if (hidden.contains(document.activeElement)) refuge.focus();
  shown.hidden = false;
  hidden.hidden = true;
}

function scrollToEnd() {
  scroller.scrollTop = scroller.scrollHeight;
}

function update(exchange, frame) {
  const isAtEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 40;
  const wasWaiting = exchange.status === "waiting";
  exchange.apply(frame);
  // The chat went on while the front desk decided, and their answer must not be missed above it.
  if (wasWaiting && exchange.status !== "waiting") byId("exchanges").append(exchange.element);
  showControls();
  if (isAtEnd) scrollToEnd();
  if (frame.type === "run.finished" || frame.type === "run.waiting") {
    byId("announcer").textContent = `${exchange.reply} ${exchange.outcome}`;
  }
  if (frame.type === "run.finished") expectNews(0);
}

function add(stored) {
  if (exchanges.has(stored.id)) return;
  const exchange = new Exchange(stored);
  exchanges.set(exchange.id, exchange);
  byId("exchanges").append(exchange.element);
  if (!exchange.isFinished) socket.follow(exchange.id, (frame) => update(exchange, frame));
  showControls();
  scrollToEnd();
}

function show({ exchanges: stored, isHeld }) {
  for (const each of stored) {
    if (each.status === "held") exchanges.get(each.id)?.mark("held");
    add(each);
  }
  byId("held").hidden = !isHeld;
  expectNews(isHeld ? NEWS_MS.held : NEWS_MS.usual);
}

function expectNews(wait) {
  clearTimeout(newsTimer);
  newsTimer = setTimeout(fetchNews, wait);
}

async function fetchNews() {
  if (document.hidden || !exchanges.size) return expectNews(NEWS_MS.held);
  try {
    const chat = await (await fetch(`${location.pathname}?news`)).json();
    const fromStaff = chat.exchanges.filter(({ id, status }) => status === "staff" && !exchanges.has(id));
    if (fromStaff.length) byId("announcer").textContent = fromStaff.map(({ reply }) => reply).join(" ");
    show(chat);
  } catch {
    expectNews(NEWS_MS.usual); // The socket says when the site is out of reach.
  }
}

async function post(message) {
  if (unconfirmed?.message !== message) {
    unconfirmed = { message, key: crypto.getRandomValues(new Uint32Array(4)).join("-") };
  }
  try {
    const response = await fetch(location.pathname, {
      method: "POST",
      headers: { "X-CSRFToken": csrfToken() },
      body: new URLSearchParams(unconfirmed),
    });
    return await response.json();
  } catch {
    return { error: texts.notSent };
  }
}

async function send(message) {
  if (isSending || !message) return;
  isSending = true;
  const { id, patient, error } = await post(message);
  isSending = false;
  showProblem(error ?? "");
  if (error) return;
  unconfirmed = null;
  // Only now, so that a message that was not sent is not lost, and neither is what came after it.
  field.value = field.value.trimStart().startsWith(message)
    ? field.value.trimStart().slice(message.length).trimStart()
    : field.value;
  byId("patient").textContent = patient;
  byId("account").hidden = false;
  byId("announcer").textContent = texts.running;
  add({ id, status: "queued", message, reply: "" });
}

composer.addEventListener("submit", (event) => {
  event.preventDefault();
  send(field.value.trim());
});

field.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  send(field.value.trim());
});

// The two rows take each other's place, so the second click of a double one would hit the other.
function onPress(row, act) {
  row.addEventListener("click", ({ target, detail }) => {
    if (target.matches("button") && detail < 2) act(target);
  });
}

onPress(byId("suggestions"), (button) => send(button.textContent));

onPress(controls, (button) => {
  // Newest first, or a queued run could start as the one before it ends.
  for (const exchange of steered().reverse()) {
    socket.steer(exchange.id, button.value);
    if (button.value === "stop") exchange.mark("stopping");
  }
});

byId("account").addEventListener("submit", ({ target }) => {
  target.elements.csrfmiddlewaretoken.value = csrfToken();
});

show(JSON.parse(byId("history").textContent));
