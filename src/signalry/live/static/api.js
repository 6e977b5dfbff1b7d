import { $ } from "./dom.js";

class RequestError extends Error {}

const LONGEST_PAUSE = 3000;

/**
 * Retries until the server answers, which is safe because it counts a repeated request once.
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
        throw new RequestError(content.detail);
      }
    } catch (error) {
      if (error instanceof RequestError) throw error;
    }
    $("#offline").hidden = false;
    await new Promise((resume) => setTimeout(resume, pause));
  }
}
