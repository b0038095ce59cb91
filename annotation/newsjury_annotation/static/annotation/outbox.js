// A durable queue of answers: each stays in localStorage until the server acknowledges its commit.
// The key and the entry format must stay readable, because unsent answers outlive an upgrade.

const RETRY_MS = 2000;
const TIMEOUT_MS = 15000;
// The only statuses for which a retry cannot succeed.
const NON_RETRYABLE_STATUSES = [409, 422];

export async function requestJson(url, body) {
  const token = document.cookie.match(/(?:^|; )csrftoken=([^;]+)/)?.[1] ?? "";
  try {
    const response = await fetch(url, {
      method: body ? "POST" : "GET",
      headers: { "Content-Type": "application/json", "X-CSRFToken": token },
      body: body && JSON.stringify(body),
      signal: AbortSignal.timeout(TIMEOUT_MS),
    });
    // A captive portal's 200 is not JSON, and so counts as offline.
    const data = await response.json();
    return { ok: response.ok, status: response.status, data };
  } catch {
    return { ok: false, status: 0, data: {} };
  }
}

export class Outbox {
  #memoryEntries = new Map();
  #flushPromise = null;
  #lastTimestamp = 0;
  #isFailing = false;
  #retryNow = () => {};

  constructor(config, onState, onNote) {
    Object.assign(this, { config, onState, onNote });
    addEventListener("online", () => this.#retryNow());
    addEventListener("beforeunload", (event) => this.#memoryEntries.size && event.preventDefault());
  }

  // One key per answer, so that two tabs never overwrite each other's.
  #getKeys() {
    const keys = [...this.#memoryEntries.keys()];
    try {
      keys.push(...Object.keys(localStorage).filter((key) => key.startsWith(this.config.store)));
    } catch {
      // localStorage is disabled, so the answers are only in memory.
    }
    return keys.sort();
  }

  add(path, body) {
    // Sorts after every queued answer, even if the clock was set back.
    const newestTimestamp = parseInt(this.#getKeys().at(-1)?.slice(this.config.store.length) ?? 0);
    this.#lastTimestamp = Math.max(Date.now(), this.#lastTimestamp + 1, newestTimestamp + 1);
    const key = `${this.config.store}${this.#lastTimestamp}:${Math.random()}`;
    const entry = JSON.stringify({ path, body: { ...body, member: this.config.member } });
    try {
      localStorage.setItem(key, entry);
    } catch {
      this.#memoryEntries.set(key, entry);
    }
    if (!this.#isFailing) this.onState("saving");
    this.flush();
  }

  // Resolves when the queue is empty. A Web Lock, if available, serializes tabs so that an undo is sent in order.
  flush() {
    const send = () => this.#sendAll();
    this.#flushPromise ??= (navigator.locks?.request(this.config.store, send) ?? send()).then(() => {
      this.#flushPromise = null;
      this.#isFailing = false;
      return this.#getKeys().length ? this.flush() : this.onState("saved");
    });
    return this.#flushPromise;
  }

  async #sendAll() {
    for (let key; (key = this.#getKeys()[0]); ) {
      const entry = JSON.parse(this.#memoryEntries.get(key) ?? localStorage.getItem(key));
      if (!entry) continue;
      if (!this.#isFailing) this.onState("saving");
      const { ok, status, data } = await requestJson(`${this.config.api}/${entry.path}`, entry.body);
      this.#isFailing = !ok && !NON_RETRYABLE_STATUSES.includes(status);
      if (this.#isFailing) {
        this.onState([401, 403].includes(status) ? "signed out" : status ? "not saved yet" : "offline", data.detail);
        await new Promise((resolve) => setTimeout((this.#retryNow = resolve), RETRY_MS));
        continue;
      }
      if (!this.#memoryEntries.delete(key)) localStorage.removeItem(key);
      if (!ok || data.note) this.onNote(ok ? data.note : data.detail, !ok);
    }
  }
}
