// <thena-chat>: the bubble. All else is loaded when it opens, or if this browser has a chat under way.

const PHONE = matchMedia("(max-width: 480px), (max-height: 420px)");

/** Browser storage for one value. A browser may refuse it, and the chat then does without. */
function stored(area, name) {
  return {
    get() {
      try {
        return JSON.parse(window[area].getItem(name));
      } catch {
        return null;
      }
    },
    set(value) {
      try {
        if (value) window[area].setItem(name, JSON.stringify(value));
        else window[area].removeItem(name);
      } catch {
        // Only the next page is the poorer for it.
      }
    },
  };
}

class ThenaChat extends HTMLElement {
  #root;
  #panel;
  #loading;
  #listeners;
  #isOpen = false;

  connectedCallback() {
    this.channelName = `thena-chat:${this.dataset.url}`;
    /** That a chat is under way, and how far it was read. It holds no text and no token. */
    this.mark = stored("localStorage", this.channelName);
    /** What this tab has typed and not yet sent. */
    this.unsent = stored("sessionStorage", `${this.channelName}:unsent`);
    this.wasOpen = stored("sessionStorage", `${this.channelName}:open`);
    this.#listeners = new AbortController();
    const { signal } = this.#listeners;
    // An element that a script inserts may not have its children yet.
    queueMicrotask(() => signal.aborted || this.#build(signal));
  }

  disconnectedCallback() {
    this.#listeners.abort();
    this.#panel = this.#loading = null;
  }

  get isOpen() {
    return this.#isOpen;
  }

  open() {
    this.#show(true);
    this.find(PHONE.matches ? ".scroller" : "textarea").focus();
  }

  close() {
    if (this.hasAttribute("inline")) return;
    const hadFocus = this.shadowRoot.activeElement;
    this.#show(false);
    if (hadFocus) this.find(".launcher").focus();
  }

  /** Ask the server who the visitor is now, as after a sign-in that loads no new page. */
  refresh() {
    this.#panel?.refresh();
  }

  find(selector) {
    return this.#root.querySelector(selector);
  }

  #build(signal) {
    const link = Object.assign(document.createElement("link"), { rel: "stylesheet", nonce: this.nonce });
    const root = this.querySelector("template").content.firstElementChild.cloneNode(true);
    this.#root = root;
    link.addEventListener("load", () => {
      root.hidden = false;
      this.#panel?.shown();
    });
    link.href = this.dataset.stylesheet;
    (this.shadowRoot ?? this.attachShadow({ mode: "open" })).replaceChildren(link, root);

    this.find(".launcher").addEventListener("click", () => (this.#isOpen ? this.close() : this.open()));
    this.find(".close").addEventListener("click", () => this.close());
    this.find(".composer").addEventListener("submit", async (event) => {
      event.preventDefault();
      if (this.#panel) return;
      await this.#load(); // On a slow connection they can be quicker than the rest of the code.
      if (this.#panel) this.find(".composer").requestSubmit();
    });
    root.addEventListener("keydown", (event) => this.#onKey(event));
    // The page's own shortcuts would take what is typed here for keys pressed on the page.
    for (const type of ["keyup", "keypress"]) root.addEventListener(type, (event) => event.stopPropagation());
    PHONE.addEventListener("change", () => this.#setRole(), { signal });
    addEventListener("storage", () => this.mark.get() && this.#load(), { signal });

    this.#show(this.hasAttribute("inline") || Boolean(this.wasOpen.get() && !PHONE.matches));
    if (this.mark.get()) this.#load();
  }

  #show(isOpen) {
    this.#isOpen = isOpen;
    this.#root.classList.toggle("open", isOpen);
    this.find(".panel").hidden = !isOpen;
    this.find(".launcher").setAttribute("aria-expanded", isOpen);
    if (!this.hasAttribute("inline")) this.wasOpen.set(isOpen);
    this.#setRole();
    if (isOpen) this.#load();
    this.#panel?.shown();
  }

  get #coversPage() {
    return this.#isOpen && PHONE.matches && !this.hasAttribute("inline");
  }

  #setRole() {
    if (this.hasAttribute("inline")) return;
    this.find(".panel").setAttribute("role", "dialog");
    this.find(".panel").setAttribute("aria-modal", this.#coversPage);
  }

  #onKey(event) {
    event.stopPropagation();
    // Safari ends a composition before the key that confirms it, which only 229 tells.
    if (event.isComposing || event.keyCode === 229) return;
    if (event.key === "Escape") this.close();
    if (event.key === "Enter" && !event.shiftKey && event.target.matches("textarea")) {
      event.preventDefault();
      event.target.form.requestSubmit();
    }
    if (event.key !== "Tab" || !this.#coversPage) return;
    const [first, last] = [this.find(".close"), this.find(".send")];
    if (event.target !== (event.shiftKey ? first : last)) return;
    event.preventDefault();
    (event.shiftKey ? last : first).focus();
  }

  #load() {
    const { signal } = this.#listeners;
    return (this.#loading ??= import(new URL(this.dataset.panel, document.baseURI)).then(
      ({ Panel }) => {
        if (!signal.aborted) this.#panel = new Panel(this, signal);
      },
      () => {
        this.#loading = null;
        this.find(".problem").textContent = this.find(".texts").dataset.failed;
      },
    ));
  }
}

if (!customElements.get("thena-chat")) customElements.define("thena-chat", ThenaChat);
