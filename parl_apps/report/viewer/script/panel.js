// One policy's part of the page.

class Panel {
  constructor(policy, place) {
    Object.assign(this, { policy, place, root: byId("panel").content.firstElementChild.cloneNode(true) });
    this.field = new Field(this.part("field"));
    this.part("name").textContent = policy.name;
    const plot = this.part("plot");
    for (const type of ["pointerdown", "pointermove"])
      plot.addEventListener(type, ({ buttons, offsetX }) => {
        if (buttons)
          seek(Math.round((state.end * (offsetX - PLOT_LEFT)) / (plot.clientWidth - PLOT_LEFT - PLOT_RIGHT)));
      });
    this.buttons = range(game.nAgents).map((agent) => {
      const button = element("button", "", element("span"), element("span"));
      button.addEventListener("click", () => chooseAgent(agent));
      return button;
    });
    this.part("roster").append(...this.buttons);
    this.part("roster").hidden = this.part("roster-heading").hidden = game.nAgents === 1;
    document.querySelector("main").append(this.root);
  }

  part(name) {
    return this.root.querySelector(`.${name}`);
  }

  show(take, episode) {
    const { about, leftOut, episodes } = this.policy,
      { result, summary, stride, opponent } = episodes[episode];
    Object.assign(this, { take, plotted: null, described: null });
    this.part("outcome").replaceChildren(
      element("span", result === "won" ? "won" : "lost", result),
      result && ", ",
      summary,
      opponent ? `, against ${opponent}` : "",
    );
    const notes = [about];
    if (take.stage?.pieces[0].max_health)
      notes.push(
        "A red × under the plot is an agent's death. Units that the chosen agent does not see are faint.",
      );
    if (take.marks.length)
      notes.push("Pink marks the agents and the steps that noise or an attacker touched.");
    if (take.stage && !take.stage.pieces[0].max_health) {
      const [left, right, bottom, top] = take.views[0];
      this.part("field").style.aspectRatio = (right - left) / (top - bottom);
    }
    if (stride > 1) notes.push(`This episode is long, so one step in ${stride} is shown.`);
    if (leftOut.length) notes.push(`Too large to show, or not numbers: ${leftOut.join(", ")}.`);
    this.part("about").textContent = notes.join(" ");
    const longest = Math.max(...this.buttons.map((_, agent) => take.nameOf(agent).length));
    this.part("roster").style.setProperty("--name", `${longest}ch`);
    this.part("roster-heading").textContent =
      "Agents" +
      (take.team ? ", with their shares of the team's value" : take.part ? ", with their own values" : "");
  }

  draw() {
    const { take } = this,
      moment = take.momentAt(state.time),
      agent = state.agent,
      name = byId("metric").value;
    const found = take.metrics.get(name)?.[moment],
      array = found?.values.length ? found : null;
    if (this.plotted?.agent !== agent) this.plotted = { agent, ...take.series(agent, this.policy.discount) };
    this.field.draw(take, moment, array && partOf(array, agent).weights);
    drawPlot(this.part("plot"), take, this.plotted);
    const key = JSON.stringify([moment, agent, name]);
    if (key !== this.described) this.describe(moment, agent, name, array);
    this.described = key;
  }

