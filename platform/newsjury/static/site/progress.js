// Polls the status of each unfinished job on the page, and reloads the page when one finishes.
for (const card of document.querySelectorAll("[data-job]")) {
  let delayMs = 60;
  const pollStatus = async () => {
    const status = await fetch(card.dataset.job).then((response) => response.json()).catch(() => null);
    if (status?.finished) return location.reload();
    const step = card.querySelector("[role=status]");
    const text = status ? status.step : "The server does not answer.";
    if (step.textContent !== text) step.textContent = text;
    if (status) {
      card.querySelector("progress").value = status.progress;
      const badge = document.querySelector(`[data-job-state="${card.dataset.jobId}"]`);
      if (badge) badge.textContent = status.state;
    }
    setTimeout(pollStatus, (delayMs = Math.min(delayMs * 1.3, 700)));
  };
  pollStatus();
}
