// The buttons and keys that submit an answer.

import { $ } from "./card.js";

// Shortcuts in label order. The letters u, s and c are reserved for undo, skip and comment.
const KEYS = [..."1234567890abdefghijk"];

// Digits use the physical key code, so that the number pad and AZERTY's unshifted top row work too.
const getShortcut = (event) => event.code.match(/^(?:Digit|Numpad)(\d)$/)?.[1] ?? event.key.toLowerCase();

function getChoices({ voteType, labels }) {
  if (voteType === "label") return labels.map((label) => [label, { label }]);
  if (voteType === "probability") return KEYS.slice(0, 9).map((digit) => [`${digit}0%`, { probability: digit / 10 }]);
  return [];
}

function toggleSkipReasons(isVisible) {
  for (const element of document.querySelectorAll("#why, #reasons")) element.hidden = !isVisible;
  for (const element of document.querySelectorAll("#question, #choices, #exact")) element.hidden = isVisible;
  $("skip").ariaExpanded = isVisible;
}

function startComment() {
  $("commenting").hidden = false;
  $("comment").focus();
}

// Each story keeps its own comment, so that an undo restores it and it never moves to another story.
const commentsByStoryId = new Map();
let currentStoryId = null;

export function resetControls(storyId) {
  if (storyId === currentStoryId) return;
  commentsByStoryId.set(currentStoryId, $("comment").value);
  currentStoryId = storyId;
  $("comment").value = commentsByStoryId.get(storyId) ?? "";
  $("commenting").hidden = !$("comment").value;
  $("exact")?.reset();
  toggleSkipReasons(false);
}

export function setUpControls(config, onAnswer, onUndo) {
  const submit = (path, body) => {
    toggleSkipReasons(false);
    onAnswer(path, { ...body, comment: $("comment").value });
  };
  // A double click would otherwise also answer the next story, unread.
  const ignoreDoubleClick = (handler) => (event) => event.detail < 2 && handler();

  getChoices(config).forEach(([text, vote], index) => {
    const key = Object.assign(document.createElement("kbd"), { textContent: KEYS[index], ariaHidden: true });
    const button = Object.assign(document.createElement("button"), { type: "button", ariaKeyShortcuts: KEYS[index] });
    button.append(key, " ", text);
    button.onclick = ignoreDoubleClick(() => submit("votes", vote));
    $("choices").append(button);
  });
  for (const button of $("reasons").children) {
    button.onclick = ignoreDoubleClick(() => submit("skips", { reason: button.value }));
  }
  for (const button of document.querySelectorAll("[data-undo]")) button.onclick = onUndo;
  $("skip").onclick = () => toggleSkipReasons($("reasons").hidden);
  $("add-comment").onclick = startComment;

  $("exact")?.addEventListener("submit", (event) => {
    event.preventDefault();
    const fields = [...event.target.querySelectorAll("input")];
    const values = fields.map((field) => Number(field.value) / 100);
    const total = values.reduce((sum, value) => sum + value);
    if (config.voteType === "probability") {
      submit("votes", { probability: total });
      fields[0].blur();
    } else if (Math.abs(total - 1) < 0.0101) {
      submit("votes", { probabilities: Object.fromEntries(config.labels.map((label, i) => [label, values[i]])) });
      fields[0].focus();
    } else {
      fields[0].setCustomValidity(`These add up to ${Math.round(100 * total)}%, not 100%.`);
      event.target.addEventListener("input", () => fields[0].setCustomValidity(""), { once: true });
      return fields[0].reportValidity();
    }
    event.target.reset();
  });

  addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.repeat) return event.target.matches("button") && event.key === "Enter" && event.preventDefault();
    if (event.target.matches("input")) {
      if (event.target.id === "comment" && ["Enter", "Escape"].includes(event.key)) event.target.blur();
      return;
    }
    const key = getShortcut(event);
    if (key === "u") return onUndo();
    if ($("card").hidden) return;
    const button = $($("reasons").hidden ? "choices" : "reasons").children[KEYS.indexOf(key)];
    const handlers = { s: $("skip").onclick, c: startComment, escape: () => toggleSkipReasons(false) };
    const handler = button ? () => button.click() : handlers[key];
    if (handler) {
      event.preventDefault();
      handler();
    }
  });
}
