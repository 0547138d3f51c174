// A robot as three.js objects, and its forward kinematics.
// Shapes are given in the world at the reference pose, so a joint's group only turns about its axis.

const vector = (numbers) => new THREE.Vector3(...numbers);
const quaternion = ([w, x, y, z]) => new THREE.Quaternion(x, y, z, w).normalize();
const placed = (position, turn) => new THREE.Matrix4().compose(vector(position), quaternion(turn), vector([1, 1, 1]));

// Returns a function from a shape to its geometry. Meshes are built once, and shared.
function geometries(figure, numbers) {
  const meshes = figure.meshes.map(({ vertices, faces }) => {
    const [byAxis, count] = [numbers(vertices), numbers(vertices).length / 3];
    const points = Float32Array.from(byAxis, (_, i) => byAxis[(i % 3) * count + Math.floor(i / 3)]);
    return new THREE.BufferGeometry()
      .setAttribute("position", new THREE.BufferAttribute(points, 3))
      .setIndex(new THREE.BufferAttribute(Uint32Array.from(numbers(faces)), 1));
  });
  const builders = {
    box: (x, y, z) => new THREE.BoxGeometry(2 * x, 2 * y, 2 * z),
    sphere: (radius) => new THREE.SphereGeometry(radius, 24, 16),
    ellipsoid: (x, y, z) => new THREE.SphereGeometry(1, 24, 16).scale(x, y, z),
    cylinder: (radius, half) => new THREE.CylinderGeometry(radius, radius, 2 * half, 32).rotateX(Math.PI / 2),
    capsule: (radius, half) => new THREE.CapsuleGeometry(radius, 2 * half, 6, 20).rotateX(Math.PI / 2),
  };
  return ({ kind, size, mesh }) => (kind === "mesh" ? meshes[mesh] : builders[kind](...size));
}

// A mesh has no normals of its own, so its faces are flat.
function surface(geometry, options) {
  const flatShading = !geometry.hasAttribute("normal");
  return new THREE.Mesh(geometry, new THREE.MeshLambertMaterial({ flatShading, side: THREE.DoubleSide, ...options }));
}

class Robot extends THREE.Group {
  // `draw` makes the object of one shape.
  constructor(figure, draw) {
    super();
    this.figure = figure;
    const group = (parent) => {
      const own = Object.assign(new THREE.Group(), { matrixAutoUpdate: false });
      parent.add(own);
      return own;
    };
    this.bodies = figure.bodies.map(() => group(this));
    this.joints = [];
    const carrier = (joint, body) => this.joints[joint] ?? this.bodies[body] ?? this;
    for (const { parent, body } of figure.joints) this.joints.push(group(carrier(parent, body)));
    this.parts = figure.shapes.map((shape) => {
      const part = draw(shape);
      part.applyMatrix4(placed(shape.position, shape.quaternion));
      carrier(shape.joint, shape.body).add(part);
      return part;
    });
  }

  // What a replay that has blown up leaves unknown is not shown.
  pose({ joints, bodies }, row) {
    this.figure.joints.forEach(({ slides, anchor, axis, reference }, index) => {
      const [travel, { matrix }] = [joints[index][row] - reference, this.joints[index]];
      this.joints[index].visible = !Number.isNaN(travel);
      if (slides) {
        matrix.makeTranslation(vector(axis).multiplyScalar(travel || 0));
      } else {
        matrix.makeRotationAxis(vector(axis), travel || 0);
        matrix.setPosition(vector(anchor).sub(vector(anchor).applyMatrix4(matrix)));
      }
    });
    this.figure.bodies.forEach(({ position, quaternion }, index) => {
      const [now, body] = [bodies[index].map((series) => series[row]), this.bodies[index]];
      body.visible = !now.some(Number.isNaN);
      if (body.visible) body.matrix.copy(placed(now.slice(0, 3), now.slice(3))).multiply(placed(position, quaternion).invert());
    });
    this.updateMatrixWorld(true);
  }

  // Where the first floating body is, or the origin if none floats.
  get place() {
    const [first] = this.figure.bodies;
    return first ? vector(first.position).applyMatrix4(this.bodies[0].matrix) : vector([0, 0, 0]);
  }
}
