// Sends the visitor's messages in order. Each has a key, so trying again cannot double it.

import { Refusal } from "./connection.js";

const MAX_RETRY_MS = 10000;

function newKey() {
  return Array.from(crypto.getRandomValues(new Uint8Array(16)), (byte) => byte.toString(16).padStart(2, "0")).join("");
}

export class Outbox {
  /** Those that the transcript does not show yet. */
  messages = [];

  #element;
  #connection;
  #on;
  #isSending = false;
  #failures = 0;
  #timer;

  /** `on` has `changed()`, and `refused(message, error)`. */
  constructor(element, connection, on) {
    this.#element = element;
    this.#connection = connection;
    this.#on = on;
  }

  /** `message` has `text`, and may have `files`, a tapped `option` and an earlier `key`. */
  add(message) {
    this.messages.push({ key: newKey(), files: [], ...message });
    this.#on.changed();
    this.flush();
  }

  /** Drop those that have arrived, even if their response has not. */
  settle(items) {
    const arrived = new Set(items.map((item) => item.ref));
    this.messages = this.messages.filter((message) => !arrived.has(message.key.slice(-16)));
  }

  clear() {
    this.messages = [];
  }

  async flush() {
    const message = this.messages.find((each) => !each.isSent);
    if (this.#isSending || !message || this.#connection.state.visitor === null) return;
    clearTimeout(this.#timer);
    this.#isSending = true;
    try {
      await this.#send(message);
      [message.isSent, this.#failures] = [true, 0];
      this.#connection.tellTabs();
      this.#connection.look();
    } catch (error) {
      // A server that failed may yet have stored it, which only the same key can find out.
      if (!(error instanceof Refusal) || (error.status >= 500 && this.#failures < 2)) {
        this.#timer = setTimeout(() => this.flush(), Math.min(MAX_RETRY_MS, 500 * 2 ** this.#failures++));
        return;
      }
      this.#failures = 0;
      // The later ones may make no sense without it.
      const unsent = this.messages.filter((each) => !each.isSent);
      this.messages = this.messages.filter((each) => each.isSent);
      this.#on.refused(unsent, error);
    } finally {
      this.#isSending = false;
    }
    this.#on.changed();
    this.flush();
  }

  async #send({ key, text, files, option = [] }) {
    const connection = this.#connection;
    if (!connection.state.visitor) {
      await connection.begin();
      this.#on.changed();
    }
    const fields = [["visitor", connection.state.visitor], ["key", key], ["text", text], ...option];
    const post = (headers) => connection.post("messages", [...fields, ...files.map((file) => ["files", file])], headers);
    try {
      await post();
    } catch (error) {
      if (error.code !== "captcha_required") throw error;
      const token = await this.#solveCaptcha().catch(() => null);
      if (!token) throw error;
      await post({ "X-Thena-Captcha": token });
    }
  }

  async #solveCaptcha() {
    let token;
    const detail = { respondWith: (given) => (token = given) };
    this.#element.dispatchEvent(new CustomEvent("thena-chat:captcha", { bubbles: true, detail }));
    return token;
  }
}
