import { $ } from "./dom.js";

export class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

const LONGEST_PAUSE = 3000;

/**
 * Asks until the server answers, which is safe because it counts a repeated request once.
 * Paths are relative, so the pages work under any prefix.
 */
export async function call(path, { key, body } = {}) {
  const request = {
    method: body ? "POST" : "GET",
    headers: { "Content-Type": "application/json", ...(key && { Authorization: `Bearer ${key}` }) },
    body: body && JSON.stringify(body),
  };
  for (let pause = 300; ; pause = Math.min(2 * pause, LONGEST_PAUSE)) {
    try {
      const reply = await fetch(`api/${path}`, request);
      if (reply.status < 500 && reply.status !== 429) {
        const content = reply.status === 204 ? null : await reply.json();
        $("#offline").hidden = true;
        if (reply.ok) return content;
        throw new Refusal(reply.status, content.detail);
      }
    } catch (error) {
      if (error instanceof Refusal) throw error;
    }
    $("#offline").hidden = false;
    await new Promise((resume) => setTimeout(resume, pause));
  }
}
