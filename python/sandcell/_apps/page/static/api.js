// Addresses are relative, so that each carries the token in the page's own path.

import { setClock } from "./clock.js";

const PATIENCE_MS = 4000;

export function withQuery(path, fields = {}) {
  const given = Object.entries(fields).filter(([, value]) => value != null && value !== "");
  return given.length ? `${path}?${new URLSearchParams(given)}` : path;
}

async function request(address, options) {
  let response, text;
  try {
    response = await fetch(`api/${address}`, { redirect: "manual", ...options });
    text = await response.text();
  } catch {
    const unsure = options?.method ? " Whether it recorded this will show once it does." : "";
    throw new Error(`The server does not answer. If it has stopped, start it again.${unsure}`);
  }
  // What is neither ours nor an error comes from a login in front of the page.
  const type = response.headers.get("Content-Type") ?? "";
  if (response.ok && type.startsWith("application/json")) {
    const answer = JSON.parse(text);
    if (answer.now) setClock(answer.now);
    return answer;
  }
  if (response.status < 400 || response.status === 401) {
    throw new Error("You are no longer signed in. Load the page again.");
  }
  throw new Error(type.startsWith("text/plain") ? text : `The server says ${response.status}.`);
}

export const pulse = () => request("pulse", { signal: AbortSignal.timeout(PATIENCE_MS) });

export const get = (path, fields) => request(withQuery(path, fields));

export const post = (path, body) =>
  request(path, {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(body),
  });

let about;
/** The store's path and the reviewer's name. */
export const setUp = async () => (about ??= await get("about"));
