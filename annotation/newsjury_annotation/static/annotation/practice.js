// A practice story shows its answer and the reason once a label is chosen.
for (const story of document.querySelectorAll("[data-answer]")) {
  story.addEventListener("click", ({ target }) => {
    if (!target.matches("button")) return;
    const isCorrect = target.value === story.dataset.answer;
    const feedback = story.querySelector("[role=status] strong");
    feedback.textContent = isCorrect ? "Right." : "Not quite.";
    feedback.className = isCorrect ? "success" : "danger";
    feedback.parentElement.hidden = false;
  });
}
