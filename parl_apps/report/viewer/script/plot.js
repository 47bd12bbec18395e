// The plot.

const PLOT_LEFT = 60,
  PLOT_RIGHT = 8;

function drawPlot(canvas, take, { team, rewards, values, followed }) {
  const { pen, width, height } = penOf(canvas),
    floor = height - 18,
    split = values ? 0.68 * floor : 0;
  const across = (step) => PLOT_LEFT + ((width - PLOT_LEFT - PLOT_RIGHT) * step) / state.end;
  const label = (text, x, y, textAlign, fillStyle = DIM) =>
    Object.assign(pen, { font: "11px sans-serif", textBaseline: "middle", textAlign, fillStyle }).fillText(
      text,
      x,
      y,
    );
  const axis = (numbers, top, bottom, colour) => {
    const [low, most] = extent(numbers),
      high = most > low ? most : low + 1;
    const up = (value) => bottom - ((bottom - top) * (value - low)) / (high - low);
    for (const edge of [low, high]) {
      stroke(
        pen,
        [
          [across(0), up(edge)],
          [across(state.end), up(edge)],
        ],
        "#2c3746",
      );
      label(written(edge), PLOT_LEFT - 7, up(edge), "right", colour);
    }
    return up;
  };
  if (values) {
    const up = axis([...values, ...(followed || [])], 7, split - 8, ARMY[0]);
    if (followed)
      stroke(
        pen,
        followed.map((value, step) => [across(step), up(value)]),
        PALE,
        1,
        [4, 3],
      );
    stroke(
      pen,
      values.map((value, moment) => [across(take.steps[moment]), up(value)]),
      ARMY[0],
      2,
    );
  }
  const up = axis([0, ...rewards], split + 7, floor, GOLD),
    barWidth = clamp(0.7 * (across(1) - across(0)), 1, 8);
  pen.fillStyle = GOLD;
  rewards.forEach(
    (x, step) => x && pen.fillRect(across(step) - barWidth / 2, up(0), barWidth, up(x) - up(0)),
  );
  for (const moment of range(take.last)) {
    const x = across(take.steps[moment]);
    if (team.some((each) => take.isAlive(moment, each) && !take.isAlive(moment + 1, each)))
      label("×", x, floor + 11, "center", ARMY[1]);
    if (byId("attacks").checked && take.marks.some(([, sizes]) => sizes.row(moment).some((size) => size)))
      Object.assign(pen, { fillStyle: MARK }).fillRect(x - barWidth / 2, floor + 2, barWidth, 3);
  }
  stroke(
    pen,
    [
      [across(state.time), 0],
      [across(state.time), floor],
    ],
    "#fff",
  );
}
