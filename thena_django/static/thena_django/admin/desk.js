// A conversation's page: tells colleagues who is here, and puts saved replies in the reply box.
"use strict";
{
  const HEARTBEAT_MS = 10000;
  const presence = document.getElementById("thena-presence");
  const box = document.querySelector("#thena-reply textarea");
  const menu = document.getElementById("thena-saved");

  let told = "gone";
  let lastBeat = Promise.resolve();
  const stateNow = () => (document.hidden ? "gone" : box?.value.trim() ? "typing" : "reading");

  const tell = (state) => {
    const isOver = document.getElementById("thena-live").dataset.state === "ended";
    if (isOver || (state === "gone" && told === "gone")) return;
    told = state;
    const body = new URLSearchParams(new FormData(document.getElementById("thena-act")));
    body.set("state", state);
    const post = () => fetch(presence.dataset.url, { method: "POST", body, keepalive: true, redirect: "manual" });
    // In order, or an older state could be stored last. A page that is closing cannot wait.
    lastBeat = (state === "gone" ? post() : lastBeat.then(post)).catch(() => {});
  };
  const tellChange = () => stateNow() !== told && tell(stateNow());

  if (presence) {
    tellChange();
    setInterval(() => tell(stateNow()), HEARTBEAT_MS);
    for (const name of ["input", "visibilitychange", "thena:updated"]) document.addEventListener(name, tellChange);
    addEventListener("pagehide", () => tell("gone"));
  }

  for (const tab of document.querySelectorAll("[name=thena-mode]")) {
    // Not for the arrow keys, whose click has no pointer: they go on to the next tab.
    tab.closest("label").addEventListener("pointerup", () => {
      setTimeout(() => document.querySelector(`#thena-${tab.value} textarea`).focus());
    });
  }

  if (menu) {
    const options = [...menu.querySelectorAll("[data-shortcut]")];
    const shown = () => options.filter((option) => !option.parentNode.hidden);
    const fold = (text) => text.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase();
    /** The shortcut that is being typed: the box holds nothing else. */
    const typed = () => (/^\/\S*$/.test(box.value) ? fold(box.value) : "");

    const highlight = (chosen) => {
      for (const option of options) option.ariaCurrent = option === chosen ? "true" : null;
      chosen?.scrollIntoView({ block: "nearest" });
    };

    const insert = (option) => {
      if (typed()) box.value = "";
      box.setRangeText(option.value, box.selectionStart, box.selectionEnd, "end");
      box.focus();
      box.dispatchEvent(new Event("input", { bubbles: true }));
      menu.open = false;
    };

    box.addEventListener("input", () => {
      const start = typed();
      for (const option of options) option.parentNode.hidden = !fold(option.dataset.shortcut).startsWith(start);
      menu.open = Boolean(start) && shown().length > 0;
      highlight(menu.open ? shown()[0] : null);
    });

    box.addEventListener("keydown", (event) => {
      const at = shown().findIndex((option) => option.ariaCurrent);
      const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
      if (!menu.open || at < 0 || event.isComposing) return;
      if (step) highlight(shown().at((at + step) % shown().length));
      else if (["Enter", "Tab"].includes(event.key)) insert(shown()[at]);
      else return;
      event.preventDefault();
      event.stopPropagation(); // Or Enter would send it unread.
    });

    for (const option of options) option.addEventListener("click", () => insert(option));
  }
}
