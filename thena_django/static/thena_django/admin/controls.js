// Buttons that act without leaving the page, and other small comforts. Forms work without it too.
"use strict";
{
  const TOAST_MS = 8000;
  const toasts = document.getElementById("thena-toasts");
  const sending = new WeakSet();

  const toast = (level, text) => {
    const note = document.createElement("p");
    note.className = `thena-toast thena-toast-${level}`;
    note.textContent = text;
    note.addEventListener("click", () => note.remove());
    // Quick replies would pile up the same words.
    for (const old of [...toasts.children]) if (old.textContent === text) old.remove();
    toasts.append(note);
    setTimeout(() => note.remove(), level === "success" ? TOAST_MS : 3 * TOAST_MS);
  };

  const renew = (form, tokens) => {
    for (const field of form.querySelectorAll(tokens)) {
      field.value = crypto.getRandomValues(new Uint32Array(4)).join("-");
    }
  };

  const send = async (form, button) => {
    const url = button?.getAttribute("formaction") ?? form.getAttribute("action") ?? location.href;
    const sent = [...form.querySelectorAll("textarea, [type=text]")].map((field) => [field, field.value]);
    const response = await fetch(url, {
      method: "POST",
      body: new URLSearchParams(new FormData(form)),
      headers: { "X-Thena-Live": "quick" },
      redirect: "error",
    });
    const { level, text } = await response.json();
    if (text) toast(level, text);
    form.dispatchEvent(new CustomEvent("thena:answered", { bubbles: true }));
    renew(form, "[name=submission]"); // Whatever the answer was, the next press is a new one.
    if (level !== "success") return;
    // Until now a repeat was the same submission, for the server to drop. From here on it is new.
    renew(form, "[data-token]");
    // What was typed while the request was on its way stays.
    for (const [field, value] of sent) {
      if (field.value.startsWith(value)) field.value = field.value.slice(value.length);
    }
  };

  document.addEventListener("submit", async (event) => {
    const { target: form, submitter } = event;
    if (!form.hasAttribute("data-in-place")) return;
    event.preventDefault();
    const sender = submitter ?? form;
    if (sending.has(sender)) return;
    sending.add(sender);
    await send(form, submitter).catch(() => toast("error", toasts.dataset.failed));
    sending.delete(sender);
    window.thena.refresh();
  });

  // By the second click of a double click, the next call's Approve may be under the pointer.
  document.addEventListener("click", (event) => {
    if (event.detail > 1 && event.target.closest("button[formaction]")) event.preventDefault();
  });

  const closeMenus = (except) => {
    for (const menu of document.querySelectorAll(".thena-menu[open]")) {
      if (!menu.contains(except)) menu.open = false;
    }
  };

  document.addEventListener("keydown", (event) => {
    const { key, target } = event;
    if (key === "Escape") {
      target.closest(".thena-menu")?.querySelector("summary").focus();
      closeMenus(null);
    }
    if (key === "Enter" && !event.shiftKey && !event.isComposing && target.matches("[data-enter-sends]")) {
      event.preventDefault();
      target.form.requestSubmit(target.form.querySelector("button"));
    }
  });

  document.addEventListener("click", async ({ target }) => {
    closeMenus(target);
    const button = target.closest("[data-copy]");
    if (!button) return;
    const field = document.getElementById(button.dataset.copy);
    field.select(); // Where the clipboard is closed to us, as on plain HTTP, it is ready for Ctrl+C.
    await navigator.clipboard?.writeText(field.value).then(
      () => toast("success", button.dataset.copied),
      () => {},
    );
  });

  // The server gives the seconds so far, so a wrong clock on this computer does not matter.
  const zeros = new WeakMap();
  const tickStopwatches = () => {
    for (const watch of document.querySelectorAll("[data-stopwatch]")) {
      const given = watch.dataset.stopwatch;
      if (zeros.get(watch)?.given !== given) zeros.set(watch, { given, at: Date.now() - given * 1000 });
      const seconds = Math.floor((Date.now() - zeros.get(watch).at) / 1000);
      const parts = [Math.floor(seconds / 3600), Math.floor(seconds / 60) % 60, seconds % 60];
      const [first, ...rest] = parts[0] ? parts : parts.slice(1);
      const text = [first, ...rest.map((part) => String(part).padStart(2, "0"))].join(":");
      if (watch.textContent !== text) watch.textContent = text;
    }
  };
  tickStopwatches();
  setInterval(tickStopwatches, 250);
  document.addEventListener("thena:updated", tickStopwatches);
}
