// Draws the stack tree, and works it by keyboard and mouse as ARIA's tree pattern has it.

import { Branch, search, unpack } from "./branch.js";
import { awaken, find, make, many, spell } from "./dom.js";

/** The rows that are unfolded at first, and by "Expand all"; and the children that "more" adds. */
const FIRST_ROWS = 40;
const ALL_ROWS = 1500;
const MORE_CHILDREN = 200;

export class Tree {
  root = new Branch([]);
  /** @type {boolean[]} */
  hits = [];
  /** @type {[Branch, boolean][]} */
  rows = [];
  selected = 0;

  /** @param {Element} section */
  constructor(section) {
    this.data = unpack(awaken(section));
    this.templates = section.querySelectorAll("template");
    this.input = find(section, "input", HTMLInputElement);
    this.status = find(section, "output", HTMLElement);
    this.list = find(section, ".tree", HTMLElement);
    this.detail = find(section, ".detail", HTMLElement);

    this.input.addEventListener("input", () => this.filter());
    this.input.addEventListener("keydown", (event) => {
      if (event.key !== "Enter" && event.key !== "ArrowDown") return;
      event.preventDefault();
      this.go(this.selected);
    });
    find(section, ".expand", HTMLElement).addEventListener("click", () => this.unfold(ALL_ROWS));
    find(section, ".collapse", HTMLElement).addEventListener("click", () => this.unfold(0));
    this.list.addEventListener("keydown", (event) => this.press(event));
    this.filter();
  }

  /** @param {number} rank */
  showRank(rank) {
    this.input.value = `rank ${rank}`;
    this.filter();
    if (this.rows.length > 0) this.go(this.rows.findIndex(([branch]) => branch.end));
    else this.input.focus();
  }

  filter() {
    const query = this.input.value.trim();
    const { stacks, hits } = search(this.data, query);
    const all = many(this.data.stacks.length, "stack");
    this.status.textContent = query ? `${stacks.length.toLocaleString("en")} of ${all}` : all;
    this.root = new Branch(stacks);
    this.hits = hits;
    this.unfold(FIRST_ROWS);
  }

  /** @param {number} rows */
  unfold(rows) {
    this.root.unfold(rows);
    this.draw();
    const firstHit = this.rows.findIndex(([branch]) => this.hits[branch.frame ?? -1]);
    this.select(Math.max(0, firstHit));
  }

  draw() {
    this.rows = [...this.root.rows()];
    /** @type {Map<Branch | undefined, number>} */
    const indents = new Map();
    const rows = document.createDocumentFragment();
    for (const [index, [branch, isMore]] of this.rows.entries()) {
      const parent = isMore ? branch : (branch.parent ?? branch);
      // Only a fork takes a whole step, or deep stacks would run off the page.
      const isFork = parent.children.length > 1;
      const indent = parent.depth === 0 ? 0 : (indents.get(parent) ?? 0) + (isFork ? 1.2 : 0.5);
      if (!isMore) indents.set(branch, indent);
      const more = `${many(parent.children.length - parent.shown, "more path")}…`;
      const row = isMore ? make("div", "row more", more) : this.row(branch);
      row.classList.toggle("fork", isFork);
      row.style.setProperty("--indent", `${indent}em`);
      Object.assign(row, { role: "treeitem", tabIndex: -1, ariaLevel: parent.depth + 1 });
      row.addEventListener("click", (event) => {
        const isOnTwist = event.target instanceof Element && event.target.matches(".twist");
        if (isMore || isOnTwist || event.detail === 2) this.toggle(index);
        else this.go(index);
      });
      rows.append(row);
    }
    this.list.replaceChildren(rows);
  }

  /** @param {Branch} branch */
  frameOf(branch) {
    const name = branch.depth === 1 ? "(no stack)" : "(here)";
    return this.data.frames[branch.frame ?? -1] ?? { name, place: "", file: "", template: null, short: null };
  }

