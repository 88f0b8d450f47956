// One message and its reply. Whatever a patient or a model wrote is only ever set as text.

const UNFINISHED = ["queued", "running", "waiting", "stopping"];
// The step whose text is what tools confirmed.
const CONFIRMATIONS = 0;
const template = document.getElementById("exchange");
export const texts = document.getElementById("texts").dataset;

export class Exchange {
  // Each model call's text so far, by step.
  #answers = new Map();
  #reply;
  #isCut;
  #isConfirmed;

  constructor({ id, status, message, reply, isCut, isConfirmed }) {
    this.id = id;
    this.status = status;
    this.#reply = reply;
    this.#isCut = isCut;
    this.#isConfirmed = isConfirmed;
    this.element = template.content.firstElementChild.cloneNode(true);
    this.element.querySelector("[data-message]").textContent = message;
    this.element.querySelector(".message").hidden = !message;
    const link = this.element.querySelector("a");
    if (status === "staff") link?.remove(); // No run wrote it.
    link?.setAttribute("href", link.getAttribute("href").replace("RUN_ID", id));
    this.#draw();
  }

  get isFinished() {
    return !UNFINISHED.includes(this.status);
  }

  get reply() {
    return [...this.#answers.values()].filter(Boolean).join("\n\n") || this.#reply;
  }

  get isCut() {
    return Boolean(this.#isCut && this.reply);
  }

  // What is said under the reply.
  get outcome() {
    // After "You are booked", "Please try again" would invite a second booking.
    const isDone = this.status === "failed" && (this.#isConfirmed || this.#answers.has(CONFIRMATIONS));
    return [this.isCut && texts.cut, isDone ? texts.failedAfter : texts[this.status]].filter(Boolean).join(" ");
  }

  apply({ type, step, text, status, details, run }) {
    if (type === "text.delta") this.#answers.set(step, (this.#answers.get(step) ?? "") + text);
    if (type === "text.reset") this.#answers.delete(step);
    if (type === "run.finished") {
      this.status = status;
      this.#reply = details.reply ?? "";
      this.#isCut = details.is_cut;
    } else if (this.status !== "stopping") {
      // A run that has ended still has events to replay, and the last of them says how.
      const known = run?.status ?? (status || "running");
      if (UNFINISHED.includes(known)) this.status = known;
    }
    this.#draw();
  }

  mark(status) {
    this.status = status;
    this.#draw();
  }

  #draw() {
    this.element.dataset.state = this.status;
    this.element.classList.toggle("cut", this.isCut);
    this.element.querySelector(".reply").hidden = !this.reply;
    this.element.querySelector("[data-reply]").textContent = this.reply;
    this.element.querySelector("[data-status]").textContent = this.outcome;
  }
}
