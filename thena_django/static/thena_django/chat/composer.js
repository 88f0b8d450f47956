// The text box and its files. It refuses early what the server would refuse.

import { make } from "./items.js";

export class Composer {
  #files = [];
  #form;
  #box;
  #picker;
  #texts;
  #on;

  /** `on` has `sent(message)`, `typed()` and `problem(text)`. */
  constructor(element, on) {
    const form = (this.#form = element.find(".composer"));
    this.#box = form.querySelector("textarea");
    this.#picker = form.querySelector("input[type=file]");
    this.#texts = element.find(".texts").dataset;
    this.#on = on;
    form.addEventListener("submit", () => this.#submit());
    this.#box.addEventListener("input", () => {
      this.#fit();
      on.typed();
    });
    if (this.#picker) this.#takeFiles(element.find(".panel"));
  }

  get text() {
    return this.#box.value;
  }

  set(text, files = []) {
    this.#box.value = text;
    this.#files = files;
    this.#fit();
    this.#drawFiles();
  }

  /** Put back what was refused, ahead of whatever has been typed since. */
  restore(messages) {
    const typed = messages.filter((message) => !message.option);
    const text = [...typed.map((message) => message.text), this.text].filter(Boolean).join("\n");
    this.set(text, [...typed.flatMap((message) => message.files), ...this.#files]);
  }

  #submit() {
    const text = this.text.trim();
    if (!text && !this.#files.length) return;
    if ([...text].length > this.#form.dataset.length) return this.#on.problem(this.#texts.tooLong);
    const files = this.#files;
    this.set("");
    this.#on.sent({ text, files });
  }

  #takeFiles(panel) {
    this.#form.querySelector(".attach").addEventListener("click", () => this.#picker.click());
    this.#picker.addEventListener("change", () => {
      this.#add([...this.#picker.files]);
      this.#picker.value = "";
    });
    const take = (event, data) => {
      if (!data.files.length) return;
      event.preventDefault();
      this.#add([...data.files]);
    };
    // A copy from a spreadsheet has a picture of the cells beside their text.
    this.#box.addEventListener("paste", (event) => event.clipboardData.getData("text/plain") || take(event, event.clipboardData));
    panel.addEventListener("drop", (event) => take(event, event.dataTransfer));
    panel.addEventListener("dragover", (event) => event.dataTransfer.types.includes("Files") && event.preventDefault());
  }

  #add(added) {
    const [files, limits, kinds] = [[...this.#files, ...added], this.#form.dataset, this.#picker.accept.split(",")];
    if (added.some((file) => file.type && !kinds.includes(file.type))) return this.#on.problem(this.#texts.wrongKind);
    if (files.length > limits.files) return this.#on.problem(this.#texts.tooMany);
    if (files.reduce((sum, file) => sum + file.size, 0) > limits.bytes) return this.#on.problem(this.#texts.tooLarge);
    this.#on.problem("");
    this.set(this.text, files);
    this.#box.focus();
  }

  #drawFiles() {
    const chips = this.#files.map((file) => {
      const onclick = () => {
        this.set(this.text, this.#files.filter((other) => other !== file));
        this.#box.focus();
      };
      return make("button", { type: "button", onclick, ariaLabel: `${this.#texts.remove} ${file.name}` }, make("span", {}, file.name));
    });
    this.#form.querySelector(".picked").replaceChildren(...chips);
  }

  #fit() {
    this.#box.style.height = "";
    if (this.text && this.#box.scrollHeight) this.#box.style.height = `${this.#box.scrollHeight}px`;
  }
}
