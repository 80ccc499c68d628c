// Talking to the daemon. In a report, the answers are in the document.

import { refresh, render } from "./app.js";
import { ask, h, remembered, toast } from "./dom.js";
import { ANSWERS, view } from "./state.js";

// Not a cookie, which the browser would also send for another site, and to every other port of this host.
export let secret = ANSWERS ? null : remembered("offbeat-control");

async function request(path, options) {
  const response = await fetch(new URL(`api/${path}`, location.origin + location.pathname), {
    cache: "no-store",
    ...options,
  });
  if (!response.ok) throw Object.assign(new Error((await response.text()).trim()), { status: response.status });
  return response.json();
}

export const get = async (path) =>
  ANSWERS ? ANSWERS[path.split("?")[0]] : request(path, { signal: AbortSignal.timeout(60000) });
const post = (path, body, key) =>
  request(path, { method: "POST", body: JSON.stringify(body), headers: { Authorization: `Bearer ${key}` } });

export function keepSecret(value) {
  secret = value;
  remembered("offbeat-control", value);
  render();
}

export async function redeem(ticket) {
  try {
    keepSecret((await post("unlock", {}, ticket)).secret);
  } catch {
    if (!secret) toast("That link has been used or has expired. offbeat page prints a new one.");
  }
}

export async function unlock() {
  const fields = await ask(
    "Unlock the controls",
    "Unlock",
    h("p", {}, "Accept, mute and roll back are for those who can read the state folder. Where the daemon runs, enter:"),
    h("pre", {}, "offbeat page --state DIR"),
    h(
      "label",
      {},
      "Then open the link that it prints, or paste it here",
      h("input", { name: "link", required: "required", autocomplete: "off" }),
    ),
  );
  if (fields) await redeem(fields.link.trim().split("unlock=").at(-1));
}

/**
 * Sends a command for the stream in view, unlocking first if need be. Callers always `ask` first, because another
 * site can put this page under a click that was meant for itself.
 */
export async function control(path, body, done) {
  const stream = view.stream;
  secret ??= remembered("offbeat-control");
  if (!secret) await unlock();
  if (!secret) return;
  try {
    await post(`streams/${stream}/${path}`, body, secret);
  } catch (error) {
    if (error.status !== 403) return toast(`That failed: ${error.message}`);
    keepSecret(null); // The daemon makes a new secret at each start.
    await unlock();
    return secret && control(path, body, done);
  }
  toast(done);
  await refresh();
}
