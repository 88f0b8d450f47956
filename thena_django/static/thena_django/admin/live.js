// Keeps a page's [data-live] elements up to date. A socket says when to fetch them again, and
// carries the text that a model is writing. Without one, the page polls.
"use strict";
{
  const POLL_MS = 1000;
  const FULL_REFRESH_MS = 10000;
  const SILENCE_MS = 30000;
  const SOCKET_ATTEMPTS = 3;
  const REFUSED = [4403, 4404, 4429];

  const indicator = document.getElementById("thena-live");
  const drafts = new Map();
  let socket = null;
  let hasHeard = false;
  let lastHeardAt = 0;
  let failedSockets = 0;
  let lastFullAt = Date.now();
  let isFetching = false;
  let isStale = false;
  let hasEnded = false;

  const show = (state) => {
    if (indicator.dataset.state === state) return;
    indicator.dataset.state = state;
    indicator.textContent = indicator.getAttribute(`data-label-${state}`);
  };

  // A transcript stays at its end, unless the reader has scrolled away from there.
  const following = (change) => {
    const atEnd = [...document.querySelectorAll("[data-follow]")].filter(
      (pane) => pane.scrollHeight - pane.scrollTop - pane.clientHeight < 48,
    );
    change();
    for (const pane of atEnd) pane.scrollTop = pane.scrollHeight;
  };

  const showDrafts = () => {
    for (const element of document.querySelectorAll("[data-draft]")) {
      const text = drafts.get(element.dataset.draft);
      const shown = element.textContent;
      // The page and the socket race, and either may be ahead.
      if (text !== undefined && !shown.startsWith(text)) element.textContent = text;
    }
  };

  const apply = (html) => {
    const fresh = new DOMParser().parseFromString(html, "text/html");
    following(() => {
      for (const region of document.querySelectorAll("[data-live]")) {
        const next = fresh.getElementById(region.getAttribute("id"));
        if (next) window.thena.morph(region, next, window.thena.keepsOrder);
      }
      showDrafts();
    });
    document.dispatchEvent(new CustomEvent("thena:updated"));
  };

  const end = () => {
    hasEnded = true;
    disconnect();
    show("ended");
  };

  const fetchRegions = async () => {
    const isFull = Date.now() - lastFullAt >= FULL_REFRESH_MS;
    const response = await fetch(location.href, {
      headers: { "X-Thena-Live": isFull ? "full" : "quick" },
      redirect: "manual",
      signal: AbortSignal.timeout(SILENCE_MS),
    });
    if (response.type === "opaqueredirect" || [401, 403, 404].includes(response.status)) return end();
    if (!response.ok) throw new Error(response.statusText);
    const html = await response.text();
    if (hasEnded) return;
    apply(html);
    if (isFull) lastFullAt = Date.now();
    // Sockets that failed while the whole server was away say nothing about sockets.
    if (indicator.dataset.state === "offline") failedSockets = 0;
    show(hasHeard ? "socket" : "polling");
    connect();
  };

  // One request at a time, and a rest as long as it took: a busy site is not made busier.
  const refresh = async () => {
    isStale = true;
    if (!indicator || isFetching || hasEnded || document.hidden) return;
    isFetching = true;
    isStale = false;
    const began = performance.now();
    try {
      await fetchRegions();
    } catch {
      disconnect();
      if (!hasEnded) show("offline");
    }
    setTimeout(() => {
      isFetching = false;
      if (isStale) refresh();
    }, Math.min(performance.now() - began, POLL_MS));
  };

  const hear = ({ data }) => {
    const { stale, forget = [], append = {} } = JSON.parse(data);
    [hasHeard, lastHeardAt, failedSockets] = [true, Date.now(), 0];
    show("socket");
    for (const key of forget) drafts.delete(key);
    for (const [key, text] of Object.entries(append)) drafts.set(key, (drafts.get(key) ?? "") + text);
    following(showDrafts);
    if (stale) refresh();
  };

  const connect = () => {
    if (socket || hasEnded || document.hidden) return;
    if (!indicator.dataset.socket || failedSockets >= SOCKET_ATTEMPTS) return;
    const url = new URL(indicator.dataset.socket, location.href);
    url.protocol = url.protocol.replace("http", "ws");
    socket = new WebSocket(url);
    lastHeardAt = Date.now();
    socket.onmessage = hear;
    socket.onclose = ({ code }) => {
      failedSockets = REFUSED.includes(code) ? SOCKET_ATTEMPTS : failedSockets + 1;
      disconnect();
      refresh(); // The page's own answer decides whether the viewer may go on.
    };
  };

  const disconnect = () => {
    if (!socket) return;
    socket.onmessage = socket.onclose = null;
    socket.close();
    [socket, hasHeard] = [null, false];
    drafts.clear();
  };

  const tick = () => {
    if (socket && Date.now() - lastHeardAt > SILENCE_MS) disconnect();
    if (!hasHeard || Date.now() - lastFullAt >= FULL_REFRESH_MS) refresh();
  };

  window.thena = { keepsOrder: () => false, ...window.thena, refresh };
  for (const pane of document.querySelectorAll("[data-follow]")) pane.scrollTop = pane.scrollHeight;
  if (indicator) {
    if (!indicator.dataset.socket) show("polling");
    connect();
    setInterval(tick, POLL_MS);
    document.addEventListener("visibilitychange", () => (document.hidden ? disconnect() : refresh()));
  }
}
