// Decodes and draws the curves that jaxts.tasks.forecasting.series_curves encodes.

const PLOT_AREA = { left: 72, right: 980, top: 10, bottom: 272 };
const MAX_MARKED_STEPS = 7;

function decodeArray(base64, ArrayType) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let index = 0; index < text.length; index++) bytes[index] = text.charCodeAt(index);
  return new ArrayType(bytes.buffer);
}

class CurveReader {
  constructor(curves) {
    this.curves = curves;
    this.codes = decodeArray(curves.codes, curves.bits === 8 ? Uint8Array : Uint16Array);
    this.ranges = decodeArray(curves.ranges, Float64Array);
    this.backtestOffsets = decodeArray(curves.backtest_offsets, Int32Array);
    this.axisIndices = decodeArray(curves.axis_indices, Int32Array);
  }

  /** Return the curve of a row of the table in the data's units, or null if the report does not hold it. */
  readCurve(row) {
    const { count, bits, horizon, levels, history_length: historyLength } = this.curves;
    if (row >= count) return null;
    const [minimum, maximum] = this.ranges.subarray(2 * row, 2 * row + 2);
    const missingCode = 2 ** bits - 1;
    const decodeValue = (code) => (code === missingCode ? NaN : minimum + ((maximum - minimum) * code) / (missingCode - 1));
    let position = row * (this.codes.length / count);
    const readLine = (length) => Array.from(this.codes.subarray(position, (position += length)), decodeValue);
    const readWindow = (offset) => ({
      offset,
      points: readLine(horizon),
      intervals: levels.map(() => ({ lower: readLine(horizon), upper: readLine(horizon) })),
    });
    const labels = this.curves.tick_labels[this.axisIndices[row]];
    return {
      minimum,
      maximum,
      history: readLine(historyLength),
      backtest: readWindow(this.backtestOffsets[row]),
      forecast: readWindow(historyLength),
      ticks: this.curves.tick_positions.map((step, index) => ({ step, label: labels[index] })),
    };
  }
}

function appendShape(svg, tagName, attributes, text = "") {
  const element = document.createElementNS(svg.namespaceURI, tagName);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  svg.append(element);
}

/** Return a few round values from `minimum` to `maximum`, with their labels. */
function chooseValueTicks(minimum, maximum) {
  const exponent = Math.floor(Math.log10((maximum - minimum) / 6));
  const spacing = [1, 2, 5, 10].map((factor) => factor * 10 ** exponent).find((size) => maximum - minimum <= 6 * size);
  const firstMultiple = Math.ceil(minimum / spacing);
  const length = Math.floor(maximum / spacing) - firstMultiple + 1;
  return Array.from({ length }, (_, index) => {
    const value = (firstMultiple + index) * spacing + 0;
    const magnitude = Math.abs(value);
    const notation = magnitude >= 1e15 || (magnitude > 0 && magnitude < 1e-5) ? "scientific" : magnitude >= 1e6 ? "compact" : "standard";
    return { value, label: value.toLocaleString("en-US", { notation, maximumSignificantDigits: 12 }) };
  });
}

/** Draw a result of `readCurve`, which has at least one value, into the empty element `svg`. */
function drawCurve(svg, curve) {
  const { left, right, top, bottom } = PLOT_AREA;
  const padding = Math.max(0.04 * (curve.maximum - curve.minimum), 1e-9 * Math.abs(curve.maximum)) || 1;
  const minimum = curve.minimum - padding;
  const maximum = curve.maximum + padding;
  const stepCount = curve.history.length + curve.forecast.points.length;
  const getX = (step) => left + ((right - left) * (step + 0.5)) / stepCount;
  const getY = (value) => bottom - ((bottom - top) * (value - minimum)) / (maximum - minimum);
  const formatPoint = (step, value) => `${getX(step).toFixed(1)},${getY(value).toFixed(1)}`;

  function drawLine(values, offset, className) {
    let path = "";
    values.forEach((value, index) => {
      if (Number.isNaN(value)) return;
      const continuesLine = Number.isFinite(values[index - 1]);
      path += (continuesLine ? "L" : "M") + formatPoint(offset + index, value);
      const isIsolated = !continuesLine && !Number.isFinite(values[index + 1]);
      if (isIsolated || values.length <= MAX_MARKED_STEPS) {
        appendShape(svg, "circle", { class: className, cx: getX(offset + index), cy: getY(value), r: 2.5 });
      }
    });
    appendShape(svg, "path", { class: `line ${className}`, d: path });
  }

  function drawBand({ lower, upper }, offset, className) {
    if (![...lower, ...upper].every(Number.isFinite)) return;
    // A band of one step would have no width.
    const listPoints = (values) =>
      values.length === 1
        ? [-0.3, 0.3].map((shift) => formatPoint(offset + shift, values[0]))
        : values.map((value, index) => formatPoint(offset + index, value));
    const points = [...listPoints(upper), ...listPoints(lower).reverse()];
    appendShape(svg, "polygon", { class: `band ${className}`, points: points.join(" ") });
  }

  for (const { value, label } of chooseValueTicks(minimum, maximum)) {
    appendShape(svg, "line", { class: "grid", x1: left, x2: right, y1: getY(value), y2: getY(value) });
    appendShape(svg, "text", { class: "value-tick", x: left - 8, y: getY(value) }, label);
  }
  for (const { step, label } of curve.ticks) {
    const x = getX(step);
    const anchor = x > right - 40 ? "end" : "middle";
    appendShape(svg, "line", { class: "grid", x1: x, x2: x, y1: top, y2: bottom + 5 });
    // A time of day goes below its date.
    label.split("T").forEach((text, line) => {
      appendShape(svg, "text", { class: "time-tick", x, y: bottom + 20 + 14 * line, "text-anchor": anchor }, text);
    });
  }
  for (const name of ["backtest", "forecast"]) {
    const { offset, points, intervals } = curve[name];
    for (const interval of intervals) drawBand(interval, offset, name);
    drawLine(points, offset, name);
  }
  drawLine(curve.history, 0, "history");
}