  /** @param {Branch} branch */
  row(branch) {
    const { name, place, short } = this.frameOf(branch);
    const { end, stacks } = branch;
    // Those without a rank may count once for each thread.
    const unranked = stacks.reduce((sum, stack) => sum + stack.unranked, 0);
    const count = branch.ranks + Math.min(unranked, this.data.unranked);
    const call = make(this.hits[branch.frame ?? -1] ? "mark" : "span", "call", short ?? name);
    const twist = make("span", "twist");
    twist.ariaHidden = "true";
    const tally = make("span", "count", count.toLocaleString("en"));
    const row = make("div", "row", twist, call, " ", make("span", "at", place), " ", tally);
    if (end) row.append(" ", this.ending(end, 4));
    else row.ariaExpanded = String(branch.isOpen);
    row.classList.toggle("blamed", !branch.isOpen && stacks.some((stack) => stack.remark));
    return row;
  }

  /**
   * Whose stack it is, and what they do.
   * @param {import("./branch.js").Stack} stack
   * @param {number} ranges
   */
  ending({ ranks, unranked, note, sign, remark }, ranges) {
    const isOne = ranks.length === 1 && ranks[0][0] === ranks[0][1];
    const whose = ranks.length > 0 ? [`${isOne ? "rank" : "ranks"} ${spell(ranks, ranges)}`] : [];
    if (unranked > 0) whose.push(`${unranked} of unknown rank`);
    const ending = make("div", "ending", make("b", "", whose.join(" and ")), " ", make("span", "", note));
    if (sign !== null) ending.prepend(make("b", `badge g${sign}`, this.data.signs[sign]), " ");
    if (remark) ending.append(" ", make("strong", "", remark));
    return ending;
  }

  /** @param {number} index */
  select(index) {
    const [old, row] = [this.list.children[this.selected], this.list.children[index]];
    if (old) Object.assign(old, { tabIndex: -1, ariaSelected: null });
    this.selected = index;
    this.detail.replaceChildren();
    if (!row) return this.detail.append(make("p", "hint", "No stack has that function, file or rank."));
    Object.assign(row, { tabIndex: 0, ariaSelected: "true" });
    const [branch, isMore] = this.rows[index];
    if (isMore) return;
    const { name, file, template } = this.frameOf(branch);
    this.detail.append(make("p", "call", name), make("p", "hint", file));
    if (branch.end) this.detail.append(this.ending(branch.end, 200));
    if (template !== null) this.detail.append(this.templates[template].content.cloneNode(true));
  }

  /** @param {number} index */
  go(index) {
    const row = this.list.children[index];
    if (!(row instanceof HTMLElement)) return;
    this.select(index);
    row.focus();
  }

  /** @param {number} index */
  toggle(index) {
    const [branch, isMore] = this.rows[index];
    if (isMore) branch.shown += MORE_CHILDREN;
    else branch.isOpen = !branch.isOpen && !branch.end;
    // A run of calls without a fork opens as one.
    let next = branch;
    while (!isMore && next.isOpen && next.children.length === 1) {
      next = next.children[0];
      next.isOpen = !next.end;
    }
    this.draw();
    this.go(index);
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    const at = this.selected;
    const [branch, isMore] = this.rows[at];
    const isOpen = branch.isOpen && !isMore;
    const parent = isMore ? branch : branch.parent;
    /** @type {Record<string, (() => void) | undefined>} */
    const actions = {
      ArrowUp: () => this.go(at - 1),
      ArrowDown: () => this.go(at + 1),
      Home: () => this.go(0),
      End: () => this.go(this.rows.length - 1),
      ArrowRight: () => (isOpen ? this.go(at + 1) : this.toggle(at)),
      ArrowLeft: () =>
        isOpen ? this.toggle(at) : this.go(this.rows.findIndex((row) => row[0] === parent && !row[1])),
      Enter: () => this.toggle(at),
      " ": () => this.toggle(at),
    };
    if (event.altKey || event.ctrlKey || event.metaKey || !actions[event.key]) return;
    event.preventDefault();
    actions[event.key]?.();
  }
}
