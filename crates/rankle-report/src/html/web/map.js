// Draws the ranks on a canvas, and says what is known of the one that is pointed at, stepped to or asked for.

import { Cells } from "./cells.js";
import { awaken, find, make, many, ranksAsked, spell } from "./dom.js";

/** More rings than this around small cells would hide the map. */
const RINGS = 64;

export class RankMap {
  /** The value of the legend's pressed button. */
  only = "";
  width = 0;

  /**
   * @param {Element} section
   * @param {(rank: number) => void} showStack
   */
  constructor(section, showStack) {
    /** @type {import("./cells.js").Placement} */
    this.data = awaken(section);
    this.cells = new Cells(this.data);
    this.canvas = find(section, "canvas", HTMLCanvasElement);
    this.answer = find(section, "output", HTMLElement);
    this.cursor = Math.max(0, this.cells.blamed.indexOf(true));
    this.showStack = () => showStack(this.cells.ranks[this.cursor]);
    // The cursor is an element, so that moving it does not draw the map again.
    this.frame = make("span", "cursor");
    this.canvas.after(this.frame);

    const input = find(section, "input", HTMLInputElement);
    input.addEventListener("input", () => this.ask(input.value.trim()));
    input.addEventListener("keydown", (event) => {
      if (event.key !== "Enter") return;
      event.preventDefault();
      this.canvas.focus();
    });
    this.canvas.addEventListener("keydown", (event) => this.press(event));
    this.canvas.addEventListener("mousemove", (event) =>
      this.point(this.cells.at(event.offsetX, event.offsetY)),
    );
    this.canvas.addEventListener("click", (event) => this.point(this.cells.at(event.offsetX, event.offsetY)));
    this.canvas.addEventListener("dblclick", this.showStack);
    const keys = section.querySelectorAll("button");
    for (const key of keys) {
      key.addEventListener("click", () => {
        this.only = this.only === key.value ? "" : key.value;
        for (const other of keys) other.ariaPressed = String(other.value === this.only);
        this.draw();
        this.point(this.cells.ranks.findIndex((_, cell) => this.isLit(cell)));
      });
    }
    for (const query of ["(prefers-color-scheme: dark)", "print"]) {
      matchMedia(query).addEventListener("change", () => this.draw());
    }
    // Drawing changes its height, which an observer may not do itself.
    new ResizeObserver(() => requestAnimationFrame(() => this.fit())).observe(this.canvas);
    this.fit();
  }

  fit() {
    if (this.width === this.canvas.clientWidth) return;
    this.width = this.canvas.clientWidth;
    this.cells.arrange(this.width);
    this.draw();
    this.point(this.cursor);
  }

  /**
   * The number of its group's sign, or -1.
   * @param {number} cell
   */
  sign(cell) {
    return Math.min(this.cells.groups[cell], this.data.signs.length - 1);
  }

  /** @param {number} cell */
  isLit(cell) {
    if (this.only === "blamed") return this.cells.blamed[cell];
    return this.only === "" || this.sign(cell) === (this.only === "unseen" ? -1 : Number(this.only));
  }