  describe(moment, agent, name, array) {
    const { take } = this,
      step = take.steps[moment],
      isOver = moment === take.last;
    const { values, followed, rewards } = this.plotted,
      whose = game.sides[agent] ?? (game.nAgents > 1 ? "team" : "agent");
    const readings = [
      ["value", `━ ${whose}'s ${take.team || game.nAgents === 1 ? "" : "mean "}value`, values?.[moment]],
      ["reward", "▮ reward", rewards[step]],
    ];
    if (followed) readings.splice(1, 0, ["followed", "┅ rewards that followed, discounted", followed[step]]);
    this.part("readout").replaceChildren(
      ...readings
        .slice(values ? 0 : 1)
        .map(([kind, words, value]) => element("span", kind, `${words} ${isOver ? "–" : written(value, 4)}`)),
    );
    this.part("status").textContent =
      [this.survivors(moment), isOver ? "The episode is over." : ""].join(" ").trim() || "\u00a0";

    const parts = take.part && !isOver ? take.part.row(moment) : null,
      most = parts && extent(parts.map(Math.abs))[1];
    this.buttons.forEach((button, each) => {
      button.children[0].textContent = button.title = take.nameOf(each);
      button.children[1].textContent = parts ? written(parts[each], 2) : "";
      button.setAttribute("aria-pressed", each === agent);
      button.classList.toggle("dead", !take.isAlive(moment, each));
      button.classList.toggle("mark", take.marksOf(moment, each).length > 0);
      withBar(button, parts && Math.abs(parts[each]) / most, parts?.[each] < 0);
    });

    const details = this.part("details"),
      earlier = [...details.querySelectorAll(".table")].map((each) => ({
        top: each.scrollTop,
        left: each.scrollLeft,
        hadFocus: each === document.activeElement,
      }));
    details.replaceChildren(
      element("h3", "", take.nameOf(agent)),
      element("p", take.stage?.pieces[0].max_health ? "condition" : "", this.condition(moment, agent, parts)),
      ...take.marksOf(moment, agent).map((words) => element("p", "mark", words)),
      ...(isOver ? [] : actionsOf(take, moment, agent, this.policy.meaning)),
      ...(array ? metricOf(take, name, array, agent) : []),
      ...sightOf(take, moment, agent),
    );
    details.querySelectorAll(".table").forEach((each, place) => {
      const { top, left, hadFocus } = earlier[place] ?? {};
      if (top || left) each.scrollTo(left, top);
      if (hadFocus) each.focus({ preventScroll: true });
    });
  }

  survivors(moment) {
    const pieces = this.take.stage?.pieces ?? [];
    if (!pieces[0]?.max_health) return "";
    const counts = [0, 1].map((army) => {
      const members = range(pieces.length).filter((piece) => pieces[piece].army === army);
      return `${members.filter((piece) => this.take.isAlive(moment, piece)).length} of ${members.length}`;
    });
    return `Alive: ${counts[0]} ${game.sides[0] ?? "agents"}, ${counts[1]} ${game.sides.at(-1) ?? "enemies"}.`;
  }

  condition(moment, agent, parts) {
    const { take } = this,
      piece = take.stage?.pieces[agent],
      pose = take.pose?.row(moment, agent),
      words = [];
    if (piece?.max_health)
      words.push(pose[HEALTH] > 0 ? `Health ${written(pose[HEALTH])} of ${piece.max_health}.` : "Dead.");
    if (piece?.max_shield && pose[HEALTH] > 0)
      words.push(`Shield ${written(pose[SHIELD])} of ${piece.max_shield}.`);
    if (parts)
      words.push(
        take.team
          ? `Its share is ${written(parts[agent], 4)}, and the team's value ${written(take.team.values[moment], 4)}.`
          : `Its value is ${written(parts[agent], 4)}.`,
      );
    if (game.discrete && moment < take.last && take.isAlive(moment, agent))
      words.push(`Its choice: ${take.actionName(agent, take.action.row(moment, agent)[0])}.`);
    if (piece?.max_health && moment < take.last) {
      const targets = take.stage.pieces.map((_, each) => take.pose.row(moment + 1, each)[TARGET]);
      const foes = range(targets.length).filter(
        (each) => targets[each] === agent && !take.stage.pieces[each].heals,
      );
      if (targets[agent] >= 0)
        words.push(`It ${piece.heals ? "heals" : "fires on"} ${take.nameOf(targets[agent])}.`);
      if (foes.length) words.push(`It is fired on by ${foes.map((each) => take.nameOf(each)).join(", ")}.`);
    }
    return words.join(" ");
  }
}
