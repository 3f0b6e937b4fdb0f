// What the scripts share. A job's text only ever becomes a text node, and the page's policy refuses the rest.

/** @typedef {[first: number, last: number][]} Ranks Ascending ranges. */

/**
 * @template {Element} T
 * @param {Element} parent
 * @param {string} selector
 * @param {new () => T} type
 */
export function find(parent, selector, type) {
  const found = parent.querySelector(selector);
  if (!(found instanceof type)) throw new Error(`the page has no ${selector}`);
  return found;
}

/**
 * @param {string} tag
 * @param {string} className
 * @param {...(Node | string)} children
 */
export function make(tag, className, ...children) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children);
  return element;
}

/**
 * Shows a section's scripted part, and gives its data.
 * @param {Element} section
 */
export function awaken(section) {
  find(section, ".scripted", HTMLElement).hidden = false;
  return JSON.parse(find(section, "script", HTMLScriptElement).text);
}

/**
 * @param {number} count
 * @param {string} noun
 */
export function many(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

/**
 * @param {Ranks} ranks
 * @param {number} most How many ranges there is room for.
 */
export function spell(ranks, most) {
  const ranges = ranks.slice(0, most).map(([first, last]) => (first === last ? first : `${first}-${last}`));
  return ranges.join(",") + (ranks.length > most ? ",…" : "");
}

/**
 * The ranks that a search for `17`, `rank 17` or `ranks 3-5` means.
 * @param {string} query
 */
export function ranksAsked(query) {
  const found = /^(?:ranks? *)?(\d+)(?:-(\d+))?$/i.exec(query);
  return found && { first: Number(found[1]), last: Number(found[2] ?? found[1]) };
}
