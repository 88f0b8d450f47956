// Follows and steers runs over thena_django's chat socket, and catches up after a break.

const MAX_RETRY_MS = 5000;

export class RunSocket {
  #url;
  #onProblem;
  #socket = null;
  #failures = 0;
  // By run id: who listens, the last event seen, and a stop or abort that was asked for.
  #followed = new Map();

  // `onProblem` gets the server's refusal, "offline", or "" when all is well again.
  constructor(path, onProblem) {
    this.#url = new URL(path, location.href.replace(/^http/, "ws"));
    this.#onProblem = onProblem;
  }

  follow(runId, listener) {
    this.#followed.set(runId, { listener, after: "", request: null });
    // Not before: a visitor has no session until their first message.
    if (this.#socket) this.#catchUp(runId);
    else this.#connect();
  }

  steer(runId, type) {
    const run = this.#followed.get(runId);
    if (run) this.#send((run.request = { type, run_id: runId, ref: runId }));
  }

  #connect() {
    this.#socket = new WebSocket(this.#url);
    this.#socket.onopen = () => this.#followed.forEach((_, runId) => this.#catchUp(runId));
    this.#socket.onmessage = ({ data }) => this.#receive(JSON.parse(data));
    this.#socket.onclose = ({ code }) => this.#retry(code);
  }

  #retry(code) {
    this.#socket = null;
    if (!this.#followed.size) return;
    // From 4000 up, the server has said why. Signing in again, in any tab, mends a 4401.
    if (code < 4000) this.#onProblem("offline");
    const delay = Math.min(250 * 2 ** this.#failures++, MAX_RETRY_MS);
    setTimeout(() => this.#socket ?? this.#connect(), delay);
  }

  #catchUp(runId) {
    const { after, request } = this.#followed.get(runId);
    this.#send({ type: "follow", run_id: runId, after, ref: runId });
    if (request) this.#send(request); // Asking twice is harmless.
  }

  #send(frame) {
    if (this.#socket?.readyState === WebSocket.OPEN) this.#socket.send(JSON.stringify(frame));
  }

  #receive(frame) {
    if (frame.type === "error") return this.#refused(frame);
    if (this.#failures) this.#onProblem("");
    this.#failures = 0;
    const runId = frame.run_id ?? frame.run?.id;
    const run = this.#followed.get(runId);
    if (!run) return;
    run.after = frame.id ?? run.after;
    if (frame.type === "run.finished") this.#followed.delete(runId);
    run.listener(frame);
  }

  #refused({ code, detail, status, ref, run_id: runId = ref }) {
    if (code === "already_ended") return; // Its last event is on the way.
    this.#onProblem(detail);
    if (status >= 500) this.#socket.close(4000); // To follow again from where we were.
    if (code !== "not_found") return;
    this.#followed.get(runId)?.listener({ type: "run.finished", status: "failed", details: {} });
    this.#followed.delete(runId);
  }
}
