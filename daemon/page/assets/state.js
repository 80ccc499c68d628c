// The state that the page's modules share.

import { $ } from "./dom.js";

/** A report's answers, by their paths in the API. It is null on the live page. */
export const ANSWERS = JSON.parse($("answers").textContent);

/** What the address asks for. */
export const view = { stream: "", section: "", id: "", tab: "" };
export const daemon = { streams: new Map(), problem: null, work: Promise.resolve() };
