"use strict";

const SVG_NAMESPACE = "http://www.w3.org/2000/svg";
const MIN_DRAG_PX = 4;

const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

/** Decodes a tile's density: little-endian uint16 cells in row-major order. */
function decodeTile({ top, bottom, columns, cells }) {
  const view = new DataView(Uint8Array.from(atob(cells), (character) => character.charCodeAt(0)).buffer);
  const values = Uint16Array.from({ length: view.byteLength / 2 }, (_, index) => view.getUint16(2 * index, true));
  return { top, bottom, columns, rows: values.length / columns, values, total: values.reduce((a, b) => a + b, 0) };
}

/** Returns the fraction of a tile's density inside a box. A partly covered cell counts in proportion. */
function sumBox(tile, imageWidth, [x, y, width, height]) {
  const [left, right] = [x, x + width].map((value) => (value / imageWidth) * tile.columns);
  const [top, bottom] = [y, y + height].map((value) =>
    clamp(((value - tile.top) / (tile.bottom - tile.top)) * tile.rows, 0, tile.rows),
  );
  let sum = 0;
  for (let row = Math.floor(top); row < bottom; row++) {
    const rowWeight = Math.min(row + 1, bottom) - Math.max(row, top);
    for (let column = Math.floor(left); column < right; column++) {
      const columnWeight = Math.min(column + 1, right) - Math.max(column, left);
      sum += rowWeight * columnWeight * tile.values[row * tile.columns + column];
    }
  }
  return tile.total ? sum / tile.total : 0;
}

/** Describes a box's share. On a tiled page, a screen that holds the box is preferred to a tile between screens. */
function describeShare(variant, rectangle) {
  const tiles = (variant.tiles ??= JSON.parse(variant.element.dataset.tiles).map(decodeTile));
  const holdsBox = ({ top, bottom }) => top <= rectangle[1] && rectangle[1] + rectangle[3] <= bottom;
  const tile = tiles.find((tile, index) => index % 2 === 0 && holdsBox(tile)) ?? tiles.find(holdsBox);
  if (!tile) return "No single screen shows this box; draw a shorter one";
  const screen = tiles.length > 1 ? ` on screen ${Math.floor(tiles.indexOf(tile) / 2) + 1}` : "";
  return `${(100 * sumBox(tile, variant.size[0], rectangle)).toFixed(1)}% of attention${screen}`;
}

function highlightOnHover(row, outline) {
  row.addEventListener("pointerenter", () => outline.classList.add("highlighted"));
  row.addEventListener("pointerleave", () => outline.classList.remove("highlighted"));
}

const variants = [...document.querySelectorAll(".variant")].map((element) => ({
  ...JSON.parse(element.dataset.summary),
  element,
}));
const boxes = new Set();

function isNameUsed(name, exceptBox) {
  const isRegionName = variants.some((variant) => variant.shapes.some(([other]) => other === name));
  return isRegionName || [...boxes].some((box) => box !== exceptBox && box.name === name);
}

function removeBox(box) {
  boxes.delete(box);
  for (const { outline, row } of box.views) [outline, row].forEach((element) => element.remove());
}

function renameBox(box, input) {
  const name = input.value.trim();
  input.setCustomValidity(name && !isNameUsed(name, box) ? "" : "Choose a name that no other region has.");
  if (!input.reportValidity()) return;
  box.name = name;
  for (const view of box.views) if (view.input !== input) view.input.value = name;
}

function createBoxView(box, variant) {
  const outline = document.createElementNS(SVG_NAMESPACE, "g");
  outline.append(document.createElementNS(SVG_NAMESPACE, "rect"), document.createElementNS(SVG_NAMESPACE, "rect"));
  outline.classList.add("box");
  outline.firstChild.classList.add("halo");
  variant.element.querySelector(".outlines").append(outline);
  const row = document.getElementById("box-row").content.firstChild.cloneNode(true);
  const input = row.querySelector("input");
  input.value = box.name;
  input.addEventListener("input", () => renameBox(box, input));
  input.addEventListener("blur", () => {
    input.value = box.name;
    input.setCustomValidity("");
  });
  row.querySelector("button").addEventListener("click", () => removeBox(box));
  highlightOnHover(row, outline);
  return { variant, outline, row, input };
}

/** Creates a box on `source` and on every other variant of the same size. */
function createBox(source) {
  let number = 1;
  while (isNameUsed(`box ${number}`)) number++;
  const box = { name: `box ${number}` };
  const targets = variants.filter((variant) => variant.has_tiles && `${variant.size}` === `${source.size}`);
  box.views = targets.map((variant) => createBoxView(box, variant));
  for (const { variant, row } of box.views) variant.element.querySelector(".boxes").append(row);
  boxes.add(box);
  return box;
}

