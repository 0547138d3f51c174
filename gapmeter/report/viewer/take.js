// One run with its numbers unpacked, its errors, and the colours and words for them.

const HEAT = [[176, 200, 230], [250, 214, 92], [240, 130, 40], [198, 30, 30]];

const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const figures = (value) => String(Number(Number(value.toFixed(5)).toPrecision(3))).replace("-", "−");

// The colour of an error, given as a share of the largest. One that does not exist is grey.
function heat(share) {
  if (Number.isNaN(share)) return "rgb(222,227,235)";
  const place = clamp(share, 0, 1) * (HEAT.length - 1);
  const below = Math.min(Math.floor(place), HEAT.length - 2);
  const mix = (part, i) => Math.round(part + (HEAT[below + 1][i] - part) * (place - below));
  return `rgb(${HEAT[below].map(mix)})`;
}

class Take {
  constructor(data, numbers) {
    Object.assign(this, data);
    this.time = numbers(data.time);
    this.start = this.time[0];
    this.end = this.time.at(-1);
    this.variants = data.variants.map(({ name, robots }) => ({
      name,
      robots: robots.map(({ joints, bodies }) => ({
        joints: joints.map(numbers),
        bodies: bodies.map((body) => body.map(numbers)),
      })),
    }));
    this.groups = data.groups.map((group) => group.map((chart) => this.#chart(chart, numbers)));
    this.charts = this.groups.flat();
    // By unit. All variants take the scale of the last, so that a colour means the same in each.
    this.largest = new Map();
    for (const { unit, errors } of this.charts) {
      const larger = (most, error) => (error > most ? error : most);
      this.largest.set(unit, (errors.at(-1) ?? []).reduce(larger, this.largest.get(unit) ?? 1e-9));
    }
  }

  // An error is a distance from the log, or from the target if there is no log.
  #chart(chart, numbers) {
    const lines = chart.lines.map(({ role, variant, series }) => {
      const [values, low, high] = series.map(numbers);
      return { role, values, low, high, variant: this.variants.findIndex((own) => own.name === variant) };
    });
    const withRole = (role) => lines.filter((line) => line.role === role);
    const [wanted] = [...withRole("real"), ...withRole("target")];
    const distances = (line) => line.values.map((value, row) => Math.abs(value - wanted.values[row]));
    return { ...chart, lines, errors: wanted ? withRole("simulated").map(distances) : [] };
  }

  // The row nearest to a time.
  row(time) {
    let [low, high] = [0, this.time.length - 1];
    while (high - low > 1) {
      const middle = (low + high) >> 1;
      if (this.time[middle] < time) low = middle;
      else high = middle;
    }
    return time - this.time[low] < this.time[high] - time ? low : high;
  }

  // Of the joints that are coloured, with the worst first.
  jointErrors(variant, row) {
    return this.charts
      .filter((chart) => chart.colours !== null && chart.errors.length)
      .map(({ colours, unit, errors }) => {
        const error = errors[variant][row];
        return { joint: colours, unit, error, share: error / this.largest.get(unit) };
      })
      .sort((one, other) => (other.share || 0) - (one.share || 0));
  }

  variantColour(variant) {
    return variant === this.variants.length - 1 ? "#1f6fd0" : "#d97a0b";
  }
}
