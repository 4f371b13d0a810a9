// The browser's side of the protocol, which docs/architecture.md describes.

const UNKNOWN_VISITOR = 4401;
const SILENCE_MS = 70_000; // The server sends something every 25 seconds.
const TIMEOUT_MS = { message: 30_000, file: 200_000 };

const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const backoff = (failures) => Math.min(500 * 2 ** failures, 15_000) * (0.5 + Math.random() / 2);

/** The server will never accept this request. `key` names the text that says why. */
export class Refusal extends Error {
  constructor({ error, text }) {
    super(error);
    Object.assign(this, { key: error, text });
  }
}

export class Connection {
  #socket;
  #failures = 0;
  #timer;
  #downloads = Promise.resolve();

  /** `listener` has `frame(frame)`, `trouble(key or null)` and `unknown()`. */
  constructor(path, listener) {
    this.root = new URL(`${path}/`, location.href);
    this.listener = listener;
    const hurry = () => this.token && !this.#socket && this.open(this.token);
    addEventListener("online", hurry);
    document.addEventListener("visibilitychange", hurry);
  }

  async register() {
    return (await (await this.#request("visitors", { method: "POST" })).json()).token;
  }

  open(token) {
    this.close();
    this.token = token;
    const socket = new WebSocket(new URL("socket", this.root).href.replace(/^http/, "ws"));
    this.#socket = socket;
    socket.onopen = () => socket.send(JSON.stringify({ token }));
    socket.onclose = ({ code }) => this.#lost(code);
    socket.onmessage = ({ data }) => {
      this.#failures = 0;
      this.#after(SILENCE_MS, () => this.#lost());
      this.listener.trouble(null);
      this.listener.frame(JSON.parse(data));
    };
    this.#after(SILENCE_MS, () => this.#lost());
  }

  close() {
    clearTimeout(this.#timer);
    if (this.#socket) this.#socket.onclose = this.#socket.onmessage = null;
    this.#socket?.close();
    this.#socket = this.token = undefined;
  }

  markRead(id) {
    if (this.#socket?.readyState === WebSocket.OPEN) this.#socket.send(JSON.stringify({ read: id }));
  }

  /** Resolves once the server has committed the message. Its key makes a repeat harmless. */
  send({ file, ...message }) {
    if (!file) return this.#request("messages", { method: "POST", body: JSON.stringify(message) });
    const { text = "", key, language, reply_to = 0 } = message;
    const query = new URLSearchParams({ key, language, reply_to });
    const headers = { "X-Name": encodeURIComponent(file.name), "X-Caption": encodeURIComponent(text) };
    return this.#request(`files?${query}`, { method: "POST", body: file, headers }, TIMEOUT_MS.file);
  }

  /** Files are fetched one at a time, because the server limits an address's transfers. */
  download(id) {
    const get = async () => (await this.#request(`files/${id}`, {}, TIMEOUT_MS.file)).blob();
    return (this.#downloads = this.#downloads.then(get, get));
  }

  #lost(code) {
    const { token } = this;
    this.close();
    if (code === UNKNOWN_VISITOR) return this.listener.unknown();
    this.token = token;
    if (this.#failures) this.listener.trouble("offline");
    this.#after(backoff(this.#failures++), () => this.open(token));
  }

  #after(ms, action) {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(action, ms);
  }

  /** Tries until the server accepts or refuses the request. */
  async #request(path, options, timeout = TIMEOUT_MS.message) {
    const headers = { ...options.headers, "X-Sportello": "1" };
    if (this.token) headers.Authorization = `Bearer ${this.token}`;
    for (let failures = 0; ; failures++) {
      const signal = AbortSignal.timeout(timeout);
      const response = await fetch(new URL(path, this.root), { ...options, headers, signal }).catch(() => null);
      if (response?.ok) {
        if (failures) this.listener.trouble(null);
        return response;
      }
      if (response && response.status < 500) {
        // A proxy's refusal is not JSON.
        const error = response.status === 413 ? "too_large" : "failed";
        throw new Refusal(await response.json().catch(() => ({ error })));
      }
      this.listener.trouble("offline");
      await sleep(backoff(failures));
    }
  }
}
