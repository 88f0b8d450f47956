// The header's badges, and a browser notification when one grows. Unlike a live page, it goes on
// asking while its tab is hidden: that is when staff need it.
"use strict";
{
  const POLL_MS = 10000;
  const MIN_GAP_MS = 2000;
  // Within this time, a kind's notification is replaced in silence.
  const STORM_MS = 60000;

  const template = document.getElementById("thena-badges-template");
  const bar = template.content.firstElementChild.cloneNode(true);
  const bell = bar.querySelector(".thena-bell");
  const title = document.title;
  const storageKey = `thena-badges:${template.dataset.url}:${template.dataset.user}`;
  const hasNotifications = "Notification" in window && window.isSecureContext;
  let memory = {};
  let askedAt = 0;
  let timer = null;
  let hasEnded = false;

  // Tabs share what was seen, so that one of them notifies. Storage may be closed to us.
  const recall = () => {
    try {
      memory = JSON.parse(localStorage.getItem(storageKey)) ?? memory;
    } catch {}
    return memory;
  };

  const remember = (changes) => {
    memory = { ...recall(), ...changes };
    try {
      localStorage.setItem(storageKey, JSON.stringify(memory));
    } catch {}
  };

  const isOn = () => hasNotifications && Notification.permission === "granted" && recall().isOn === true;

  const showBell = () => {
    bell.hidden = !hasNotifications;
    bell.disabled = hasNotifications && Notification.permission === "denied";
    bell.title = bell.disabled ? bell.dataset.blocked : bell.getAttribute("aria-label");
    bell.setAttribute("aria-pressed", isOn());
  };

  const notify = ({ kind, text, url }, renotify) => {
    try {
      const notification = new Notification(text, { tag: `thena-${kind}`, body: location.host, renotify });
      notification.onclick = () => {
        notification.close();
        // In another tab: this one may hold a reply that is half written.
        url ? window.open(url) : window.focus();
      };
    } catch {} // On Android only a service worker may notify.
  };

  const announce = (badges) => {
    const before = recall().seen;
    const seen = Object.fromEntries(Object.entries(before ?? {}).map(([kind, last]) => [kind, { ...last, count: 0 }]));
    for (const badge of badges) {
      const last = before?.[badge.kind] ?? { count: 0, newest: 0, soundedAt: 0 };
      const now = { ...last, count: badge.count, newest: Math.max(badge.newest, last.newest) };
      if (before && isOn() && (now.count > last.count || now.newest > last.newest)) {
        const sounds = Date.now() - last.soundedAt > STORM_MS;
        if (sounds) now.soundedAt = Date.now();
        notify(badge, sounds);
      }
      seen[badge.kind] = now;
    }
    remember({ seen });
  };

  const build = ({ kind, icon, label, isFault }) => {
    const link = document.createElement("a");
    link.className = `thena-count${isFault ? " thena-fault" : ""}`;
    link.dataset.kind = kind;
    const picture = new DOMParser().parseFromString(icon, "text/html").body.firstChild;
    link.append(picture, Object.assign(document.createElement("span"), { textContent: label }), document.createElement("b"));
    return link;
  };

  // Badges that stay are not rebuilt, so one that has the focus keeps it.
  const show = (badges) => {
    const old = new Map([...bar.querySelectorAll(".thena-count")].map((link) => [link.dataset.kind, link]));
    let next = bell;
    for (const badge of badges.toReversed()) {
      const link = old.get(badge.kind) ?? bar.insertBefore(build(badge), next);
      old.delete(badge.kind);
      link.lastChild.textContent = badge.figure;
      link.title = link.ariaLabel = badge.text;
      if (badge.url) link.href = badge.url;
      next = link;
    }
    for (const link of old.values()) link.remove();
    fit();
    const total = badges.reduce((sum, badge) => sum + badge.addsToTitle, 0);
    document.title = total ? `(${total}) ${title}` : title;
  };

  // Labels give way before the header would grow, and push the page down under the pointer.
  const fit = () => {
    delete bar.dataset.crowded;
    const tallest = Math.max(...[...bar.children].map((child) => child.offsetHeight));
    if (bar.offsetHeight > tallest * 1.5) bar.dataset.crowded = "";
  };

  const poll = async () => {
    askedAt = Date.now();
    pollIn(POLL_MS);
    try {
      const response = await fetch(template.dataset.url, { redirect: "manual", signal: AbortSignal.timeout(POLL_MS) });
      hasEnded = response.type === "opaqueredirect" || [401, 403].includes(response.status);
      if (hasEnded) return show([]);
      const { badges } = await response.json();
      show(badges);
      announce(badges);
    } catch {} // The last counts stay until the server answers again.
    showBell();
  };

  const pollIn = (milliseconds) => {
    clearTimeout(timer);
    timer = setTimeout(() => hasEnded || poll(), milliseconds);
  };

  const pollSoon = () => pollIn(askedAt + MIN_GAP_MS - Date.now());

  bell.addEventListener("click", async () => {
    remember({ isOn: !isOn() && (await Notification.requestPermission()) === "granted" });
    showBell();
  });

  const userTools = document.getElementById("user-tools");
  userTools ? userTools.before(bar) : (document.getElementById("content") ?? document.body).prepend(bar);
  showBell();
  poll();
  document.addEventListener("thena:updated", pollSoon);
  document.addEventListener("visibilitychange", () => document.hidden || pollSoon());
  window.addEventListener("resize", fit);
}
