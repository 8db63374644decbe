// Sorting, filtering and extra columns for each table of runs.
const UNITS = { b: 1, kib: 2 ** 10, mib: 2 ** 20, gib: 2 ** 30, kb: 2 ** 10, mb: 2 ** 20, gb: 2 ** 30,
                k: 1e3, m: 1e6, khz: 1e3, mhz: 1e6, ghz: 1e9, ns: 1e-9, us: 1e-6, ms: 1e-3 };
const words = new Intl.Collator("en", { numeric: true });

// A number where the cell has one, so that 256KiB comes before 1MiB.
function sortKey(cell) {
  if (cell.dataset.value) return Number(cell.dataset.value);
  const [, amount, unit] = cell.textContent.toLowerCase().match(/^([\d.]+) ?([a-z]+)$/) ?? [];
  return Object.hasOwn(UNITS, unit) ? amount * UNITS[unit] : cell.textContent;
}

function order(a, b) {
  const numbers = (typeof a === "number") + (typeof b === "number");
  if (numbers === 1) return typeof a === "number" ? -1 : 1;
  return numbers ? a - b : words.compare(a, b);
}

function show(value) {
  const large = Number.isInteger(value) || Math.abs(value) >= 1000;
  return large ? Math.round(value).toLocaleString("en") : String(Number(value.toPrecision(4)));
}

for (const card of document.querySelectorAll(".runs")) {
  const [head, body, filter, picker, count] =
    ["thead tr", "tbody", "input", "select", "small"].map((part) => card.querySelector(part));
  const rows = [...body.rows];
  const more = JSON.parse(card.querySelector("script").textContent);

  head.addEventListener("click", (event) => {
    const column = event.target.closest("th");
    const sign = column.ariaSort === "ascending" ? -1 : 1;
    for (const each of head.cells) each.ariaSort = null;
    column.ariaSort = sign > 0 ? "ascending" : "descending";
    const keyed = [...body.rows].map((row) => [sortKey(row.cells[column.cellIndex]), row]);
    keyed.sort(([a], [b]) => (a === "") - (b === "") || sign * order(a, b)); // absent ones last
    body.replaceChildren();
    for (const [, row] of keyed) body.append(row);
  });

  filter.addEventListener("input", () => {
    const wanted = filter.value.toLowerCase().split(/\s+/);
    for (const row of rows) {
      const text = [...row.cells].map((cell) => cell.textContent).join(" ").toLowerCase();
      row.hidden = !wanted.every((word) => text.includes(word));
    }
    count.textContent = `${rows.filter((row) => !row.hidden).length} of ${rows.length}`;
  });

  picker.addEventListener("change", () => {
    const column = head.appendChild(document.createElement("th"));
    column.className = "n";
    column.appendChild(document.createElement("button")).textContent = picker.value;
    rows.forEach((row, index) => {
      const cell = row.insertCell();
      const value = more[index][picker.selectedIndex - 1];
      cell.className = "n";
      if (value !== null) [cell.dataset.value, cell.textContent] = [value, show(value)];
    });
    picker.selectedOptions[0].disabled = true;
    picker.selectedIndex = 0;
    column.scrollIntoView({ block: "nearest" });
  });
}