  draw() {
    const { canvas, cells, data } = this;
    const { x, y, side } = cells;
    const scale = Math.min(2, Math.ceil(devicePixelRatio));
    [canvas.width, canvas.height] = [this.width * scale, cells.height * scale];
    const pen = canvas.getContext("2d");
    if (!pen) return;
    pen.scale(scale, scale);
    const style = getComputedStyle(canvas);
    /** @param {string} name */
    const colour = (name) => style.getPropertyValue(`--${name}`);

    pen.font = `12px ${style.fontFamily}`;
    pen.fillStyle = colour("faint");
    for (const label of cells.labels)
      pen.fillText(data.hosts[label.host][0], label.x, label.y + 12, label.width);

    const lit = cells.ranks.map((_, cell) => cell).filter((cell) => this.isLit(cell));
    pen.fillStyle = colour("well");
    for (let cell = 0; this.only && cell < x.length; cell++) pen.fillRect(x[cell], y[cell], side, side);
    const crowds = [-1, ...data.signs.keys()].map((sign) => lit.filter((cell) => this.sign(cell) === sign));
    // A few small cells would be lost among the many, so they are drawn last and larger.
    for (const crowd of crowds.filter((all) => all.length > 0).sort((a, b) => b.length - a.length)) {
      const sign = this.sign(crowd[0]);
      const reach = side < 6 && crowd.length <= RINGS ? 2 : 0;
      const size = side + 2 * reach;
      pen.fillStyle = colour(sign < 0 ? "unseen" : `g${sign}`);
      for (const cell of crowd) pen.fillRect(x[cell] - reach, y[cell] - reach, size, size);
    }

    Object.assign(pen, { textAlign: "center", textBaseline: "middle", fillStyle: colour("on-group") });
    pen.font = `${Math.min(12, side - 2)}px ${style.fontFamily}`;
    for (const cell of side >= 10 ? lit : []) {
      const lines = [data.signs[this.sign(cell)] ?? "", ...(side > 30 ? [String(cells.ranks[cell])] : [])];
      for (const [row, line] of lines.entries()) {
        const down = side / 2 + 1 + 14 * (row - (lines.length - 1) / 2);
        pen.fillText(line, x[cell] + side / 2, y[cell] + down, side - 2);
      }
    }

    // Small cells get a ring if they are to blame, or are the few that were asked for.
    const ringed = this.only && side < 10 ? lit : lit.filter((cell) => cells.blamed[cell]);
    Object.assign(pen, { strokeStyle: colour("ink"), lineWidth: 2 });
    for (const cell of side >= 10 || ringed.length <= RINGS ? ringed : []) {
      const reach = side < 10 ? 5 : 0;
      pen.strokeRect(x[cell] - reach, y[cell] - reach, side + 2 * reach, side + 2 * reach);
    }
  }

  /** @param {number} cell */
  point(cell) {
    const { cells, data } = this;
    if (cell < 0 || cell >= cells.ranks.length) return;
    this.cursor = cell;
    const [left, top] = [this.canvas.offsetLeft + cells.x[cell], this.canvas.offsetTop + cells.y[cell]];
    const side = `${cells.side}px`;
    Object.assign(this.frame.style, { left: `${left}px`, top: `${top}px`, width: side, height: side });

    const [host, sign] = [cells.hosts[cell], this.sign(cell)];
    const [name, ranks] = data.hosts[host];
    const company = `${many(cells.starts[host + 1] - cells.starts[host], "rank")}: ${spell(ranks, 4)}`;
    this.answer.replaceChildren(
      make("b", "", `rank ${cells.ranks[cell]}`),
      " on ",
      make("bdi", "", name),
      ` (${company}) `,
      sign < 0 ? "" : make("b", `badge g${sign}`, data.signs[sign]),
      " ",
      make("code", "", data.groups[cells.groups[cell]] ?? "no stack was taken"),
      " ",
      cells.blamed[cell] ? make("strong", "", "to blame") : "",
    );
  }

  /** @param {string} query */
  ask(query) {
    const { cells, data } = this;
    const names = data.hosts.map((host) => host[0].toLowerCase());
    const wanted = query.toLowerCase();
    const rank = ranksAsked(query)?.first;
    const host = names.includes(wanted)
      ? names.indexOf(wanted)
      : names.findIndex((name) => name.includes(wanted));
    const cell = rank === undefined ? (cells.starts[host] ?? -1) : cells.ranks.indexOf(rank);
    if (cell >= 0) this.point(cell);
    else this.answer.textContent = `The map has no such ${rank === undefined ? "host" : "rank"}.`;
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    const { starts, hosts } = this.cells;
    const host = hosts[this.cursor];
    /** @type {Record<string, number | undefined>} */
    const moves = {
      ArrowLeft: this.cursor - 1,
      ArrowRight: this.cursor + 1,
      ArrowUp: starts[host - 1] ?? -1,
      ArrowDown: starts[host + 1],
      Home: 0,
      End: hosts.length - 1,
    };
    const cell = moves[event.key];
    if (event.altKey || event.ctrlKey || event.metaKey || (cell === undefined && event.key !== "Enter"))
      return;
    event.preventDefault();
    if (cell === undefined) return this.showStack();
    this.point(cell);
    this.frame.scrollIntoView({ block: "nearest" });
  }
}
