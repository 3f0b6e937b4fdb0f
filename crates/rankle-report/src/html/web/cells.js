// One cell for each rank, in a block for each host: what is known of it, and where it lies on the map.

/**
 * @typedef {object} Placement
 * @property {[name: string, ranks: import("./dom.js").Ranks][]} hosts
 * @property {[first: number, last: number, group: number][]} spans
 * @property {string[]} groups
 * @property {import("./dom.js").Ranks[]} blamed
 * @property {string[]} signs
 */

/** The room for a host's name. */
const LABEL = { width: 72, height: 20 };

/**
 * The range that has a rank.
 * @template {number[]} T
 * @param {T[]} ranges
 * @param {number} rank
 */
function rangeOf(ranges, rank) {
  let [low, high] = [0, ranges.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (ranges[middle][1] < rank) low = middle + 1;
    else high = middle;
  }
  return ranges[low]?.[0] <= rank ? ranges[low] : undefined;
}

export class Cells {
  /** @type {number[]} */
  ranks = [];
  /** @type {number[]} */
  hosts = [];
  /** Each host's first cell, and then the end. */
  starts = [0];
  /** From one cell to the next, and a cell's side. */
  pitch = 0;
  side = 0;
  height = 0;
  /** @type {{host: number, x: number, y: number, width: number}[]} */
  labels = [];

  /** @param {Placement} data */
  constructor(data) {
    for (const [host, [, ranges]] of data.hosts.entries()) {
      for (const [first, last] of ranges) {
        for (let rank = first; rank <= last; rank++) {
          this.ranks.push(rank);
          this.hosts.push(host);
        }
      }
      this.starts.push(this.ranks.length);
    }
    /** -1 where no stack was taken. */
    this.groups = this.ranks.map((rank) => rangeOf(data.spans, rank)?.[2] ?? -1);
    this.blamed = this.ranks.map((rank) => data.blamed.some((ranges) => rangeOf(ranges, rank)));
    this.x = new Uint32Array(this.ranks.length);
    this.y = new Uint32Array(this.ranks.length);
  }

  /**
   * Sets the blocks like words on a page, with cells as large as about a screen allows.
   * @param {number} width
   */
  arrange(width) {
    const [count, hosts] = [this.ranks.length, this.starts.length - 1];
    const fitting = Math.floor(Math.sqrt((width * 420) / count));
    this.pitch =
      count <= 256 && fitting >= 40 ? 40 : Math.max(count > 2 ** 18 ? 1 : 2, Math.min(18, fitting));
    this.side = this.pitch - (this.pitch > 20 ? 3 : this.pitch > 4 ? 1 : 0);
    const hasLabels = this.pitch >= 12 && hosts <= 128;
    const [gap, head] = hasLabels ? [14, LABEL.height] : [Math.min(6, this.pitch >> 1), 0];
    const margin = 9;
    const most = Math.floor((width - 2 * margin) / this.pitch);
    let [left, top, tallest] = [margin, margin, 0];
    this.labels = [];
    for (let host = 0; host < hosts; host++) {
      const [start, size] = [this.starts[host], this.starts[host + 1] - this.starts[host]];
      const square = 2 ** Math.ceil(Math.log2(size) / 2 + (hasLabels ? 1 : 0));
      const columns = Math.max(1, Math.min(size, most, hosts === 1 ? most : square));
      const wide = Math.max(columns * this.pitch, hasLabels ? LABEL.width : 0);
      if (left > margin && left + wide > width - margin)
        [left, top, tallest] = [margin, top + tallest + gap, 0];
      if (hasLabels) this.labels.push({ host, x: left, y: top, width: hosts === 1 ? width : wide });
      for (let at = 0; at < size; at++) {
        this.x[start + at] = left + (at % columns) * this.pitch;
        this.y[start + at] = top + head + Math.floor(at / columns) * this.pitch;
      }
      tallest = Math.max(tallest, head + Math.ceil(size / columns) * this.pitch);
      left += wide + gap;
    }
    this.height = top + tallest + margin;
  }

  /**
   * The cell at a point, or -1.
   * @param {number} x
   * @param {number} y
   */
  at(x, y) {
    /** @param {number} offset */
    const isWithin = (offset) => offset >= 0 && offset < this.pitch;
    return this.y.findIndex((top, cell) => isWithin(y - top) && isWithin(x - this.x[cell]));
  }
}
