// Keeps a copy of the server's transcript: by socket where there is one, and otherwise by polling.

const POLL_MS = { busy: 600, open: 3000, closed: 20000 };
const MAX_RETRY_MS = 15000;
const READ_MS = 20000;
/** After a socket has failed to open twice running, as behind a proxy that passes none. */
const SOCKETLESS_MS = 120000;
const PAGE = 50;

const empty = (visitor) => ({ visitor, items: [] });

/** The server's own no, as against a request that may or may not have arrived. */
export class Refusal extends Error {
  constructor(status, { code, detail }) {
    super(detail);
    Object.assign(this, { status, code });
  }
}

export class Connection {
  /** `visitor` is null until the server has said who they are. */
  state = empty(null);
  isOffline = false;
  /** The refusal of this visitor, if the site will not have them. */
  refusal = null;

  #element;
  #signal;
  #changed;
  #tabs;
  #limit = PAGE;
  #version = "";
  #csrf = "";
  #socket = null;
  #timer;
  /** Goes up with each reading, so that a slower, older one is dropped. */
  #round = 0;
  #failures = 0;
  #deadSockets = 0;
  #socketlessUntil = 0;

  constructor(element, signal, changed) {
    this.#element = element;
    this.#signal = signal;
    this.#changed = changed;
    this.#tabs = new BroadcastChannel(element.channelName);
    this.#tabs.onmessage = ({ data }) => (data === this.state.visitor ? this.look() : this.read());
    document.addEventListener("visibilitychange", () => document.hidden || this.read(), { signal });
    addEventListener("online", () => this.read(), { signal });
    // A page that Back brings out of the browser's cache may be of someone who has signed out.
    addEventListener("pagehide", () => this.#forget(), { signal });
    addEventListener("pageshow", ({ persisted }) => persisted && this.read(), { signal });
    signal.addEventListener("abort", () => {
      this.#drop();
      this.#tabs.close();
    });
  }

  url(route, query = {}) {
    const url = new URL(this.#element.dataset.url + route, location.href);
    url.search = new URLSearchParams({ language: this.#element.lang, ...query });
    return url;
  }

  /** Ask over HTTP, with the cookies as they are now, and then follow what comes. */
  async read() {
    if (this.#signal.aborted) return;
    const round = this.#drop();
    let body;
    try {
      const url = this.url("transcript", { limit: this.#limit, version: this.#version });
      body = await this.#fetch(url, { signal: AbortSignal.timeout(READ_MS) });
    } catch (error) {
      if (round === this.#round) this.#fail(error);
      return;
    }
    if (round !== this.#round) return;
    [this.#failures, this.isOffline, this.refusal] = [0, false, null];
    const isOther = body.visitor !== this.state.visitor;
    this.state = { ...this.state, visitor: body.visitor };
    if (body.order) this.#apply(body);
    this.#version = body.version;
    this.#changed();
    if (isOther) this.tellTabs();
    if (body.ticket && Date.now() >= this.#socketlessUntil) this.#listen(body.ticket);
    else this.#poll();
  }

  /** Get whatever is new, the cheapest way. */
  look() {
    if (this.#socket?.readyState === WebSocket.OPEN) this.#socket.send("{}");
    else this.read();
  }

  showEarlier() {
    this.#limit += PAGE;
    return this.read();
  }

  tellTabs() {
    if (!this.#signal.aborted) this.#tabs.postMessage(this.state.visitor);
  }

  /** Give an anonymous visitor their session. The lock keeps two tabs from making one each. */
  async begin() {
    const begin = () => this.post("begin");
    const { visitor } = await (navigator.locks?.request(this.#element.channelName, begin) ?? begin());
    this.#drop(); // A reading on its way is of the visitor as they were.
    this.state = { ...this.state, visitor };
    this.#poll();
  }

  async post(route, fields = [], headers = {}) {
    // Daphne refuses a multipart body that has no part.
    const body = fields.some(([, value]) => value instanceof File) ? new FormData() : new URLSearchParams();
    for (const [name, value] of fields) body.append(name, value);
    const attempt = async () => {
      this.#csrf ||= (await this.#fetch(this.url("csrf"))).token;
      return this.#fetch(this.url(route), { method: "POST", body, headers: { "X-CSRFToken": this.#csrf, ...headers } });
    };
    try {
      return await attempt();
    } catch (error) {
      if (error.code !== "csrf_failed") throw error;
      this.#csrf = ""; // Signing in changes it.
      return attempt();
    }
  }

  async #fetch(url, options) {
    const response = await fetch(url, { cache: "no-store", ...options });
    if (response.ok) return response.json();
    const error = await response.json().catch(() => ({}));
    if ([502, 503, 504].includes(response.status)) throw new Error(`HTTP ${response.status}`);
    throw new Refusal(response.status, error);
  }

  #apply({ order, items, ...outline }) {
    const known = new Map([...this.state.items, ...items].map((item) => [item.key, item]));
    this.state = { ...outline, visitor: this.state.visitor, items: order.map((key) => known.get(key)) };
  }

  #listen(ticket) {
    const url = this.url("socket");
    url.protocol = url.protocol.replace("http", "ws");
    const socket = (this.#socket = new WebSocket(url));
    let hasSpoken = false;
    socket.onopen = () => socket.send(JSON.stringify({ ticket, limit: this.#limit }));
    socket.onmessage = ({ data }) => {
      clearTimeout(this.#timer);
      [hasSpoken, this.#deadSockets, this.#version] = [true, 0, ""];
      this.#apply(JSON.parse(data));
      this.#changed();
    };
    socket.onclose = ({ code }) => {
      if (!hasSpoken && ++this.#deadSockets >= 2) this.#socketlessUntil = Date.now() + SOCKETLESS_MS;
      if (code !== 4401) return this.#later(300 + Math.random() * 1500);
      // They signed in or out. The other tab's new cookie may still be on its way.
      this.#forget();
      this.#later(400);
      setTimeout(() => this.read(), 3000);
    };
    this.#timer = setTimeout(() => socket.close(), READ_MS);
  }

  #poll() {
    const { awaited, is_parked: isParked, items } = this.state;
    const isBusy = (awaited && !isParked) || items.some((item) => item.is_draft);
    if (isBusy) this.#later(POLL_MS.busy);
    else if (items.length) this.#later(this.#element.isOpen && !document.hidden ? POLL_MS.open : POLL_MS.closed);
  }

  #fail(error) {
    if (error instanceof Refusal && error.status < 500 && error.status !== 429) {
      const wasSomeone = this.state.visitor !== "";
      [this.state, this.#version, this.refusal, this.isOffline] = [empty(""), "", error, false];
      if (wasSomeone) this.tellTabs();
    } else {
      this.isOffline = true;
      this.#later(Math.min(MAX_RETRY_MS, 500 * 1.6 ** this.#failures++) * (0.5 + Math.random() / 2));
    }
    this.#changed();
  }

  #forget() {
    this.#drop();
    [this.state, this.#version] = [empty(null), ""];
    this.#changed();
  }

  #later(milliseconds) {
    this.#drop();
    this.#timer = setTimeout(() => this.read(), milliseconds);
  }

  #drop() {
    clearTimeout(this.#timer);
    const socket = this.#socket;
    if (socket) {
      socket.onmessage = socket.onclose = this.#socket = null;
      // To close one that is still connecting is an error in the console.
      if (socket.readyState === WebSocket.CONNECTING) socket.onopen = () => socket.close();
      else socket.close();
    }
    return ++this.#round;
  }
}
