// Building the page. Strings only ever become text nodes, so a key or a symbol cannot be markup.

export const $ = (id) => document.getElementById(id);

/** Shows the characters that would otherwise hide, or turn the text around them. */
export const visible = (text) =>
  String(text).replace(
    /[\0-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]/g,
    (c) => `\\u${c.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );

export const isContent = (child) => child !== null && child !== undefined && child !== false && child !== "";
export const content = (children) =>
  [children]
    .flat(Infinity)
    .filter(isContent)
    .map((c) => (c instanceof Node ? c : visible(c)));

function build(element, classes, attributes, children) {
  element.classList.add(...classes.filter(Boolean));
  for (const [name, value] of Object.entries(attributes)) {
    if (!isContent(value)) continue;
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name.startsWith("--")) element.style.setProperty(name, value);
    else element.setAttribute(name, value);
  }
  element.append(...content(children));
  return element;
}

const maker =
  (create) =>
  (selector, attributes = {}, ...children) => {
    const [tag, ...classes] = selector.split(".");
    return build(create(tag), classes, attributes, children);
  };
/** h("a.row.open", {href}, ...children) makes HTML, and svg() makes SVG. */
export const h = maker((tag) => document.createElement(tag));
export const svg = maker((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));

const drawnFrom = new WeakMap();

/** Rebuilds an element only if its inputs have changed. Focus returns to whatever has the same data-key. */
export function patch(element, inputs, make) {
  const before = drawnFrom.get(element);
  if (before?.length === inputs.length && before.every((input, at) => input === inputs[at])) return;
  drawnFrom.set(element, inputs);
  const key = element.contains(document.activeElement) && document.activeElement.dataset.key;
  element.replaceChildren(...content(make()));
  if (key) element.querySelector(`[data-key="${CSS.escape(key)}"]`)?.focus({ preventScroll: true });
}

export const button = (label, onclick, kind = "") =>
  h(`button.${kind}`, { type: "button", onclick, "data-key": label }, label);
export const tag = (text, tone = "", title = "") => h(`span.tag.${tone}`, { title }, text);
export const empty = (title, ...advice) => h("div.empty", {}, h("strong", {}, title), h("p", {}, advice));

export function segments(element, choices, chosen, choose) {
  patch(element, [chosen, Object.keys(choices).join()], () =>
    Object.entries(choices).map(([value, label]) =>
      h("button", { "aria-pressed": String(value === chosen), "data-key": value, onclick: () => choose(value) }, label),
    ),
  );
}

/** Resolves to the form's fields, or to null if it is cancelled. */
export function ask(title, verb, ...body) {
  const dialog = $("dialog");
  const buttons = h(
    "div.actions",
    {},
    button("Cancel", () => dialog.close()),
    h("button.primary", { value: "yes" }, verb),
  );
  const form = h("form", { method: "dialog" }, h("h2", {}, title), body, buttons);
  dialog.replaceChildren(form);
  dialog.setAttribute("aria-label", title);
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => resolve(dialog.returnValue ? Object.fromEntries(new FormData(form)) : null);
  });
}

export function toast(text) {
  const note = h("div", {}, text);
  $("toast").replaceChildren(note);
  setTimeout(() => note.remove(), 6000);
}

/** Some browsers refuse storage, above all to files. */
export function remembered(name, value) {
  try {
    if (value === null) localStorage.removeItem(name);
    else if (value !== undefined) localStorage.setItem(name, value);
    return localStorage.getItem(name);
  } catch {
    return value ?? null;
  }
}
