// The table of series: search, sorting, pages and selection. It follows series_plot.js in one module.
// Names are users' text, so they enter the document only through textContent and attributes.

const PAGE_SIZE = 12;
const SELECTION_OFFSETS = { ArrowDown: 1, ArrowUp: -1, PageDown: PAGE_SIZE, PageUp: -PAGE_SIZE, Home: -Infinity, End: Infinity };

const getElement = (id) => document.getElementById(id);
const data = JSON.parse(getElement("explorer-data").textContent);
const table = getElement("series-table");
const curveReader = new CurveReader(data.curves);
const scores = decodeArray(data.scores, Float32Array);
const columns = [
  ...data.name_columns.map((column) => ({ ...column, isName: true, formatValue: (name) => name })),
  ...data.score_columns.map((column, index) => ({
    ...column,
    values: scores.subarray(index * data.row_count, (index + 1) * data.row_count),
    formatValue: createScoreFormatter(column),
  })),
];
const getTitle = (row) => data.name_columns.map((column) => column.values[row]).join(": ");
const normalizeText = (text) => text.normalize("NFKC").toLowerCase();
const allRows = Array.from({ length: data.row_count }, (_, row) => row);
const searchTexts = allRows.map((row) => normalizeText(getTitle(row)));

// The rows arrive sorted by descending MASE. The selection is an index into `matchingRows`, and decides the page.
const state = {
  sortColumn: columns.find((column) => column.key === "mase"),
  isDescending: true,
  sortedRows: allRows,
  matchingRows: allRows,
  selectedIndex: 0,
};

function createScoreFormatter({ style, is_signed: isSigned }) {
  const signDisplay = isSigned ? "exceptZero" : "auto";
  const createFormat = (options) => new Intl.NumberFormat("en-US", { signDisplay, ...options });
  const standardFormat = createFormat(
    {
      percent: { style: "percent", minimumFractionDigits: 1, maximumFractionDigits: 1 },
      ratio: { minimumFractionDigits: 3, maximumFractionDigits: 3 },
      units: { maximumSignificantDigits: 4 },
    }[style],
  );
  const scientificFormat = createFormat({ notation: "scientific", maximumSignificantDigits: 3 });
  return (value) => {
    if (Number.isNaN(value)) return "";
    const magnitude = Math.abs(value);
    const isExtreme = style === "units" && (magnitude >= 1e12 || (magnitude > 0 && magnitude < 1e-4));
    return (isExtreme ? scientificFormat : standardFormat).format(value);
  };
}

/** Sort by `column`, or reverse the order if it is the current one. Undefined scores always come last. */
function sortRows(column) {
  state.isDescending = column === state.sortColumn ? !state.isDescending : !column.isName;
  state.sortColumn = column;
  const { values } = column;
  const direction = state.isDescending ? -1 : 1;
  const collator = new Intl.Collator("en", { numeric: true });
  const compareNames = (first, second) => direction * collator.compare(values[first], values[second]);
  const compareScores = (first, second) =>
    Number.isNaN(values[first]) - Number.isNaN(values[second]) || direction * (values[first] - values[second]) || 0;
  state.sortedRows = [...allRows].sort(column.isName ? compareNames : compareScores);
  filterRows();
}

/** Keep the rows whose names contain every word of the query, and select an exact match or else the first. */
function filterRows() {
  const query = normalizeText(getElement("series-search").value).trim();
  const words = query.split(/\s+/);
  state.matchingRows = state.sortedRows.filter((row) => words.every((word) => searchTexts[row].includes(word)));
  selectIndex(state.matchingRows.findIndex((row) => searchTexts[row] === query));
}

function selectIndex(index) {
  const hadFocus = table.tBodies[0].contains(document.activeElement);
  state.selectedIndex = Math.max(0, Math.min(index, state.matchingRows.length - 1));
  renderTable();
  renderPlot(state.matchingRows[state.selectedIndex]);
  if (hadFocus) focusSelection();
}

