// One policy's play of one episode.

class Tensor {
  constructor(values, shape) {
    Object.assign(this, { values, shape });
  }

  /** The numbers under the leading indices. */
  row(...indices) {
    let start = 0,
      size = this.values.length;
    indices.forEach((index, axis) => {
      start += index * (size /= this.shape[axis]);
    });
    return this.values.subarray(start, start + size);
  }
}

async function unpack(text) {
  const packed = atob(text),
    deflated = new Uint8Array(packed.length);
  for (let place = 0; place < packed.length; place++) deflated[place] = packed.charCodeAt(place);
  const stream = new Blob([deflated]).stream().pipeThrough(new DecompressionStream("deflate"));
  const bytes = new Uint8Array(await new Response(stream).arrayBuffer());
  let at = bytes.indexOf(10) + 1;
  const header = JSON.parse(new TextDecoder().decode(bytes.subarray(0, at))),
    arrays = new Map();
  for (const [name, kind, shape] of header.arrays) {
    const values = new { u1: Uint8Array, u4: Uint32Array, f4: Float32Array }[kind](
      shape.reduce((a, b) => a * b),
    );
    const target = new Uint8Array(values.buffer),
      width = values.BYTES_PER_ELEMENT;
    for (let byte = 0; byte < width; byte++)
      for (let place = byte; place < target.length; place += width) target[place] = bytes[at++];
    arrays.set(name, new Tensor(values, shape));
  }
  return { header, arrays };
}

class Take {
  constructor({ header, arrays }) {
    this.stage = header.stage;
    const names = ["obs", "mask", "reward", "action", "played", "pose", "filled", "score", "team", "part"];
    for (const name of names) this[name] = arrays.get(name);
    this.steps = arrays.get("step").values;
    this.last = this.steps.length - 1;
    this.length = this.steps[this.last];
    this.marks = [...arrays]
      .filter(([name]) => name.startsWith("mark:"))
      .map(([name, x]) => [name.slice(5), x]);
    this.metrics = new Map(
      header.metrics.map(([name, shapes]) => {
        let at = 0;
        const { values } = arrays.get(`metric:${name}`);
        const next = (shape) => values.subarray(at, (at += shape.reduce((a, b) => a * b, 1)));
        return [name, shapes.map((shape) => new Tensor(next(shape), shape))];
      }),
    );
    if (this.stage) this.views = this.findViews();
    else
      [this.pictures, this.pictureEnds] = ["pictures", "picture_ends"].map((name) => arrays.get(name).values);
  }

  momentAt(step) {
    return this.steps.findLastIndex((each) => each <= step);
  }

  nameOf(piece) {
    return this.stage ? this.stage.pieces[piece].name : `agent ${piece}`;
  }

  isAlive(moment, piece) {
    return !this.stage?.pieces[piece].max_health || this.pose.row(moment, piece)[HEALTH] > 0;
  }

  /** For each moment, a box around the living, which glides. Where nobody can die, it is the ground. */
  findViews() {
    const around = (points, margin) =>
      [0, 1].flatMap((axis) =>
        extent(points.map((point) => point[axis])).map((edge, end) => edge + (end ? margin : -margin)),
      );
    const { ground, pieces } = this.stage,
      moments = range(this.last + 1);
    if (!pieces[0].max_health)
      return Array(moments.length).fill(
        around(
          ground.flatMap(([, shape]) => shape),
          0,
        ),
      );
    const boxes = moments.map((moment) => {
      const living = range(pieces.length).filter((piece) => this.isAlive(Math.max(0, moment - 1), piece));
      return around(
        living.map((piece) => this.pose.row(moment, piece)),
        1.8,
      );
    });
    const blend = (all, join) =>
      moments.map((moment) =>
        range(4).map((edge) =>
          join(
            all.slice(Math.max(0, moment - 5), moment + 6).map((box) => box[edge]),
            edge,
          ),
        ),
      );
    return blend(
      blend(boxes, (edges, edge) => extent(edges)[edge % 2]),
      mean,
    );
  }

  /** The plotted series of the side that `agent` is on. */
  series(agent, discount) {
    const team = range(game.nAgents).filter((other) => game.sides[other] === game.sides[agent]);
    const rewards = range(this.length).map((step) => mean(team.map((each) => this.reward.row(step)[each])));
    const values = this.team
      ? [...this.team.values]
      : this.part &&
        range(this.last).map((moment) => {
          const acting = team.filter(
            (each) => this.isAlive(moment, each) && this.mask.row(moment, each).includes(1),
          );
          return mean(acting.map((each) => this.part.row(moment)[each]));
        });
    let sum = 0;
    const followed =
      values && discount !== null && [...rewards].reverse().map((x) => (sum = x + discount * sum));
    return { team, rewards, values, followed: followed && followed.reverse() };
  }

  /** Each of the agent's tables, less its empty rows. Noise or an attack may fill a row that is not seen. */
  seenBy(moment, agent) {
    const obs = this.obs.row(moment, agent),
      filled = this.filled?.row(moment, agent) ?? obs;
    return this.stage.tables_N[agent].map(({ start, columns, rows }) => ({
      columns,
      rows: rows
        .map((about, place) => ({
          about,
          values: obs.subarray(start + place * columns.length).slice(0, columns.length),
          isSeen: filled
            .subarray(start + place * columns.length)
            .slice(0, columns.length)
            .some((value) => value),
        }))
        .filter(({ about, values }) => typeof about === "string" || values.some((value) => value)),
    }));
  }

  actionName(agent, action) {
    const meant = this.stage?.actions_N[agent][action] ?? `action ${action}`;
    if (typeof meant === "string") return meant;
    return `${this.stage.pieces[agent].heals ? "heal" : "attack"} ${this.nameOf(meant)}`;
  }

  marksOf(moment, agent) {
    return moment === this.last
      ? []
      : this.marks
          .filter(([, sizes]) => sizes.row(moment)[agent])
          .map(([name, sizes]) => {
            if (name === "action replaced" && this.played)
              return `${name} by: ${this.actionName(agent, this.played.row(moment)[agent])}`;
            return sizes.values instanceof Uint8Array ? name : `${name}: ${written(sizes.row(moment)[agent])}`;
          });
  }
}
