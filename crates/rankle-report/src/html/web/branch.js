// The stacks as a tree whose branches are made when they are first looked at.

import { ranksAsked } from "./dom.js";

/**
 * @typedef {object} Packed What `stacks.rs` writes, and explains.
 * @property {string[]} texts
 * @property {[string, string, number, number | null, string | null][]} frames
 * @property {[string | null, import("./dom.js").Ranks, number, number[], number, number | null][]} stacks
 * @property {number} unranked
 * @property {string[]} signs
 */
/** @typedef {ReturnType<typeof unpack>} Stacks */
/** @typedef {Stacks["stacks"][number]} Stack */

/** @param {Packed} packed */
export function unpack({ texts, frames, stacks, ...rest }) {
  return {
    ...rest,
    frames: frames.map(([name, place, file, template, short]) => {
      return { name, place, file: texts[file], template, short };
    }),
    stacks: stacks.map(([remark, ranks, unranked, frames, note, sign]) => {
      return { remark, ranks, unranked, frames, note: texts[note], sign };
    }),
  };
}

/** The children that a branch shows until more are asked for. */
const FIRST_CHILDREN = 12;

export class Branch {
  isOpen = false;
  shown = FIRST_CHILDREN;
  /** @type {Branch[] | undefined} */
  #children;
  /** @type {number | undefined} */
  #ranks;

  /**
   * @param {Stack[]} stacks Those that pass through it.
   * @param {Branch} [parent]
   * @param {number} [frame] None for the root, and for a stack that ends in the parent's frame.
   */
  constructor(stacks, parent, frame) {
    this.stacks = stacks;
    this.parent = parent;
    this.frame = frame;
    /** @type {number} */
    this.depth = parent ? parent.depth + 1 : 0;
    const isEnd = parent && stacks.length === 1 && stacks[0].frames.length <= this.depth;
    /** The one stack that ends here, if it is a leaf. */
    this.end = isEnd ? stacks[0] : undefined;
  }

  get children() {
    if (this.end) return [];
    if (!this.#children) {
      /** @type {Map<number | Stack, Stack[]>} */
      const forks = new Map();
      for (const stack of this.stacks) {
        const key = stack.frames[this.depth] ?? stack;
        if (!forks.get(key)?.push(stack)) forks.set(key, [stack]);
      }
      this.#children = Array.from(forks.values(), (all) => new Branch(all, this, all[0].frames[this.depth]));
    }
    return this.#children;
  }

  /**
   * How many ranks pass through it. One may do so in several threads.
   * @returns {number}
   */
  get ranks() {
    if (this.parent?.depth && this.parent.stacks.length === this.stacks.length) {
      this.#ranks ??= this.parent.ranks;
    }
    if (this.#ranks === undefined) {
      const ranges = this.stacks.flatMap((stack) => stack.ranks).sort((a, b) => a[0] - b[0]);
      let next = 0;
      this.#ranks = 0;
      for (const [first, last] of ranges) {
        this.#ranks += Math.max(0, last + 1 - Math.max(first, next));
        next = Math.max(next, last + 1);
      }
    }
    return this.#ranks;
  }

  /**
   * Opens the first stacks, until about this many rows show, and closes the rest.
   * @param {number} rows
   */
  unfold(rows) {
    let left = rows;
    for (const [branch, isMore] of this.rows()) {
      if (isMore) continue;
      // A stack that was begun is shown to its end, within reason.
      const goesOn = branch.parent?.children[0] === branch && left > -3 * rows;
      branch.isOpen = !branch.end && (left > 0 || goesOn);
      left -= 1;
    }
  }

  /**
   * What shows below it, in order. A row that offers a branch's further children has `true`.
   * @returns {Generator<[Branch, boolean]>}
   */
  *rows() {
    /** @type {[Branch, boolean][]} */
    const pending = [[this, false]];
    for (let row = pending.pop(); row; row = pending.pop()) {
      const [branch, isMore] = row;
      if (branch !== this || isMore) yield row;
      if (isMore || !(branch.isOpen || branch === this)) continue;
      if (branch.children.length > branch.shown) pending.push([branch, true]);
      for (const child of branch.children.slice(0, branch.shown).reverse()) pending.push([child, false]);
    }
  }
}

/**
 * The stacks that have a rank, or some text in a frame or in their note; and the frames that have it.
 * @param {Stacks} data
 * @param {string} query
 */
export function search(data, query) {
  const asked = ranksAsked(query);
  /** @param {string} text */
  const has = (text) => text.toLowerCase().includes(query.toLowerCase());
  const hits = query && !asked ? data.frames.map((it) => [it.name, it.place, it.file].some(has)) : [];
  /** @param {Stack} stack */
  const matches = (stack) =>
    asked
      ? stack.ranks.some(([first, last]) => first <= asked.last && asked.first <= last)
      : stack.frames.some((frame) => hits[frame]) || has(stack.note);
  return { stacks: query ? data.stacks.filter(matches) : data.stacks, hits };
}
