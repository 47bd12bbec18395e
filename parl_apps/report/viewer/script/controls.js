// The controls.

const panels = policies.map((policy, place) => new Panel(policy, place));

function draw() {
  if (!panels[0].take) return;
  byId("time").value = Math.floor(state.time);
  byId("clock").textContent = `step ${Math.floor(state.time)} of ${state.end}`;
  byId("play").textContent = state.playing ? "Pause" : "Play";
  for (const panel of panels) panel.draw();
}

function seek(time) {
  Object.assign(state, { time: clamp(time, 0, state.end), playing: false });
  draw();
}

function chooseAgent(agent) {
  state.agent = (agent + game.nAgents) % game.nAgents;
  draw();
}

function playOrPause() {
  if (state.playing) return seek(Math.floor(state.time));
  if (state.time >= state.end) state.time = 0;
  const turn = (state.playing = { before: performance.now() });
  const advance = () => {
    if (state.playing !== turn) return;
    const now = performance.now(),
      seconds = Math.min(0.25, (now - turn.before) / 1000);
    turn.before = now;
    state.time += seconds * game.stepsPerSecond * byId("speed").value;
    if (state.time >= state.end) return seek(state.end);
    draw();
    requestAnimationFrame(advance);
  };
  advance();
}

async function chooseEpisode() {
  const episode = byId("episode").selectedIndex,
    texts = panels.map(({ place }) => byId(`take-${place}-${episode}`).textContent);
  document.body.setAttribute("aria-busy", true);
  try {
    const takes = (await Promise.all(texts.map(unpack))).map((unpacked) => new Take(unpacked));
    if (episode !== byId("episode").selectedIndex) return;
    panels.forEach((panel, place) => panel.show(takes[place], episode));
    const menu = byId("metric"),
      names = [...new Set(takes.flatMap((take) => [...take.metrics.keys()]))];
    const kept = menu.length > 1 && (!menu.value || names.includes(menu.value)) ? menu.value : names[0];
    menu.replaceChildren(
      new Option("none", ""),
      ...names.map((name) => new Option(name, name, false, name === kept)),
    );
    byId("attacks").parentElement.hidden = !takes.some(
      (take) => take.marks.length || take.stage?.pieces[0].max_health,
    );
    menu.parentElement.hidden = !names.length;
    byId("time").max = state.end = Math.max(...takes.map((take) => take.length));
    seek(0);
  } catch (error) {
    byId("problem").textContent =
      `This episode cannot be shown. The file is damaged, or the browser is from before 2023. (${error})`;
  }
  document.body.setAttribute("aria-busy", false);
}

function turn(menu, by, wraps) {
  const place = menu.selectedIndex + by;
  menu.selectedIndex = wraps ? (place + menu.length) % menu.length : clamp(place, 0, menu.length - 1);
  menu.dispatchEvent(new Event("change"));
}

document.addEventListener("keydown", (event) => {
  const { key, shiftKey, target } = event,
    by = shiftKey ? -1 : 1,
    now = Math.floor(state.time);
  const stride = (shiftKey ? 10 : 1) * policies[0].episodes[byId("episode").selectedIndex].stride;
  const action = {
    " ": playOrPause,
    arrowleft: () => seek(now - stride),
    arrowright: () => seek(now + stride),
    home: () => seek(0),
    end: () => seek(state.end),
    "+": () => turn(byId("speed"), 1),
    "=": () => turn(byId("speed"), 1),
    "-": () => turn(byId("speed"), -1),
    e: () => turn(byId("episode"), by, true),
    u: () => chooseAgent(state.agent + by),
    a: () => byId("attacks").click(),
  }[key.toLowerCase()];
  // A control that has the focus keeps the keys that work it.
  const isTaken =
    key === " "
      ? target.matches("button, select, [type=checkbox]")
      : key.length > 1 && target.matches(".table");
  if (!action || isTaken || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  action();
});

// After a click of the mouse, Space plays, and does not press the same control again.
document.addEventListener("click", ({ detail }) => {
  if (detail && document.activeElement.matches("button, [type=checkbox]")) document.activeElement.blur();
});
byId("play").addEventListener("click", playOrPause);
byId("time").addEventListener("input", ({ target }) => seek(+target.value));
byId("episode").addEventListener("change", chooseEpisode);
for (const id of ["attacks", "metric"]) byId(id).addEventListener("change", draw);
addEventListener("resize", draw);
document.querySelector("main").classList.toggle("pair", panels.length > 1);
byId("episode").append(
  ...policies[0].episodes.map(({ number, result, summary }, place) => {
    const outcomes = policies.map(({ episodes }) => episodes[place].result || episodes[place].summary);
    return new Option(
      `${number}: ${panels.length > 1 ? outcomes.join(" | ") : [result, summary].filter(Boolean).join(", ")}`,
    );
  }),
);
// The page is for seeing why a team lost, so it opens on a loss if it holds one.
byId("episode").selectedIndex = Math.max(
  0,
  policies[0].episodes.findIndex(({ result }) => result && result !== "won"),
);
chooseEpisode();