function resizeBox(box, start, end) {
  const corner = start.map((value, axis) => Math.min(value, end[axis]));
  box.rectangle = [...corner, ...start.map((value, axis) => Math.abs(value - end[axis]))];
  for (const { variant, outline, row } of box.views) {
    for (const element of outline.children) {
      ["x", "y", "width", "height"].forEach((name, index) => element.setAttribute(name, box.rectangle[index]));
    }
    row.querySelector("b").textContent = describeShare(variant, box.rectangle);
  }
}

function enableDrawing(variant) {
  const stage = variant.element.querySelector(".stage");
  const getImagePosition = ({ clientX, clientY }) => {
    const { left, top, width, height } = stage.getBoundingClientRect();
    const fractions = [(clientX - left) / width, (clientY - top) / height];
    return fractions.map((fraction, axis) => Math.round(clamp(fraction, 0, 1) * variant.size[axis]));
  };
  stage.classList.add("drawable");
  stage.addEventListener("pointerdown", (press) => {
    // A touch scrolls the page unless the draw button is pressed.
    if (press.button || !press.isPrimary || (press.pointerType === "touch" && drawButton.ariaPressed !== "true")) return;
    press.preventDefault();
    stage.setPointerCapture(press.pointerId);
    const start = getImagePosition(press);
    const drag = new AbortController();
    let box;
    const updateBox = (event) => {
      if (!box && Math.hypot(event.clientX - press.clientX, event.clientY - press.clientY) < MIN_DRAG_PX) return;
      resizeBox((box ??= createBox(variant)), start, getImagePosition(event));
    };
    const finishBox = () => {
      drag.abort();
      if (box && !(box.rectangle[2] && box.rectangle[3])) removeBox(box);
      setDrawMode(false);
    };
    stage.addEventListener("pointermove", updateBox, { signal: drag.signal });
    stage.addEventListener("lostpointercapture", finishBox, { signal: drag.signal });
  });
}

function setDrawMode(isOn) {
  drawButton.ariaPressed = `${isOn}`;
  for (const { element, has_tiles } of variants) {
    element.querySelector("output").value = isOn && has_tiles ? "Drag across the design to see a box's share." : "";
  }
}

/** Downloads the given regions and the drawn boxes: as one set if all images share it, or else by image. */
function saveRegions() {
  const entries = variants.map((variant) => {
    const drawn = [...boxes].filter((box) => box.views.some((view) => view.variant.key === variant.key));
    return [variant.key, Object.fromEntries([...variant.shapes, ...drawn.map((box) => [box.name, box.rectangle])])];
  });
  const isShared = new Set(entries.map(([, shapes], index) => JSON.stringify([variants[index].size, shapes]))).size === 1;
  const text = JSON.stringify(isShared ? entries[0][1] : Object.fromEntries(entries), null, 2);
  const link = document.createElement("a");
  link.href = `data:application/json,${encodeURIComponent(`${text}\n`)}`;
  link.download = "regions.json";
  link.click();
}

const drawButton = document.getElementById("draw");
drawButton?.addEventListener("click", () => setDrawMode(drawButton.ariaPressed !== "true"));
document.getElementById("save")?.addEventListener("click", saveRegions);
document.getElementById("opacity").addEventListener("input", ({ target }) => {
  document.documentElement.style.setProperty("--opacity", target.value / 100);
});
for (const variant of variants) {
  const outlines = variant.element.querySelectorAll(".region");
  variant.element.querySelectorAll("tbody tr").forEach((row, index) => highlightOnHover(row, outlines[index]));
  if (variant.has_tiles) enableDrawing(variant);
}
document.documentElement.classList.add("interactive");

for (const clip of document.querySelectorAll(".clip:has(video)")) {
  const video = clip.querySelector("video");
  const durationSeconds = clip.querySelector(".timeline").dataset.durationMs / 1000;
  video.addEventListener("timeupdate", () => {
    const path = `M${(1000 * video.currentTime) / durationSeconds} 0v100`;
    for (const playhead of clip.querySelectorAll(".playhead")) playhead.setAttribute("d", path);
  });
  for (const track of clip.querySelectorAll(".track")) {
    track.addEventListener("click", (event) => {
      const { left, width } = track.getBoundingClientRect();
      video.currentTime = ((event.clientX - left) / width) * durationSeconds;
    });
  }
}
