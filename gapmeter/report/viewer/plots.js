// The plots of a take. They share one span of time and one cursor.

const INK = { real: "#1d2430", target: "#9aa3b0", text: "#5b6575", grid: "#e6e8ec" };
// In pixels: the room for the axes, and the strip that shows the error.
const [LEFT, BOTTOM, STRIP] = [36, 20, 4];
// No plot spans less than this share of the widest of its unit, so an idle joint looks idle.
const LEAST_SPAN = 0.2;
const FIRST_PLOTS = 8;

function element(tag, parent, className = "", text = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { className, textContent: text }));
}

// Round numbers within a span, at most about `count` of them.
function ticks([low, high], count) {
  const least = (high - low) / Math.max(count, 2);
  const power = 10 ** Math.floor(Math.log10(least));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= least);
  const first = Math.ceil(low / step);
  const length = Math.floor(high / step) - first + 1;
  return Array.from({ length }, (_, i) => Number(((first + i) * step).toPrecision(10)));
}

class Plots {
  // A click calls `onSeek` with a time, and a drag calls `onZoom` with a span.
  constructor(parent, take, onSeek, onZoom) {
    parent.replaceChildren();
    this.take = take;
    this.plots = [];
    for (const group of take.groups) {
      const row = element("div", parent);
      row.hidden = this.plots.length >= FIRST_PLOTS;
      this.plots.push(...group.map((chart) => new Plot(row, take, chart, onSeek, onZoom)));
    }
  }

  get shown() {
    return this.plots.filter((plot) => !plot.row.hidden);
  }

  showAll() {
    for (const plot of this.plots) plot.row.hidden = false;
  }

  // Each plot is centred on its own lines. Those of like joints span the same.
  draw(span, variant) {
    const [first, last] = span.map((time) => this.take.row(time));
    const rows = [Math.max(first - 1, 0), Math.min(last + 1, this.take.time.length - 1)];
    const ranges = new Map(this.plots.map((plot) => [plot.chart, plot.range(rows)]));
    for (const plot of this.shown) {
      let width = 1e-6;
      for (const [{ family, unit }, [low, high]] of ranges) {
        const share = family === plot.chart.family ? 1 : LEAST_SPAN * (unit === plot.chart.unit);
        width = Math.max(width, share * (high - low));
      }
      const [low, high] = ranges.get(plot.chart);
      const limits = [-1, 1].map((side) => (low + high) / 2 + 0.55 * side * width);
      plot.draw(span, rows, limits, variant);
    }
  }

  point(row, variant) {
    for (const plot of this.shown) plot.point(row, variant);
  }
}

class Plot {
  // The lines are drawn on a sheet of their own, so that the cursor moves without them.
  #sheet = document.createElement("canvas");

  constructor(row, take, chart, onSeek, onZoom) {
    Object.assign(this, { row, take, chart });
    const figure = element("figure", row, "plot");
    const caption = element("figcaption", figure);
    element("span", caption, "title", `${chart.title}, ${chart.unit}`).title = chart.title;
    this.reading = element("span", caption, "reading");
    this.canvas = element("canvas", figure);
    this.#listen(onSeek, onZoom);
  }

