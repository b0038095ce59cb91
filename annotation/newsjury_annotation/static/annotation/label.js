// The labelling page: it shows the next story immediately, and the outbox saves answers in the background.

import { $, formatDuration, renderStory } from "./card.js";
import { resetControls, setUpControls } from "./controls.js";
import { Outbox, requestJson } from "./outbox.js";

const config = JSON.parse($("config").textContent);
const POLL_MS = config.live ? 2000 : 30000;
const getTime = () => performance.now() / 1000;

let queue = [];
let batch = {};
let lastStory = null;
let shownAt = 0;
let restEndsAt = null;
// Incremented on every state change, so that stale responses and timers are ignored.
let generation = 0;

const outbox = new Outbox(config, showSaveState, (note, isRejected) => {
  showWarning(note);
  if (isRejected || queue.length) leaseBatch();
});

function showSaveState(state, detail) {
  if ($("saving").textContent !== state) $("saving").textContent = state;
  $("saving").classList.toggle("warning", !["saved", "saving"].includes(state));
  $("signed-out").hidden = state !== "signed out";
  if (state === "not saved yet") showWarning(`${detail ?? "The server failed."} Your votes are kept in this browser.`);
}

function showWarning(text) {
  $("problem").textContent = text;
  $("problem").hidden = !text;
}

function updateUndoButtons() {
  for (const button of document.querySelectorAll("[data-undo]")) button.hidden = !lastStory;
}

function showStory() {
  generation += 1;
  restEndsAt = null;
  const wasHidden = $("card").hidden;
  $("between").hidden = true;
  $("card").hidden = false;
  $("count").textContent = `${batch.test ? "Entry test: " : ""}${batch.size - queue.length + 1} of ${batch.size}`;
  renderStory(queue[0]);
  resetControls(queue[0].id);
  updateUndoButtons();
  if (wasHidden) $("story").focus({ preventScroll: true });
  shownAt = getTime();
  updateTimers();
}

function showStatusPanel(state, detail, { next = false, rest = 0, url = null, isBlocked = false } = {}) {
  const hasChanged = $("between").hidden || $("state").textContent !== state;
  $("card").hidden = true;
  $("between").hidden = false;
  $("count").textContent = "";
  $("state").textContent = state;
  $("detail").textContent = detail;
  $("no-code").hidden = !isBlocked;
  $("next").hidden = !next;
  $("return").hidden = !url;
  $("return").href = url ?? "/";
  $("notify").hidden = !config.live || window.Notification?.permission !== "default";
  restEndsAt = rest ? getTime() + rest : null;
  updateUndoButtons();
  if (hasChanged) $(next ? "next" : "state").focus();
  updateTimers();
  generation += 1;
}

function schedule(callback, delay) {
  const startGeneration = generation;
  setTimeout(() => startGeneration === generation && callback(), delay);
}

// Flush the outbox, then request `path`. Return null if the response is stale or `retry` has been scheduled.
async function requestAfterFlush(path, body, retry) {
  const startGeneration = (generation += 1);
  await outbox.flush();
  if (startGeneration !== generation) return null;
  const response = await requestJson(`${config.api}/${path}`, body);
  if (startGeneration !== generation) return null;
  if (response.status && response.status !== 401 && response.status < 500) return response;
  showSaveState(response.status === 401 ? "signed out" : "offline");
  schedule(retry, 2000);
  return null;
}

async function leaseBatch() {
  const response = await requestAfterFlush("batches", {}, leaseBatch);
  if (!response) return;
  queue = [];
  if (response.status === 429) return showProgress();
  if (!response.ok) return showProgress(true, response.data.detail);
  if (!response.data.stories.length) return showProgress(true);
  if (response.data.guidelines !== config.guidelines) return location.reload();
  batch = response.data;
  lastStory = null;
  queue = batch.stories.map((story) => ({ ...story, closesAt: getTime() + (story.closes_in ?? Infinity) }));
  if (config.live && !document.hasFocus() && window.Notification?.permission === "granted") {
    new Notification("A story to label", { body: queue[0].headline || queue[0].text.slice(0, 100), tag: "newsjury" });
  }
  showStory();
}

// The completion code takes precedence over `forbiddenReason`: a finished batch earns it in any case.
async function showProgress(isIdle = false, forbiddenReason = null) {
  const response = await requestAfterFlush("standing", null, () => showProgress(isIdle, forbiddenReason));
  if (!response) return;
  const { votes, rest, remaining_answers: remaining, completion_code: code, completion_url: url } = response.data;
  const untilCode = remaining ? ` Your completion code comes after ${remaining} more.` : "";
  const summary = `You have cast ${votes} vote${votes === 1 ? "" : "s"} in this project.${untilCode}`;
  if (code) return showStatusPanel("All done. Thank you", `Your completion code is ${code}.`, { url });
  forbiddenReason ??= response.ok ? response.data.refusal : response.data.detail;
  if (forbiddenReason) return showStatusPanel("You cannot label now", forbiddenReason, { isBlocked: true });
  if (rest) return showStatusPanel("Time for a rest", `${summary} You can go on in:`, { rest });
  if (!isIdle && !config.live && !batch.test) return showStatusPanel("Batch done", summary, { next: true });
  const state = config.live ? "Waiting for news" : "No stories for you right now";
  showStatusPanel(state, `${summary} This page keeps looking.`, { isBlocked: isIdle });
  schedule(leaseBatch, isIdle ? POLL_MS : 0);
}

function showNextStory() {
  if (queue.length) return showStory();
  showStatusPanel("Batch done", "Saving your answers. Keep this page open.");
  showProgress();
}

function submitAnswer(path, body) {
  if (!queue.length) return;
  lastStory = queue.shift();
  const seconds = Math.min(86400, Math.round(1000 * (getTime() - shownAt)) / 1000);
  outbox.add(path, { ...body, story: lastStory.id, seconds });
  showWarning("");
  showNextStory();
}

function undoAnswer() {
  if (!lastStory) return;
  if (config.timeOrdered && lastStory.symbol && lastStory.symbol === queue[0]?.symbol) {
    return showWarning("Your last answer stands, because this is later news about the same company.");
  }
  outbox.add("undo", { story: lastStory.id });
  queue.unshift(lastStory);
  lastStory = null;
  showStory();
}

function updateTimers() {
  const closesAt = $("card").hidden ? Infinity : (queue[0]?.closesAt ?? Infinity);
  $("deadline").textContent = closesAt < Infinity ? `closes in ${formatDuration(closesAt - getTime())}` : "";
  $("countdown").hidden = restEndsAt === null;
  if (restEndsAt !== null) $("countdown").textContent = formatDuration(restEndsAt - getTime());
  if (restEndsAt !== null && restEndsAt <= getTime()) {
    restEndsAt = null;
    showProgress();
  }
  if (closesAt <= getTime()) {
    // Delay the next story, so that a key press meant for this one does not answer it.
    queue = [];
    showStatusPanel("Voting on that story has closed", "");
    schedule(leaseBatch, 1500);
  }
}

setUpControls(config, submitAnswer, undoAnswer);
$("next").onclick = leaseBatch;
$("notify").onclick = () => Notification.requestPermission().then(() => ($("notify").hidden = true));
setInterval(updateTimers, 250);
updateUndoButtons();
leaseBatch();
