// The open chat: joins the connection, the outbox and the composer to what is drawn.

import { Composer } from "./composer.js";
import { Connection } from "./connection.js";
import { Items } from "./items.js";
import { Outbox } from "./outbox.js";

const NEAR_END_PX = 48;

export class Panel {
  #element;
  #texts;
  #scroller;
  #connection;
  #outbox;
  #composer;
  #items;
  /** Whose words this tab holds. Null until the server has said. */
  #visitor = null;
  /** The ids of their messages when last drawn. */
  #ownIds = [];
  #announced = null;
  #isAtEnd = true;
  #unread = 0;
  #wasOpen;
  #wasRefused = false;

  constructor(element, signal) {
    this.#element = element;
    this.#wasOpen = element.isOpen;
    this.#texts = element.find(".texts").dataset;
    this.#connection = new Connection(element, signal, () => this.#update());
    this.#outbox = new Outbox(element, this.#connection, {
      changed: () => this.#update(),
      refused: (messages, error) => {
        this.#composer.restore(messages);
        this.#report(error);
      },
    });
    this.#composer = new Composer(element, {
      sent: (message) => this.#send(message),
      typed: () => this.#keepUnsent(),
      problem: (text) => this.#setProblem(text),
    });
    this.#items = new Items(element, {
      fileUrl: (id) => `${element.dataset.url}files/${id}`,
      chose: (item, place) => {
        this.#send({ text: item.choices.options[place].title, option: [["option_of", item.id], ["option", place]] });
        this.#keepFocus();
      },
      rated: (run, value, comment) => this.#act(`runs/${run}/rating`, Object.entries(comment === undefined ? { value } : { value, comment })),
    });
    this.#listen(signal);
    this.refresh();
  }

  refresh() {
    this.#connection.read();
  }

  /** The panel has opened or closed. */
  shown() {
    if (this.#element.isOpen && !this.#wasOpen) this.refresh();
    this.#wasOpen = this.#element.isOpen;
    this.#isAtEnd = true;
    this.#update();
  }

  #listen(signal) {
    const element = this.#element;
    const scroller = (this.#scroller = element.find(".scroller"));
    let top = 0;
    scroller.addEventListener("scroll", () => {
      // Only a move upwards leaves the end: the content may have grown since we last scrolled.
      const isNearEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < NEAR_END_PX;
      this.#isAtEnd = isNearEnd || (this.#isAtEnd && scroller.scrollTop >= top);
      top = scroller.scrollTop;
    });
    const resized = new ResizeObserver(() => this.#followEnd());
    for (const each of [scroller, element.find(".items")]) resized.observe(each);
    element.find(".suggestions").addEventListener("click", ({ target }) => {
      if (!target.matches("button")) return;
      this.#send({ text: target.textContent });
      this.#keepFocus();
    });
    element.find(".stop").addEventListener("click", () => this.#act(`runs/${this.#connection.state.awaited}/stop`));
    element.find(".earlier").addEventListener("click", async () => {
      const fromEnd = scroller.scrollHeight - scroller.scrollTop;
      this.#isAtEnd = false;
      await this.#connection.showEarlier();
      scroller.scrollTop = scroller.scrollHeight - fromEnd;
      scroller.focus({ preventScroll: true });
    });
    addEventListener("storage", () => this.#showUnread(this.#countUnread()), { signal });
  }

  #send(message) {
    this.#setProblem("");
    this.#isAtEnd = true;
    this.#outbox.add(message);
  }

  async #act(route, fields) {
    try {
      await this.#connection.post(route, fields);
    } catch (error) {
      this.#report(error);
      return false;
    }
    this.#setProblem("");
    this.#connection.look();
    this.#connection.tellTabs();
    return true;
  }

  #report(error) {
    this.#setProblem(error.code ? error.message : this.#texts.failed);
    if (["visitor_changed", "forbidden", "not_found"].includes(error.code)) this.refresh();
  }

  #setProblem(text) {
    this.#element.find(".problem").textContent = text;
  }

  /** For a button that is about to go. On a touch screen, the text box would raise the keyboard. */
  #keepFocus() {
    this.#element.find(matchMedia("(pointer: coarse)").matches ? ".scroller" : "textarea").focus({ preventScroll: true });
  }

  #update() {
    const { state, refusal } = this.#connection;
    if (state.visitor !== null) {
      this.#outbox.settle(state.items);
      if (state.visitor !== this.#visitor) this.#changeVisitor(state);
      this.#ownIds = state.items.filter((item) => item.by === "visitor").map((item) => item.id);
      this.#keepUnsent();
      this.#keepMark(state);
      this.#outbox.flush();
    }
    if (refusal) this.#setProblem(refusal.code ? refusal.message : this.#texts.failed);
    else if (this.#wasRefused) this.#setProblem("");
    this.#wasRefused = Boolean(refusal);
    this.#draw(state);
    this.#announce(state);
    this.#showUnread(this.#countUnread());
  }

  /** What one person typed must not stay for the next, unless it is they who have signed in. */
  #changeVisitor({ visitor, items }) {
    const before = this.#visitor;
    this.#visitor = visitor;
    this.#announced = null;
    if (before === null) {
      const kept = this.#element.unsent.get();
      if (kept?.visitor !== visitor) return;
      if (!this.#composer.text) this.#composer.set(kept.text);
      this.#outbox.messages.unshift(...kept.messages.map((message) => ({ ...message, files: [] })));
      this.#outbox.settle(items);
    } else if (before && !items.some((item) => this.#ownIds.includes(item.id))) {
      this.#outbox.clear();
      this.#composer.set("");
    }
  }

  #keepUnsent() {
    if (this.#visitor === null) return;
    const [visitor, text] = [this.#visitor, this.#composer.text];
    const messages = this.#outbox.messages.filter((message) => !message.isSent && !message.files.length);
    this.#element.unsent.set((text || messages.length) && { visitor, text, messages });
  }

  #keepMark({ visitor, items }) {
    const { mark, isOpen } = this.#element;
    const before = mark.get();
    if (!items.length) return before && !this.#outbox.messages.length && mark.set(null);
    const idsBy = (wanted) => items.filter(wanted).map((item) => item.id ?? 0);
    // On a new device, all up to their own last message has surely been read.
    const known = before?.visitor === visitor ? before.seen : Math.max(0, ...idsBy((item) => item.by === "visitor"));
    const seen = isOpen && !document.hidden ? Math.max(known, ...idsBy(() => true)) : known;
    if (before?.visitor !== visitor || before.seen !== seen) mark.set({ visitor, seen });
  }

  #countUnread() {
    const seen = this.#element.mark.get()?.seen ?? Infinity;
    return this.#connection.state.items.filter((item) => item.id > seen && item.by !== "visitor").length;
  }

  #showUnread(count) {
    const badge = this.#element.find(".unread");
    badge.hidden = !count || this.#element.isOpen;
    badge.lastElementChild.textContent = count > 99 ? "99+" : count;
    if (count === this.#unread) return;
    this.#unread = count;
    this.#element.dispatchEvent(new CustomEvent("thena-chat:unread", { bubbles: true, detail: { count } }));
  }

  #draw(state) {
    const find = (selector) => this.#element.find(selector);
    const isKnown = state.visitor !== null || this.#visitor === null;
    const pending = (isKnown ? this.#outbox.messages : []).map(({ key, text, files, isSent }) => {
      return { key, by: "visitor", text, files: files.map(({ name }) => ({ name })), isPending: !isSent };
    });
    const items = [...state.items, ...pending];
    this.#items.draw(items);
    const isWorking = state.activity || (state.awaited && !state.is_parked && !items.some((item) => item.is_draft));
    find(".activity").hidden = !isWorking;
    find(".words").textContent = state.activity || this.#texts.working;
    find(".words").classList.toggle("for-readers", !state.activity);
    find(".suggestions").hidden = state.visitor === null || items.length > 0 || Boolean(this.#connection.refusal);
    find(".earlier").hidden = !state.has_earlier;
    find(".held").hidden = !state.is_held;
    find(".offline").hidden = !this.#connection.isOffline;
    if (!state.awaited && this.#element.shadowRoot.activeElement === find(".stop")) this.#keepFocus();
    find(".stop").hidden = !state.awaited;
    this.#followEnd();
  }

  #followEnd() {
    if (this.#isAtEnd) this.#scroller.scrollTop = this.#scroller.scrollHeight;
  }

  /** Read out each new message, notice and activity once. The history is not read out. */
  #announce({ visitor, items, activity, is_held: isHeld }) {
    const announcer = this.#element.find(".announcer");
    if (visitor === null || !this.#announced) announcer.textContent = "";
    if (visitor === null) return;
    const said = new Map();
    for (const item of items.filter((each) => each.by !== "visitor" && !each.is_draft)) {
      said.set(item.id ?? item.key + item.text, () => this.#items.spoken(item));
    }
    if (activity) said.set(activity, () => activity);
    if (isHeld) said.set("held", () => this.#element.find(".held").textContent);
    if (this.#connection.isOffline) said.set("offline", () => this.#element.find(".offline").textContent);
    const oldest = this.#announced?.oldest ?? 0;
    const isNew = (key) => !this.#announced.keys.has(key) && !(key < oldest);
    const news = this.#announced ? [...said].filter(([key]) => isNew(key)) : [];
    if (news.length) announcer.textContent = news.map(([, words]) => words()).join(" ");
    this.#announced = { keys: new Set(said.keys()), oldest: items[0]?.id };
  }
}
