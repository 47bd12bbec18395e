"use strict";
// What all parts of the script share. page.py joins them, in its order.
// Names from the data reach the page only as text nodes or through fillText, never as markup.

const byId = (id) => document.getElementById(id);
const { game, policies } = JSON.parse(byId("data").textContent);
const [X, Y, ANGLE, HEALTH, SHIELD, TARGET] = [0, 1, 2, 3, 4, 5];
const ARMY = ["#4da3ff", "#ff6b5b"],
  DARK = ["#17406e", "#70261f"],
  SHOT = ["#aad7ff", "#ffbe82"];
const GOLD = "#ffd54f",
  MARK = "#ff7bf0",
  ARRAY = "#5ff2d6",
  DIM = "#9aa8b8",
  PALE = "#c9d4e0";
const MOST_LISTED = 512;
const state = { time: 0, end: 0, agent: 0, playing: false };

const range = (n) => [...Array(n).keys()];
const mean = (values) => values.reduce((sum, value) => sum + value, 0) / values.length;
const clamp = (value, low, high) => Math.min(high, Math.max(low, value));
const extent = (values) =>
  values.reduce(
    ([low, high], x) => (isFinite(x) ? [Math.min(low, x), Math.max(high, x)] : [low, high]),
    [Infinity, -Infinity],
  );
const written = (value, digits = 3) => (isFinite(value) ? String(+value.toPrecision(digits)) : String(value));

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

function withBar(target, share, isNegative = false) {
  target.style.setProperty("--share", `${100 * (share || 0)}%`);
  target.classList.toggle("negative", isNegative);
  return target;
}

function table(headings, rows) {
  const cell = (tag) => (content) => (content instanceof Node ? content : element(tag, "", content));
  const lines = rows.map((row) => element("tr", row.className, ...row.map(cell("td"))));
  return element(
    "div",
    "table",
    element("table", "", element("tr", "", ...headings.map(cell("th"))), ...lines),
  );
}

/** A cleared canvas that is drawn on in CSS pixels. */
function penOf(canvas) {
  const { clientWidth: width, clientHeight: height } = canvas,
    pen = canvas.getContext("2d");
  [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
  pen.scale(devicePixelRatio, devicePixelRatio);
  return { pen, width, height };
}

function stroke(pen, points, colour, width = 1, dashes = []) {
  pen.beginPath();
  for (const point of points) pen.lineTo(...point);
  Object.assign(pen, { strokeStyle: colour, lineWidth: width }).setLineDash(dashes);
  pen.stroke();
}

function circle(pen, [x, y], radius, fill, edge, width = 1) {
  pen.beginPath();
  pen.arc(x, y, radius, 0, 2 * Math.PI);
  if (fill) Object.assign(pen, { fillStyle: fill }).fill();
  pen.setLineDash([]);
  if (edge) Object.assign(pen, { strokeStyle: edge, lineWidth: width }).stroke();
}

/** A picture with a pixel for each value. `colour` gives red, green and blue. */
function pixels(className, values, nColumns, colour) {
  const canvas = Object.assign(element("canvas", className), {
    width: nColumns,
    height: values.length / nColumns,
  });
  const image = new ImageData(canvas.width, canvas.height);
  values.forEach((value, place) => image.data.set([...colour(value), 255], 4 * place));
  canvas.getContext("2d").putImageData(image, 0, 0);
  return canvas;
}
