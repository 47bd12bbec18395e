// What is known of the chosen agent.

function actionsOf(take, moment, agent, meaning) {
  const chosen = take.action.row(moment, agent),
    mask = take.mask.row(moment, agent);
  const available = range(mask.length).filter((action) => mask[action]);
  if (!game.discrete)
    return [
      element("h3", "", "Its action"),
      table(
        ["", "amount"],
        available.map((i) => [take.actionName(agent, i), written(chosen[i])]),
      ),
    ];
  const scores = take.score?.row(moment, agent),
    isChance = meaning === "probability";
  const [low, high] = isChance || !scores ? [0, 1] : extent(available.map((action) => scores[action]));
  const rows = available.slice(0, MOST_LISTED).map((action) => {
    const isChosen = action === chosen[0],
      row = [take.actionName(agent, action) + (isChosen ? " ✓" : "")];
    if (scores) {
      row.push(isChance ? `${(100 * scores[action]).toFixed(1)}%` : scores[action].toFixed(4));
      row.push(withBar(element("td", "bar"), high > low ? (scores[action] - low) / (high - low) : 1));
    }
    return Object.assign(row, { className: isChosen ? "chosen" : "" });
  });
  return [
    element("h3", "", "Its available actions"),
    table([`${available.length} of ${mask.length}`, ...(scores ? [meaning, ""] : [])], rows),
    element("p", "note", available.length > MOST_LISTED ? `These are the first ${MOST_LISTED}.` : ""),
  ];
}

function listOf(values, name) {
  const rows = range(Math.ceil(Math.min(values.length, MOST_LISTED) / 8)).map((row) => [
    `${8 * row}`,
    ...[...values.subarray(8 * row, 8 * row + 8)].map((value) => written(value)),
  ]);
  const more = values.length > MOST_LISTED ? `These are the first ${MOST_LISTED} of ${values.length}.` : "";
  return [
    table([name, ...range(Math.min(8, values.length)).map((n) => `+${n}`)], rows),
    element("p", "note", more),
  ];
}

function sightOf(take, moment, agent) {
  const obs = take.obs.row(moment, agent),
    heading = element("h3", "", "What it sees");
  if (game.pixels) return [heading, pixels("seen", obs, take.obs.shape.at(-1), (grey) => [grey, grey, grey])];
  if (!take.stage) return [heading, ...listOf(obs, "place")];
  return [
    heading,
    ...take
      .seenBy(moment, agent)
      .filter(({ rows }) => rows.length)
      .map(({ columns, rows }) =>
        table(
          [
            typeof rows[0].about === "string" ? "" : `${rows.filter(({ isSeen }) => isSeen).length} seen`,
            ...columns,
          ],
          rows.map(({ about, values, isSeen }) => [
            typeof about === "string" ? about : take.nameOf(about) + (isSeen ? "" : " (unseen)"),
            ...[...values].map((value) => written(value)),
          ]),
        ),
      ),
  ];
}

/** An array with a row for each agent gives the chosen one's; with a column for each too, weights on them. */
function partOf(array, agent) {
  const { shape } = array,
    hasRows = game.nAgents > 1 && shape[0] === game.nAgents;
  const values = hasRows ? array.row(agent) : array.values,
    nLines = values.length / game.nAgents;
  const weights =
    hasRows && shape.length > 1 && shape.at(-1) === game.nAgents
      ? range(game.nAgents).map((other) =>
          mean(range(nLines).map((line) => values[line * game.nAgents + other])),
        )
      : null;
  return { hasRows, values, weights, nLines };
}

function metricOf(take, name, array, agent) {
  const { hasRows, values, weights, nLines } = partOf(array, agent);
  const parts = [element("h3", "", name + (array.shape.length ? ` [${array.shape.join(", ")}]` : ""))];
  if (!array.shape.length) return [...parts, element("p", "", written(values[0]))];
  const most = extent(array.values.map(Math.abs))[1] || 1;
  if (weights) {
    const rows = weights.map((_, other) => [
      take.nameOf(other),
      ...range(nLines).map((line) => written(values[line * game.nAgents + other])),
      withBar(element("td", "bar"), Math.abs(weights[other]) / most, weights[other] < 0),
    ]);
    const note =
      "The chosen agent's row. Its columns are taken to be agents, and are drawn as turquoise lines.";
    parts.push(
      element("p", "note", note),
      table(["", ...range(nLines).map((n) => (nLines > 1 ? `${n}` : "")), ""], rows),
    );
  } else
    parts.push(element("p", "note", hasRows ? "The chosen agent's row." : ""), ...listOf(values, "place"));
  const colour = (x) =>
    (x < 0 ? [255, 107, 91] : [95, 242, 214]).map((full) => 22 + ((full - 22) * Math.abs(x)) / most);
  if (array.shape.length > 1)
    parts.push(
      element("p", "note", `The whole array; the brightest is ${written(most)} in size, and red is below 0.`),
      pixels("heat", array.values, array.values.length / array.shape[0], colour),
    );
  return parts;
}