function focusSelection() {
  table.querySelector("tr[aria-current] button")?.focus();
}

function getPageStart() {
  return state.selectedIndex - (state.selectedIndex % PAGE_SIZE);
}

function createButton(text) {
  return Object.assign(document.createElement("button"), { type: "button", textContent: text });
}

function createRow(row, index) {
  const element = document.createElement("tr");
  const isSelected = index === state.selectedIndex;
  if (isSelected) element.setAttribute("aria-current", "true");
  for (const column of columns) {
    const cell = element.insertCell();
    const text = column.formatValue(column.values[row]);
    // Only the selected row is a tab stop, so that Tab leaves the table in one step.
    cell.append(column === columns[0] ? Object.assign(createButton(text), { tabIndex: isSelected ? 0 : -1 }) : text);
    if (column.isName) Object.assign(cell, { className: "name", title: text });
  }
  element.addEventListener("click", () => {
    selectIndex(index);
    focusSelection();
  });
  return element;
}

function renderTable() {
  const matchCount = state.matchingRows.length;
  const start = getPageStart();
  const end = Math.min(start + PAGE_SIZE, matchCount);
  const rows = state.matchingRows.slice(start, end);
  table.tBodies[0].replaceChildren(...rows.map((row, index) => createRow(row, start + index)));
  columns.forEach((column, index) => {
    const order = state.isDescending ? "descending" : "ascending";
    table.tHead.rows[0].cells[index].setAttribute("aria-sort", column === state.sortColumn ? order : "none");
  });
  const [first, last, total] = [start + 1, end, matchCount].map((count) => count.toLocaleString("en-US"));
  getElement("series-status").textContent = matchCount ? `${first} to ${last} of ${total}` : "No series matches.";
  // A button with the attribute `disabled` would lose the keyboard focus.
  getElement("previous-page").setAttribute("aria-disabled", start === 0);
  getElement("next-page").setAttribute("aria-disabled", end === matchCount);
}

function describeMissingParts(curve) {
  if (!curve) return `To limit its size, the report plots only the ${data.curves.count.toLocaleString("en-US")} worst series.`;
  const notes = [];
  if (curve.backtest.points.every(Number.isNaN)) notes.push("No test window lies in these rows.");
  if (curve.forecast.points.every(Number.isNaN)) notes.push("It has no forecast.");
  return notes.join(" ");
}

function renderPlot(row) {
  const svg = getElement("series-plot");
  const hasSelection = row !== undefined;
  const curve = hasSelection ? curveReader.readCurve(row) : null;
  getElement("series-title").textContent = hasSelection ? getTitle(row) : "";
  getElement("series-note").textContent = hasSelection ? describeMissingParts(curve) : "";
  svg.replaceChildren();
  if (curve && Number.isFinite(curve.minimum)) drawCurve(svg, curve);
}

function turnPage(direction) {
  const start = getPageStart() + direction * PAGE_SIZE;
  if (start >= 0 && start < state.matchingRows.length) selectIndex(start);
}

for (const column of columns) {
  const heading = Object.assign(document.createElement("th"), { scope: "col", className: column.isName ? "name" : "" });
  heading.append(createButton(column.heading));
  heading.addEventListener("click", () => sortRows(column));
  table.tHead.rows[0].append(heading);
}
table.tBodies[0].addEventListener("keydown", (event) => {
  if (!Object.hasOwn(SELECTION_OFFSETS, event.key)) return;
  event.preventDefault();
  selectIndex(state.selectedIndex + SELECTION_OFFSETS[event.key]);
});
getElement("series-search").addEventListener("input", filterRows);
getElement("series-search").addEventListener("keydown", (event) => {
  if (event.key !== "ArrowDown") return;
  event.preventDefault();
  focusSelection();
});
getElement("previous-page").addEventListener("click", () => turnPage(-1));
getElement("next-page").addEventListener("click", () => turnPage(1));
getElement("explorer").hidden = false;
selectIndex(0);
