// Sorting, searching and folding. The rows are in the page already.

const FIRST_ROWS = 16;

// A number, or else the text. A cell that is rounded carries its exact value.
function sortKey(cell) {
  const text = cell.textContent.trim();
  if (cell.dataset.v) return Number(cell.dataset.v);
  return /^[-+]?[\d,.]+%?$/.test(text) ? parseFloat(text.replaceAll(",", "")) : text;
}

const collator = new Intl.Collator("en", { numeric: true });

// Numbers come before text, such as "-", in either direction.
function compareKeys(a, b, direction) {
  if (typeof a !== typeof b) return typeof a === "number" ? -1 : 1;
  return direction * (typeof a === "number" ? a - b : collator.compare(a, b));
}

class LiveTable {
  constructor(table) {
    this.table = table;
    this.limit = FIRST_ROWS;
    this.query = "";
    this.root = { children: [] };
    const path = [this.root];
    for (const row of table.tBodies[0].rows) {
      const node = { row, children: [], open: true };
      path.length = Math.min(path.length, Number(row.dataset.depth ?? 0) + 1);
      path.at(-1).children.push(node);
      path.push(node);
    }
    const rows = table.tBodies[0].rows.length;
    if (table.classList.contains("tree")) this.addFolds(this.root, 0);
    if (rows > 1) [...table.tHead.rows[0].cells].forEach((cell, column) => this.addSorting(cell, column));
    if (rows > FIRST_ROWS / 2) this.addControls();
    this.show();
  }

  addFolds(parent, depth) {
    for (const node of parent.children) {
      const cell = node.row.cells[0];
      const fold = element(node.children.length ? "button" : "span", { className: "leaf" });
      if (node.children.length) {
        Object.assign(fold, { ariaLabel: `Regions inside ${cell.textContent}`, ariaExpanded: "true" });
        fold.onclick = () => {
          node.open = !node.open;
          fold.ariaExpanded = String(node.open);
          this.show();
        };
      }
      cell.style.paddingLeft = `${Math.min(depth, 20)}rem`;
      cell.prepend(fold);
      this.addFolds(node, depth + 1);
    }
  }

  addSorting(header, column) {
    if (!header.textContent.trim()) return;
    const button = element("button", { textContent: header.textContent.trim() });
    header.replaceChildren(button);
    button.onclick = () => {
      const descending = header.ariaSort ? header.ariaSort === "ascending" : column > 0;
      for (const cell of header.parentElement.cells) cell.ariaSort = null;
      header.ariaSort = descending ? "descending" : "ascending";
      this.sort(this.root, column, descending ? -1 : 1);
      this.show();
    };
  }

  // In a tree, among siblings.
  sort(parent, column, direction) {
    for (const node of parent.children) node.key = sortKey(node.row.cells[column]);
    parent.children.sort((a, b) => compareKeys(a.key, b.key, direction));
    for (const node of parent.children) {
      this.table.tBodies[0].append(node.row);
      this.sort(node, column, direction);
    }
  }

  addControls() {
    const label = `Search ${this.table.ariaLabel}`;
    const search = element("input", { type: "search", placeholder: "Search", ariaLabel: label });
    search.oninput = () => {
      this.query = search.value.trim().toLowerCase();
      this.show();
    };
    this.more = element("button", { textContent: "Show more" });
    this.more.onclick = () => {
      this.limit *= 4;
      this.show();
    };
    this.status = element("span", { className: "dim", role: "status" });
    const controls = element("div", { className: "controls" });
    controls.append(search, this.status, this.more);
    this.table.parentElement.before(controls);
  }

  // A match keeps the rows above it in the tree.
  matching(parent) {
    return parent.children.flatMap((node) => {
      const inside = node.open || this.query ? this.matching(node) : [];
      const matches = (cell) => cell.textContent.toLowerCase().includes(this.query);
      return !this.query || inside.length || [...node.row.cells].some(matches) ? [node.row, ...inside] : [];
    });
  }

  show() {
    const matching = this.matching(this.root);
    const shown = new Set(matching.slice(0, this.limit));
    for (const row of [...this.table.tBodies[0].rows]) if (row.hidden === shown.has(row)) row.hidden = !row.hidden;
    if (!this.status) return;
    this.status.textContent = `${count(shown.size)} of ${count(matching.length)}`;
    this.more.hidden = shown.size === matching.length;
  }
}
