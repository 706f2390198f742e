// Keeps a page up to date, reads out charts, and switches the theme. The server draws everything.
"use strict";

const REFRESH_MS = 2000;
const PATIENCE_MS = 10000;
const TYPING_MS = 150;
const root = document.documentElement;

// The theme

/** @param {string | null} theme */
const setTheme = (theme) => {
  if (theme) root.dataset.theme = theme;
};
// A report that is opened from a file may be denied storage.
const storage = location.protocol.startsWith("http") ? localStorage : undefined;
setTheme(storage?.getItem("theme") ?? null);

const switchTheme = () => {
  const usual = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const theme = (root.dataset.theme ?? usual) === "dark" ? "light" : "dark";
  setTheme(theme);
  storage?.setItem("theme", theme);
};

// Updates

/**
 * Makes `old` look like `fresh`. Nodes stay where they can, and with them focus and scrolling.
 * @param {ChildNode} old
 * @param {ChildNode} fresh
 */
const patch = (old, fresh) => {
  if (old.isEqualNode(fresh)) return;
  if (!(old instanceof Element && fresh instanceof Element && old.tagName === fresh.tagName)) {
    old.replaceWith(fresh);
    return;
  }
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  const [olds, freshes] = [[...old.childNodes], [...fresh.childNodes]];
  freshes.forEach((child, index) => {
    const partner = olds[index];
    if (partner) patch(partner, child);
    else old.append(child);
  });
  olds.slice(freshes.length).forEach((child) => child.remove());
};

let latest = 0;
let timer = 0;

const refresh = async () => {
  clearTimeout(timer);
  const number = ++latest;
  if (document.hidden || !document.body.hasAttribute("data-live")) return;
  const text = await fetch(location.href, { signal: AbortSignal.timeout(PATIENCE_MS) })
    .then((reply) => (reply.headers.get("content-type")?.includes("html") ? reply.text() : undefined))
    .catch(() => undefined);
  if (number !== latest) return;
  root.toggleAttribute("data-lost", text === undefined);
  if (text !== undefined) {
    const fresh = new DOMParser().parseFromString(text, "text/html");
    document.title = fresh.title;
    // Text that is being selected would slip away.
    const isSelecting = getSelection()?.type === "Range" && !document.activeElement?.matches("input");
    if (!root.toggleAttribute("data-paused", isSelecting)) {
      patch(document.body, fresh.body);
      showReading();
    }
  }
  timer = setTimeout(refresh, REFRESH_MS);
};

/** @param {string} text */
const words = (text) => text.toLowerCase().split(/[^\p{L}\p{N}]+/u);

/** @param {HTMLInputElement} input */
const search = (input) => {
  if (document.body.matches(".report")) {
    // A report has one figure of each histogram.
    const wanted = words(input.value).filter((word) => !/^(p\d+|median)$/.test(word));
    for (const row of input.closest("main")?.querySelectorAll("tbody tr") ?? []) {
      const name = words(row.children[0]?.textContent ?? "").join("");
      row.toggleAttribute("hidden", !wanted.every((word) => name.includes(word)));
    }
    return;
  }
  const url = new URL(location.href);
  url.searchParams.set("q", input.value);
  history.replaceState(null, "", url);
  latest += 1;
  clearTimeout(timer);
  timer = setTimeout(refresh, TYPING_MS);
};

// Reading a chart

/** @typedef {{ x: number[], times: string[], values: string[] }} Hover */

/**
 * The chart that is being read, and where: from 0 at its left to 1000 at its right.
 * @type {{ plot: Element, x: number } | undefined}
 */
let reading;
const cursor = Object.assign(document.createElement("div"), { className: "cursor" });
const tip = Object.assign(document.createElement("div"), { className: "tip", role: "status" });

/** @param {{ plot: Element, x: number }} at */
const pointAt = ({ plot, x }) => {
  /** @type {Hover} */
  const hover = JSON.parse(plot.parentElement?.dataset.hover ?? "");
  const distances = hover.x.map((other) => Math.abs(other - x));
  return { hover, index: distances.lastIndexOf(Math.min(...distances)) };
};

const showReading = () => {
  const legend = reading?.plot.parentElement?.querySelector(".legend")?.cloneNode(true);
  if (!reading?.plot.isConnected || !reading.plot.matches(".plot") || !(legend instanceof Element)) {
    cursor.remove();
    tip.remove();
    return;
  }
  const { hover, index } = pointAt(reading);
  legend.querySelectorAll("b").forEach((value, line) => {
    value.textContent = hover.values[line]?.split("|")[index] ?? "";
  });
  tip.replaceChildren(hover.times[index] ?? "", legend);
  // They are outside the body, which updates would clear of them.
  root.append(cursor, tip);
  const { left, top, width, height } = reading.plot.getBoundingClientRect();
  const x = left + (width * (hover.x[index] ?? 0)) / 1000;
  const fits = x + tip.offsetWidth + 24 < root.clientWidth;
  Object.assign(cursor.style, { left: `${x}px`, top: `${top}px`, height: `${height}px` });
  Object.assign(tip.style, { left: `${fits ? x + 12 : x - 12 - tip.offsetWidth}px`, top: `${top}px` });
};

/**
 * @param {Element | undefined} plot
 * @param {number} x
 */
const read = (plot, x) => {
  reading = plot && { plot, x };
  showReading();
};

// Events

/**
 * @param {Event} event
 * @param {string} selector
 */
const within = ({ target }, selector) => (target instanceof Element && target.closest(selector)) || undefined;

addEventListener("pointermove", (event) => {
  const plot = within(event, ".plot");
  const { left, width } = plot?.getBoundingClientRect() ?? { left: 0, width: 1 };
  read(plot, ((event.clientX - left) / width) * 1000);
});
addEventListener("focusin", (event) => read(within(event, ".plot:focus-visible"), 1000));
addEventListener("scroll", showReading);
addEventListener("keydown", (event) => {
  const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  const plot = within(event, ".plot");
  if (plot && step) {
    const { hover, index } = pointAt(reading?.plot === plot ? reading : { plot, x: 1000 });
    read(plot, hover.x[index + step] ?? hover.x[index] ?? 0);
    event.preventDefault();
  } else if (event.key === "/" && !within(event, "input")) {
    const boxes = [...document.querySelectorAll("input")];
    const box = boxes.find((input) => input.type === "search" && input.checkVisibility());
    box?.focus();
    if (box) event.preventDefault();
  } else if (event.key === "Escape") {
    read(undefined, 0);
  }
});
addEventListener("click", (event) => {
  const link = within(event, "a[data-in-place]");
  if (within(event, ".theme")) {
    switchTheme();
  } else if (link instanceof HTMLAnchorElement && !(event.ctrlKey || event.metaKey || event.shiftKey)) {
    event.preventDefault();
    getSelection()?.removeAllRanges();
    history.replaceState(null, "", link.href);
    // A chart that has been chosen appears at the top.
    if (link.matches("tr:not(.pinned) a")) scrollTo({ top: 0 });
    void refresh();
  }
});
addEventListener("input", ({ target }) => {
  if (target instanceof HTMLInputElement && target.type === "search") search(target);
});
addEventListener("submit", (event) => {
  if (within(event, ".search")) event.preventDefault();
});
addEventListener("visibilitychange", refresh);
timer = setTimeout(refresh, REFRESH_MS);
