// The 3-D view: the simulated robot in the colours of its errors, and the real one as its ghost.

const [SKY, FIELD_OF_VIEW, FRAMING_ROWS] = ["#f4f5f7", 30, 12];

class Stage {
  // Returns null if the browser has no WebGL.
  static open(canvas, figure, numbers) {
    const context = canvas.getContext("webgl2", { antialias: true, alpha: false });
    return context && new Stage(canvas, context, figure, geometries(figure, numbers));
  }

  constructor(canvas, context, figure, geometry) {
    Object.assign(this, { canvas, figure, azimuth: -0.9, elevation: 0.35, closeness: 1 });
    this.renderer = new THREE.WebGLRenderer({ canvas, context });
    this.renderer.setClearColor(SKY);
    this.renderer.shadowMap.enabled = figure.scene.length > 0;
    this.camera = new THREE.PerspectiveCamera(FIELD_OF_VIEW);
    this.camera.up.set(0, 0, 1);
    this.sun = Object.assign(new THREE.DirectionalLight("#fff", 1.5), { castShadow: true });
    const daylight = new THREE.HemisphereLight("#fff", "#8a8f99", 1.9);
    daylight.position.set(0, 0, 1);
    this.robots = [
      new Robot(figure, (shape) => Object.assign(surface(geometry(shape)), { castShadow: true })),
      new Robot(figure, (shape) => Stage.#ghost(geometry(shape))),
    ];
    this.size = new THREE.Box3().setFromObject(this.robots[0]).getSize(vector([0, 0, 0])).length() || 1;
    this.scenery = new THREE.Group();
    for (const shape of figure.scene) {
      const part = shape.kind === "plane" ? this.#floor() : surface(geometry(shape), { color: "#c4b9a5" });
      part.receiveShadow = true;
      part.applyMatrix4(placed(shape.position, shape.quaternion));
      this.scenery.add(part);
    }
    this.scene = new THREE.Scene().add(daylight, this.sun, this.sun.target, this.scenery, ...this.robots);
    this.scene.fog = new THREE.Fog(SKY);
    this.#listen();
  }

  // Only its nearest surface shows, and only where that stands clearly out of the simulated robot.
  static #ghost(geometry) {
    const common = { transparent: true, polygonOffset: true, polygonOffsetFactor: 1, polygonOffsetUnits: 1500 };
    const depth = Object.assign(surface(geometry, { ...common, colorWrite: false }), { renderOrder: 1 });
    const skin = Object.assign(surface(geometry, { ...common, color: "#39424f", opacity: 0.45 }), { renderOrder: 2 });
    return depth.add(skin);
  }

  // A chequered floor, whose squares are a power of ten in metres.
  #floor() {
    const [square, squares] = [10 ** Math.round(Math.log10(this.size / 4)), 2000];
    const pixels = Uint8Array.from([250, 228, 228, 250].flatMap((grey) => [grey, grey, grey, 255]));
    const map = Object.assign(new THREE.DataTexture(pixels, 2, 2), { needsUpdate: true });
    map.wrapS = map.wrapT = THREE.RepeatWrapping;
    map.repeat.setScalar(squares / 2);
    const geometry = new THREE.PlaneGeometry(square * squares, square * squares, 40, 40);
    return surface(geometry, { map, color: "#eef0f3", side: THREE.FrontSide });
  }

  #listen() {
    let last = null;
    this.canvas.onpointerdown = (event) => {
      last = event;
      this.canvas.setPointerCapture(event.pointerId);
    };
    this.canvas.onpointerup = this.canvas.onpointercancel = () => (last = null);
    this.canvas.onpointermove = (event) => {
      if (event.pointerId !== last?.pointerId) return;
      this.azimuth -= (event.clientX - last.clientX) / 120;
      this.elevation = clamp(this.elevation + (event.clientY - last.clientY) / 120, -1.5, 1.5);
      last = event;
      this.render();
    };
  }

  approach(factor) {
    this.closeness = clamp(this.closeness * factor, 0.02, 20);
    this.render();
  }

  // Finds the ball around a robot's place that holds it throughout the take.
  frame(take) {
    const [box, [robot]] = [new THREE.Box3(), this.robots];
    const rows = Array.from({ length: FRAMING_ROWS }, (_, i) => Math.floor((i * take.time.length) / FRAMING_ROWS));
    for (const row of [...rows, take.row(take.moment)]) {
      robot.pose(take.variants.at(-1).robots.at(-1), row);
      const moving = robot.bodies[0] ?? robot;
      box.union(new THREE.Box3().setFromObject(moving).translate(robot.place.negate()));
    }
    const { place } = robot;
    this.ball = box.isEmpty() ? new THREE.Sphere(vector([0, 0, 0]), 1) : box.getBoundingSphere(new THREE.Sphere());
    this.scenery.visible = take.hasScene;
    // If the two have drifted apart, neither is to hide the other.
    robot.pose(take.variants.at(-1).robots[0], take.row(take.moment));
    const apart = robot.place.sub(place);
    if (apart.length() > this.ball.radius) this.azimuth = Math.atan2(apart.y, apart.x) - 1.3;
  }

  show(poses, row, errors) {
    this.robots.forEach((robot, index) => {
      robot.visible = index < poses.length;
      if (robot.visible) robot.pose(poses[index], row);
    });
    const shares = new Map(errors.map(({ joint, share }) => [joint, share]));
    this.figure.shapes.forEach(({ joint }, index) => {
      // With no joints to colour, it takes the colour of no error.
      const share = shares.get(this.figure.joints[joint]?.name) ?? (shares.size ? NaN : 0);
      this.robots[0].parts[index].material.color.set(heat(share));
    });
    this.render();
  }

  // The camera follows the real robot, and draws back to keep the simulated one in sight.
  render() {
    const { camera, canvas, renderer, sun } = this;
    const [simulated, real] = this.robots.map((robot) => (robot.visible ? robot : this.robots[0]).place);
    const apart = simulated.sub(real).multiplyScalar(0.5).clampLength(0, 4 * this.ball.radius);
    const centre = real.add(apart).add(this.ball.center);
    const radius = (this.ball.radius + apart.length()) * (this.scenery.children.length ? 1.25 : 1.05);
    const [width, height] = [canvas.clientWidth || 1, canvas.clientHeight || 1];
    if (canvas.width !== Math.floor(width * devicePixelRatio) || canvas.height !== Math.floor(height * devicePixelRatio)) {
      renderer.setDrawingBufferSize(width, height, devicePixelRatio);
    }
    const reach = Math.tan((FIELD_OF_VIEW * Math.PI) / 360) * Math.min(width / height, 1);
    const distance = radius / reach / this.closeness;
    const around = (azimuth, elevation) =>
      vector([Math.cos(azimuth), Math.sin(azimuth), Math.tan(elevation)]).setLength(distance).add(centre);
    Object.assign(camera, { aspect: width / height, near: distance / 20, far: distance * 8 });
    Object.assign(this.scene.fog, { near: distance * 1.5, far: distance * 6 });
    camera.position.copy(around(this.azimuth, this.elevation));
    camera.lookAt(centre);
    camera.updateProjectionMatrix();
    sun.position.copy(around(this.azimuth + 0.7, 1));
    sun.target.position.copy(centre);
    const edges = { left: -2 * radius, right: 2 * radius, bottom: -2 * radius, top: 2 * radius };
    Object.assign(sun.shadow.camera, edges, { near: 0, far: 3 * distance }).updateProjectionMatrix();
    renderer.render(this.scene, camera);
  }
}
