import { $ } from "./dom.js";

/** The server understood a request and refused it, so that sending it again is no use. */
export class Refusal extends Error {
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

// In milliseconds. Patience grows, so that a slow link or model is answered in the end.
const PAUSES = [300, 600, 1200, 3000];
const PATIENCE = [8000, 16000, 32000];
const RETRIED = [408, 429];

const nth = (list, index) => list[Math.min(index, list.length - 1)];

export function sleep(milliseconds, signal) {
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const stop = () => reject(signal.reason);
    signal?.addEventListener("abort", stop);
    setTimeout(() => resolve(signal?.removeEventListener("abort", stop)), milliseconds);
  });
}

/** One attempt. Gives the reply's status and content, or says if it failed by taking too long. */
async function attempt(path, request, patience, signal) {
  const cancel = new AbortController();
  const abort = () => cancel.abort();
  const timeout = setTimeout(abort, patience);
  signal?.addEventListener("abort", abort);
  try {
    const reply = await fetch(`api/${path}`, { ...request, signal: cancel.signal });
    if (reply.status >= 500 || RETRIED.includes(reply.status)) return {};
    return { status: reply.status, content: reply.status === 204 ? null : await reply.json() };
  } catch {
    return { hung: cancel.signal.aborted };
  } finally {
    clearTimeout(timeout);
    signal?.removeEventListener("abort", abort);
  }
}

/**
 * Retries until the server answers or `signal` aborts, which is safe because the server counts a
 * repeated request once. Paths are relative, so the pages work under any prefix.
 */
export async function call(path, { key, body, signal } = {}) {
  const request = {
    method: body ? "POST" : "GET",
    headers: { "Content-Type": "application/json", ...(key && { Authorization: `Bearer ${key}` }) },
    body: body && JSON.stringify(body),
  };
  for (let failures = 0, hangs = 0; ; failures++) {
    const { status, content, hung } = await attempt(path, request, nth(PATIENCE, hangs), signal);
    signal?.throwIfAborted();
    if (hung) hangs++;
    // One long wait may only be a slow model.
    $("#offline").hidden = Boolean(status || (hung && !failures));
    if (status >= 400) throw new Refusal(status, content.detail);
    if (status) return content;
    await sleep(nth(PAUSES, failures), signal);
  }
}
