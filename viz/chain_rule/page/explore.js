// Displays the steps that explorer.py computed. No gradient is computed here.
"use strict";

const getElement = (id) => document.getElementById(id);
const steps = JSON.parse(getElement("steps").textContent);
const viewport = getElement("viewport");
const svg = viewport.querySelector("svg");
const SECONDS_PER_STEP = 1.6;
const MARGIN_PIXELS = 24;

// Pan and zoom

const viewBox = svg.viewBox.baseVal;
const initialViewBox = { x: viewBox.x, y: viewBox.y, width: viewBox.width, height: viewBox.height };
const getScale = () => svg.getScreenCTM().a;
const toSvgPoint = (x, y) => new DOMPoint(x, y).matrixTransform(svg.getScreenCTM().inverse());

function zoomView(factor, x = viewport.clientWidth / 2, y = viewport.offsetTop + viewport.clientHeight / 2) {
  if (!getScale()) return; // a hidden iframe has zero size
  factor = Math.min(Math.max(getScale() * factor, 0.02), 8) / getScale();
  const anchor = toSvgPoint(x, y);
  viewBox.x = anchor.x - (anchor.x - viewBox.x) / factor;
  viewBox.y = anchor.y - (anchor.y - viewBox.y) / factor;
  viewBox.width /= factor;
  viewBox.height /= factor;
}

function panView(dx, dy) {
  if (!getScale()) return;
  viewBox.x -= dx / getScale();
  viewBox.y -= dy / getScale();
}

function fitView() {
  Object.assign(viewBox, initialViewBox);
  if (getScale() > 2.2) zoomView(2.2 / getScale());
}

// Pans by the minimum offset, so that the surrounding nodes stay visible.
function panIntoView(element) {
  const rect = element.getBoundingClientRect();
  const bounds = viewport.getBoundingClientRect();
  const getOffset = (start, end) =>
    rect[start] < bounds[start] ? bounds[start] - rect[start] + MARGIN_PIXELS :
    rect[end] > bounds[end] ? bounds[end] - rect[end] - MARGIN_PIXELS : 0;
  panView(getOffset("left", "right"), getOffset("top", "bottom"));
}

viewport.addEventListener("wheel", (event) => {
  event.preventDefault();
  zoomView(Math.exp(-event.deltaY / 500), event.clientX, event.clientY);
}, { passive: false });

let lastDragEvent = null;
viewport.onpointerdown = (event) => {
  lastDragEvent = event;
  viewport.setPointerCapture(event.pointerId);
};
viewport.onpointermove = (event) => {
  if (lastDragEvent?.pointerId !== event.pointerId) return;
  panView(event.clientX - lastDragEvent.clientX, event.clientY - lastDragEvent.clientY);
  lastDragEvent = event;
};
viewport.onlostpointercapture = () => (lastDragEvent = null);

// Step navigation

const revealIndexById = new Map(steps.flatMap((step, index) => step.reveal.map((id) => [id, index])));
for (const sum of svg.querySelectorAll("[id$='-terms']")) {
  sum.querySelectorAll("text").forEach((term, index) => (term.id = `${sum.id}-${index}`));
}

let currentIndex = 0;
let timer = null;

function showStep(index) {
  currentIndex = Math.min(Math.max(index, 0), steps.length - 1);
  const step = steps[currentIndex];
  for (const [id, revealIndex] of revealIndexById) {
    getElement(id)?.classList.toggle("pending", revealIndex > currentIndex);
  }
  for (const element of svg.querySelectorAll(".focus")) element.classList.remove("focus");
  for (const id of step.focus) getElement(id).classList.add("focus");
  for (const id of [...step.focus].reverse()) panIntoView(getElement(id)); // the first id has priority

  getElement("phase").textContent = getElement("phase").className = step.phase;
  getElement("caption").textContent = step.caption;
  getElement("arithmetic").textContent = step.arithmetic;
  getElement("counter").textContent = `${currentIndex + 1} / ${steps.length}`;
  getElement("slider").value = currentIndex;
  getElement("back").disabled = currentIndex === 0;
  getElement("next").disabled = currentIndex === steps.length - 1;
  if (currentIndex === steps.length - 1) pausePlayback();
}

function pausePlayback() {
  clearInterval(timer);
  timer = null;
  getElement("play").textContent = "Play";
}

function togglePlayback() {
  if (timer !== null) return pausePlayback();
  timer = setInterval(() => showStep(currentIndex + 1), 1000 * SECONDS_PER_STEP);
  getElement("play").textContent = "Pause";
  showStep((currentIndex + 1) % steps.length);
}

function goToStep(index) {
  pausePlayback();
  showStep(index);
}

const keyHandlers = {
  ArrowLeft: () => goToStep(currentIndex - 1),
  ArrowRight: () => goToStep(currentIndex + 1),
  Home: () => goToStep(0),
  End: () => goToStep(steps.length - 1),
  " ": togglePlayback,
  "+": () => zoomView(1.25),
  "-": () => zoomView(0.8),
  0: fitView,
};
const keyByButtonId = { back: "ArrowLeft", next: "ArrowRight", play: " ", "zoom-in": "+", "zoom-out": "-", fit: "0" };
for (const [id, key] of Object.entries(keyByButtonId)) getElement(id).onclick = keyHandlers[key];
document.onkeydown = (event) => {
  if (!(event.key in keyHandlers) || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault(); // otherwise the focused slider or button would also handle the key
  keyHandlers[event.key]();
};
getElement("slider").max = steps.length - 1;
getElement("slider").oninput = (event) => goToStep(Number(event.target.value));

fitView();
if (getScale() < 0.7) zoomView(1 / getScale()); // the fitted text is too small to read, so start at scale 1
showStep(0);
