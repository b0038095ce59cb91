// Renders a story. Its text is inserted only as text nodes, never as HTML.

export const $ = (id) => document.getElementById(id);

export function formatDuration(seconds) {
  const totalSeconds = Math.max(0, Math.ceil(seconds));
  const pad = (number) => String(number).padStart(2, "0");
  const minutes = Math.floor(totalSeconds / 60);
  return `${minutes < 60 ? minutes : `${Math.floor(minutes / 60)}:${pad(minutes % 60)}`}:${pad(totalSeconds % 60)}`;
}

function highlightNames(element, text, names) {
  element.hidden = !text;
  if (!names.length) return element.replaceChildren(text);
  const escaped = names.map((name) => name.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&"));
  const parts = text.split(new RegExp(`(?<![\\p{L}\\p{N}])(${escaped.join("|")})(?![\\p{L}\\p{N}])`, "u"));
  const createMark = (name) => Object.assign(document.createElement("mark"), { textContent: name });
  element.replaceChildren(...parts.map((part, index) => (index % 2 ? createMark(part) : part)));
}

function renderSparkline(prices = []) {
  $("prices").hidden = prices.length < 2;
  if (prices.length < 2) return;
  const minPrice = Math.min(...prices);
  const range = Math.max(...prices) - minPrice || 1;
  const toPoint = (price, index) => `${(100 * index) / (prices.length - 1)},${19 - (18 * (price - minPrice)) / range}`;
  $("spark").firstElementChild.setAttribute("points", prices.map(toPoint).join(" "));
}

export function renderStory(story) {
  const names = [story.company, story.symbol, ...story.aliases].filter(Boolean).sort((a, b) => b.length - a.length);
  $("about").hidden = !story.company;
  $("company").textContent = story.company === story.symbol ? story.symbol : `${story.company} (${story.symbol})`;
  highlightNames($("headline"), story.headline, names);
  highlightNames($("text"), story.text, names);
  renderSparkline(story.prices);
  scrollTo(0, 0);
}