  #listen(onSeek, onZoom) {
    const { canvas } = this;
    let from = null;
    const timeAt = (x) => {
      const [start, end] = this.span;
      return start + (end - start) * clamp((x - LEFT) / (this.width - LEFT), 0, 1);
    };
    canvas.onpointerdown = (event) => {
      from = event.offsetX;
      canvas.setPointerCapture(event.pointerId);
    };
    canvas.onpointermove = ({ offsetX }) => {
      if (from !== null) this.#mark(from, offsetX - from, "#1f6fd033");
    };
    canvas.onpointerup = ({ offsetX }) => {
      if (from === null) return;
      if (Math.abs(offsetX - from) < 5) onSeek(timeAt(offsetX));
      else onZoom([Math.min(from, offsetX), Math.max(from, offsetX)].map(timeAt));
      from = null;
    };
    canvas.onpointercancel = () => {
      from = null;
      this.#mark(0, 0, INK.text);
    };
  }

  range([first, last]) {
    let [low, high] = [Infinity, -Infinity];
    for (const line of this.chart.lines) {
      for (const series of [line.values, line.low, line.high].filter(Boolean)) {
        for (let row = first; row <= last; row++) {
          if (series[row] < low) low = series[row];
          if (series[row] > high) high = series[row];
        }
      }
    }
    return low <= high ? [low, high] : [0, 0];
  }

  #x(time) {
    return LEFT + ((time - this.span[0]) / (this.span[1] - this.span[0])) * (this.width - LEFT);
  }

  #y(value) {
    return ((this.limits[1] - value) / (this.limits[1] - this.limits[0])) * this.floor;
  }

  draw(span, rows, limits, variant) {
    const [width, height] = [this.canvas.clientWidth, this.canvas.clientHeight];
    Object.assign(this, { span, limits, width, floor: height - BOTTOM });
    for (const canvas of [this.canvas, this.#sheet]) {
      [canvas.width, canvas.height] = [width, height].map((size) => Math.max(size * devicePixelRatio, 1));
    }
    const pen = this.#sheet.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    this.#axes(pen);
    pen.beginPath();
    pen.rect(LEFT, 0, width, height);
    pen.clip();
    // From the back: the other variants, the target, the log, and the chosen variant.
    const depth = (line) => (line.variant === variant ? 3 : ["simulated", "target", "real"].indexOf(line.role));
    for (const line of [...this.chart.lines].sort((one, other) => depth(one) - depth(other))) {
      pen.strokeStyle = pen.fillStyle = INK[line.role] ?? this.take.variantColour(line.variant);
      pen.lineWidth = line.role === "real" ? 2 : 1.25;
      this.#line(pen, line, rows, depth(line) ? 1 : 0.3);
    }
    pen.globalAlpha = 1;
    if (this.chart.errors.length) this.#strip(pen, this.chart.errors[variant], rows);
  }

  #axes(pen) {
    const label = (value) => String(value).replace("-", "−");
    Object.assign(pen, { font: "10px system-ui, sans-serif", textAlign: "right", textBaseline: "middle" });
    for (const value of ticks(this.limits, 4)) {
      pen.fillStyle = INK.grid;
      pen.fillRect(LEFT, Math.round(this.#y(value)), this.width, 1);
      pen.fillStyle = INK.text;
      pen.fillText(label(value), LEFT - 3, Math.max(this.#y(value), 5), LEFT - 3);
    }
    pen.textAlign = "center";
    for (const time of ticks(this.span, (this.width - LEFT) / 50)) {
      const [x, text] = [this.#x(time), `${label(time)} s`];
      pen.fillStyle = INK.grid;
      pen.fillRect(Math.round(x), 0, 1, this.floor);
      pen.fillStyle = INK.text;
      if (x + pen.measureText(text).width / 2 < this.width) pen.fillText(text, x, this.floor + STRIP + 8);
    }
  }

  // Where rows were left out, a band covers all their values in place of the line.
  #line(pen, { role, values, low, high }, [first, last], opacity) {
    const [path, band, { time }] = [new Path2D(), new Path2D(), this.take];
    for (let row = first; row < last; row++) {
      const [left, right] = [this.#x(time[row]), this.#x(time[row + 1])];
      const [now, next] = [this.#y(values[row]), this.#y(values[row + 1])];
      if (low && !Number.isNaN(low[row])) {
        const [top, bottom] = [this.#y(high[row]), this.#y(low[row])];
        band.rect(left, top, Math.max(right - left, 0.5), bottom - top);
        if (bottom - top > 2 * Math.abs(next - now) + 2) continue;
      }
      path.moveTo(left, now);
      if (role === "target") path.lineTo(right, now);
      if (!Number.isNaN(now)) path.lineTo(right, next);
    }
    pen.globalAlpha = 0.55 * opacity;
    pen.fill(band);
    pen.globalAlpha = opacity;
    pen.lineCap = "round";
    pen.stroke(path);
  }

  // Each pixel has the colour of the largest error in it.
  #strip(pen, errors, [first, last]) {
    const [worst, { time }] = [new Float64Array(Math.ceil(this.width)).fill(NaN), this.take];
    for (let row = first; row <= last; row++) {
      const end = Math.min(this.#x(time[Math.min(row + 1, last)]), worst.length - 1);
      for (let x = Math.max(Math.floor(this.#x(time[row])), 0); x <= end; x++) {
        if (!(errors[row] <= worst[x])) worst[x] = errors[row];
      }
    }
    worst.forEach((error, x) => {
      pen.fillStyle = heat(error / this.take.largest.get(this.chart.unit));
      pen.fillRect(x, this.floor, 1, STRIP);
    });
  }

  #mark(x, width, colour) {
    const pen = this.canvas.getContext("2d");
    pen.clearRect(0, 0, this.canvas.width, this.canvas.height);
    pen.drawImage(this.#sheet, 0, 0);
    pen.fillStyle = colour;
    pen.fillRect(...[x, 0, width, this.floor].map((size) => size * devicePixelRatio));
  }

  // Moves the cursor, and gives the error there, or the value if there is nothing to compare with.
  point(row, variant) {
    this.#mark(Math.min(this.#x(this.take.time[row]), this.width - 1), 1, "#c62828");
    const { errors, lines } = this.chart;
    const value = (errors[variant] ?? lines.find((line) => line.variant === variant).values)[row];
    this.reading.textContent = Number.isNaN(value) ? "" : `${errors.length ? "error " : ""}${figures(value)}`;
  }
}
