// Plays front ends for test_real_clients.py: a command on each line in, JSON on each line out.
import { createInterface } from "node:readline";
import { HttpAgent } from "@ag-ui/client";
import { AbstractChat, DefaultChatTransport, validateUIMessages } from "ai";

const print = (value) => console.log(JSON.stringify(value));
// AG-UI's client strips what its protocol does not allow, and only warns.
console.warn = (...words) => print({ warning: words.join(" ") });

/** Returns a `fetch` with one browser's cookies, which sends the CSRF token. */
async function openBrowser(root) {
  const jar = new Map();
  let token = "";
  async function send(url, options = {}) {
    const headers = new Headers(options.headers);
    headers.set("Cookie", [...jar.values()].join("; "));
    headers.set("X-CSRFToken", token);
    const response = await fetch(url, { ...options, headers });
    for (const cookie of response.headers.getSetCookie()) {
      jar.set(cookie.split("=")[0], cookie.split(";")[0]);
    }
    return response;
  }
  ({ token } = await (await send(`${root}csrf`)).json());
  return send;
}

function agUi(root, fetch, show) {
  let agent;
  async function run() {
    let error;
    await agent.runAgent({}, { onRunErrorEvent: ({ event }) => void (error = event.message) });
    return { messages: agent.messages, error };
  }
  return {
    load() {
      agent = new HttpAgent({ url: `${root}ag-ui`, fetch });
      agent.subscribe({ onMessagesChanged: ({ messages }) => show(messages) });
      return run();
    },
    say(content) {
      agent.addMessage({ id: crypto.randomUUID(), role: "user", content });
      return run();
    },
  };
}

function aiSdk(root, fetch, show) {
  let chat;
  // What `useChat` keeps in React's state.
  const stateOf = (messages) => ({
    status: "ready",
    messages,
    snapshot: structuredClone,
    pushMessage(message) {
      this.replaceMessage(this.messages.length, message);
    },
    popMessage() {
      this.messages = this.messages.slice(0, -1);
    },
    replaceMessage(index, message) {
      this.messages = this.messages.toSpliced(index, 1, structuredClone(message));
      show(this.messages);
    },
  });
  const outcome = () => ({ messages: chat.messages, error: chat.error?.message });
  return {
    async load() {
      const { messages } = await (await fetch(`${root}ai-sdk/messages`)).json();
      if (messages.length) await validateUIMessages({ messages });
      const transport = new DefaultChatTransport({ api: `${root}ai-sdk`, fetch });
      chat = new (class extends AbstractChat {})({ transport, state: stateOf(messages) });
      return chat.resumeStream().then(outcome);
    },
    say: (text) => chat.sendMessage({ text }).then(outcome),
    regenerate: () => chat.regenerate().then(outcome),
  };
}

const browsers = {};
const tabs = {};
for await (const line of createInterface({ input: process.stdin })) {
  const { root, protocol, tab, action, text } = JSON.parse(line);
  browsers[protocol] ??= await openBrowser(root);
  const open = { "ag-ui": agUi, "ai-sdk": aiSdk }[protocol];
  tabs[tab] ??= open(root, browsers[protocol], (messages) => print({ tab, messages }));
  tabs[tab][action](text).then(
    (outcome) => print({ tab, isDone: true, ...outcome }),
    (error) => print({ tab, isDone: true, messages: [], error: String(error.stack) }),
  );
}
