// The field.

class Field {
  constructor(canvas) {
    this.canvas = canvas;
    canvas.addEventListener("click", ({ offsetX, offsetY }) => {
      const gaps = (this.places ?? []).map(([x, y]) => Math.hypot(x - offsetX, y - offsetY));
      if (Math.min(...gaps) < 40) chooseAgent(gaps.indexOf(Math.min(...gaps)));
    });
  }

  async drawPicture(take, moment) {
    const bytes = take.pictures.subarray(moment ? take.pictureEnds[moment - 1] : 0, take.pictureEnds[moment]);
    const picture = await createImageBitmap(new Blob([(this.awaited = bytes)], { type: "image/webp" }));
    if (this.awaited === bytes) {
      const { pen, width, height } = penOf(this.canvas);
      const scale = Math.min(width / picture.width, height / picture.height);
      const [across, up] = [picture.width * scale, picture.height * scale];
      pen.drawImage(picture, (width - across) / 2, (height - up) / 2, across, up);
    }
    picture.close();
  }

  draw(take, moment, weights) {
    if (!take.stage) return this.drawPicture(take, moment);
    const { pen, width, height } = penOf(this.canvas),
      { pieces, ground } = take.stage;
    const next = Math.min(moment + 1, take.last);
    const way =
      next > moment ? (state.time - take.steps[moment]) / (take.steps[next] - take.steps[moment]) : 0;
    const between = (now, then) => now + way * (then - now);
    const [left, right, bottom, top] = take.views[moment].map((edge, i) =>
      between(edge, take.views[next][i]),
    );
    const scale = Math.min(
      width / (right - left),
      height / (top - bottom),
      pieces[0].max_health ? width / 14 : Infinity,
    );
    const pixel = (x, y) => [
      width / 2 + (x - (left + right) / 2) * scale,
      height / 2 - (y - (bottom + top) / 2) * scale,
    ];
    const poses = pieces.map((_, piece) => take.pose.row(moment, piece));
    const places = poses.map((pose, piece) =>
      pixel(...[X, Y].map((axis) => between(pose[axis], take.pose.row(next, piece)[axis]))),
    );
    const radii = pieces.map((piece) => piece.radius * scale),
      alive = pieces.map((_, i) => take.isAlive(moment, i));
    const fill = (points, colour) => {
      pen.beginPath();
      for (const point of points) pen.lineTo(...point);
      Object.assign(pen, { fillStyle: colour }).fill();
    };
    const agent = state.agent,
      living = range(pieces.length).filter((piece) => alive[piece]);
    this.places = places.slice(0, game.nAgents).map((place, piece) => (alive[piece] ? place : [Infinity, 0]));

    for (const [colour, shape] of ground)
      fill(
        shape.map((point) => pixel(...point)),
        colour,
      );
    pieces.forEach(
      ({ army }, piece) => alive[piece] || circle(pen, places[piece], 0.6 * radii[piece], `${DARK[army]}90`),
    );
    const hasSight = alive[agent] && pieces[agent].sight;
    if (hasSight) circle(pen, places[agent], pieces[agent].sight * scale, "#ffd54f0a", "#ffd54f50");
    const seen = new Set(
      take
        .seenBy(moment, agent)
        .flatMap(({ rows }) => rows.filter(({ isSeen }) => isSeen).map(({ about }) => about)),
    ).add(agent);

    if (byId("attacks").checked && next > moment)
      pieces.forEach(({ army, heals }, piece) => {
        const target = take.pose.row(next, piece)[TARGET];
        if (target < 0) return;
        const isOwn = piece === agent || target === agent,
          colour = heals ? "#78ffaa" : SHOT[army];
        pen.globalAlpha = isOwn ? 1 : 0.55;
        stroke(pen, [places[piece], places[target]], colour, isOwn ? 2.5 : 1);
        const [[x, y], [endX, endY]] = [places[piece], places[target]];
        const back = (radii[target] + 2) / (Math.hypot(endX - x, endY - y) || 1);
        circle(pen, [endX + back * (x - endX), endY + back * (y - endY)], 2.5, colour);
      });
    pen.globalAlpha = 1;
    const most = weights && extent(weights.map(Math.abs))[1];
    weights?.forEach((weight, other) => {
      if (weight && other !== agent && alive[agent])
        stroke(pen, [places[agent], places[other]], `${ARRAY}b0`, (6 * Math.abs(weight)) / most);
    });

    for (const piece of living) {
      const { army, outline, max_health } = pieces[piece],
        [x, y] = places[piece];
      const [cos, sin] = [Math.cos(poses[piece][ANGLE]) * scale, Math.sin(poses[piece][ANGLE]) * scale];
      pen.globalAlpha = hasSight && !seen.has(piece) ? 0.45 : 1;
      if (max_health) circle(pen, places[piece], radii[piece], DARK[army], ARMY[army]);
      if (outline)
        fill(
          outline.map(([a, b]) => [x + a * cos - b * sin, y - a * sin - b * cos]),
          ARMY[army],
        );
      else circle(pen, places[piece], radii[piece], ARMY[army] ?? "#e3f25b");
    }
    pen.globalAlpha = 1;
    for (const piece of living)
      this.drawGauges(pen, pieces[piece], poses[piece], places[piece], radii[piece]);
    if (alive[agent] && game.nAgents > 1) circle(pen, places[agent], radii[agent] + 2.5, null, GOLD, 2);
    for (const piece of byId("attacks").checked ? range(game.nAgents) : [])
      if (alive[piece] && take.marksOf(moment, piece).length)
        circle(pen, places[piece], radii[piece] + 6, null, MARK, 2);
  }

  drawGauges(pen, piece, pose, [x, y], radius) {
    const health = pose[HEALTH] / piece.max_health;
    const bars = [[health, health > 2 / 3 ? "#66e08a" : health > 1 / 3 ? GOLD : "#ff5252"]];
    bars.push([pose[SHIELD] / piece.max_shield, "#8fdcff"]);
    bars.forEach(([share, colour], place) => {
      for (const [length, style] of isFinite(share)
        ? [
            [1, "#000a"],
            [share, colour],
          ]
        : [])
        Object.assign(pen, { fillStyle: style }).fillRect(
          x - radius,
          y - radius - 4 - 3 * place,
          2 * radius * length,
          2.5,
        );
    });
    if (piece.number === null || radius < 5) return;
    Object.assign(pen, {
      font: `${clamp(radius, 8, 14)}px sans-serif`,
      textAlign: "center",
      textBaseline: "middle",
    });
    Object.assign(pen, { strokeStyle: "#0d1117", fillStyle: "#fff", lineWidth: 2.5, lineJoin: "round" });
    pen.strokeText(piece.number, x, y);
    pen.fillText(piece.number, x, y);
  }
}
