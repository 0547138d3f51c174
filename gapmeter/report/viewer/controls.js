// Ties a viewer's buttons and its slider to the stage and the plots, and starts each viewer.

const HELP = "Drag the robot to turn it. Click a plot to go to that time, or drag across it to zoom.";
const THINNED = "The run is long, so away from where it opens, bands cover the rows that were left out.";

class Viewer {
  constructor(root, data, numbers) {
    this.find = (selector) => root.querySelector(selector);
    this.named = (name) => this.find(`[name="${name}"]`);
    this.takes = data.takes.map((take) => new Take(take, numbers));
    this.stage = Stage.open(this.find(".stage canvas"), data.figure, numbers);
    this.find(".stage").hidden = !this.stage;
    this.takes.forEach((take, index) => this.named("take").add(new Option(take.name, index)));
    this.variant = this.takes[0].variants.length - 1;
    this.#listen();
    this.open(this.takes[0]);
  }

  #listen() {
    const scaled = (factor) => this.span.map((edge) => this.time + (edge - this.time) * factor);
    const clicks = {
      in: () => this.zoom(scaled(0.5)),
      out: () => this.zoom(scaled(2)),
      all: () => this.zoom([this.take.start, this.take.end]),
      moment: () => this.toMoment(),
      play: () => this.play(!this.isPlaying),
      closer: () => this.stage.approach(1.25),
      farther: () => this.stage.approach(0.8),
      more: () => {
        this.plots.showAll();
        this.redraw();
      },
    };
    for (const [name, act] of Object.entries(clicks)) this.named(name).onclick = act;
    this.named("take").onchange = ({ target }) => this.open(this.takes[target.value]);
    this.named("time").oninput = ({ target }) => this.seek(target.valueAsNumber);
    this.named("time").onkeydown = (event) => {
      const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
      if (!step) return;
      event.preventDefault();
      this.seek(this.take.time[this.take.row(this.time) + step] ?? this.time);
    };
    addEventListener("resize", () => this.redraw());
  }

  open(take) {
    this.take = take;
    this.plots = new Plots(this.find(".plots"), take, (time) => this.seek(time), (span) => this.zoom(span));
    this.stage?.frame(take);
    Object.assign(this.named("time"), { min: take.start, max: take.end });
    this.named("moment").textContent = take.event;
    const help = this.stage ? HELP : "This browser has no WebGL, so the 3-D view is left out.";
    this.find(".remark").textContent = [take.remark, take.isThinned ? THINNED : "", help].join(" ");
    this.#addSwitch();
    this.#addKeys();
    this.toMoment();
  }

  #addSwitch() {
    const [parent, { variants }] = [this.find(".variants"), this.take];
    parent.replaceChildren();
    parent.hidden = variants.length < 2;
    variants.forEach(({ name }, variant) => {
      const button = element("button", parent, "", name);
      button.style.setProperty("--colour", this.take.variantColour(variant));
      button.onclick = () => {
        this.variant = variant;
        this.redraw();
      };
    });
  }

  #addKeys() {
    const [{ take }, legend] = [this, this.find(".legend")];
    const roles = new Set(take.charts.flatMap(({ lines }) => lines.map(({ role }) => role)));
    const keys = take.variants.map(({ name }, variant) => [name, take.variantColour(variant)]);
    if (roles.has("real")) keys.unshift([take.real, INK.real]);
    if (roles.has("target")) keys.push(["target", INK.target]);
    legend.replaceChildren();
    for (const [name, colour] of keys) element("span", legend, "", name).style.setProperty("--colour", colour);
    Object.assign(this.find(".ghost"), { textContent: take.real, hidden: take.variants[0].robots.length < 2 });
  }

  toMoment() {
    this.play(false);
    this.time = this.take.moment;
    this.zoom(this.take.closeUp);
  }

  // The span keeps its length as far as the run allows, and the cursor stays within it.
  zoom([start, end]) {
    const { take } = this;
    const length = clamp(end - start, 0.01, Math.max(take.end - take.start, 0.01));
    start = Math.max(Math.min(start, take.end - length), take.start);
    this.span = [start, start + length];
    if (this.#isOutOfSight(this.time)) this.time = start + length / 2;
    this.redraw();
  }

  #isOutOfSight(time) {
    return Math.abs(time - clamp(time, ...this.span)) > 1e-4;
  }

  seek(time) {
    this.time = clamp(time, this.take.start, this.take.end);
    const length = this.span[1] - this.span[0];
    if (this.#isOutOfSight(this.time)) this.zoom([this.time - length / 10, this.time + length * 0.9]);
    else this.#point();
  }

  play(isPlaying) {
    this.isPlaying = isPlaying;
    this.named("play").textContent = isPlaying ? "Pause" : "Play";
    cancelAnimationFrame(this.nextFrame);
    if (!isPlaying) return;
    if (this.time >= this.take.end - 1e-4) this.seek(this.take.start);
    let before = null;
    const step = (now) => {
      this.seek(this.time + ((now - (before ?? now)) / 1000) * this.named("speed").value);
      before = now;
      if (this.time < this.take.end) this.nextFrame = requestAnimationFrame(step);
      else this.play(false);
    };
    this.nextFrame = requestAnimationFrame(step);
  }

  redraw() {
    const hidden = this.plots.plots.length - this.plots.shown.length;
    Object.assign(this.named("more"), { hidden: !hidden, textContent: `Show ${hidden} more plots` });
    [...this.find(".variants").children].forEach((button, variant) => {
      button.setAttribute("aria-pressed", variant === this.variant);
    });
    this.plots.draw(this.span, this.variant);
    this.#point();
  }

  #point() {
    const { take, variant } = this;
    const [row, { name, robots }] = [take.row(this.time), take.variants[variant]];
    const errors = take.jointErrors(variant, row);
    this.named("time").value = this.time;
    this.find("output").textContent = `${take.time[row].toFixed(3)} s`;
    const [worst] = errors;
    const isKnown = worst && !Number.isNaN(worst.error);
    this.find(".worst").textContent = isKnown ? `${worst.joint} is off by ${figures(worst.error)} ${worst.unit}` : "";
    const beyond = variant < take.variants.length - 1 ? " or more" : "";
    const scale = worst ? `, error 0 to ${figures(take.largest.get(worst.unit))} ${worst.unit}${beyond}` : "";
    const colours = worst ? `linear-gradient(90deg, ${HEAT.map((own) => `rgb(${own})`)})` : heat(0);
    this.find(".heat").textContent = name + scale;
    this.find(".heat").style.setProperty("--colour", colours);
    this.plots.point(row, variant);
    this.stage?.show(robots, row, errors);
  }
}

for (const root of document.querySelectorAll(".viewer")) {
  const data = JSON.parse(root.querySelector("script").textContent);
  const numbers = await unpack(data);
  root.hidden = false;
  root.viewer = new Viewer(root, data, numbers);
  root.previousElementSibling.remove();
  root.classList.add("ready");
}
