// Draws the charts of analysis sections, downloads their tables, and switches between the report's pages.
// Each chart and download button is followed by its data, in a JSON script element.
(() => {
  const readData = (element) => JSON.parse(element.nextElementSibling.textContent);
  const queryAll = (selector) => [...document.querySelectorAll(selector)];

  function buildTemplate() {
    const style = getComputedStyle(document.body);
    const getColour = (name) => style.getPropertyValue(name).trim();
    const axis = {
      automargin: true,
      fixedrange: matchMedia("(pointer: coarse)").matches, // A touch drag on a chart must scroll the page.
      gridcolor: getColour("--border"),
      zerolinecolor: getColour("--muted"),
      title: { standoff: 8 },
    };
    return {
      layout: {
        font: { color: getColour("--text"), family: style.fontFamily, size: 12 },
        paper_bgcolor: "rgba(0,0,0,0)",
        plot_bgcolor: "rgba(0,0,0,0)",
        margin: { l: 8, r: 8, t: 8, b: 8 },
        legend: { orientation: "h", x: 0, y: 1.01, yanchor: "bottom" },
        xaxis: axis,
        yaxis: axis,
      },
      data: { heatmap: [{ textfont: { color: getColour("--text") } }] },
    };
  }

  // A page may hold a hundred charts, so those nearest to the viewport are drawn first.
  function findNearestPendingChart() {
    const distance = (element) => Math.abs(element.getBoundingClientRect().top);
    const pending = queryAll('[data-chart]:not([data-chart="drawn"])').filter((element) => element.offsetParent);
    return pending.sort((first, second) => distance(first) - distance(second))[0];
  }

  async function drawCharts() {
    for (let element; (element = findNearestPendingChart()); ) {
      element.dataset.chart = "drawn";
      const { data, layout } = readData(element);
      // Cell labels need a minimum width, so a heatmap scrolls horizontally on a narrow viewport.
      if (data[0]?.type === "heatmap") element.style.minWidth = `${160 + 42 * layout.xaxis.tickvals.length}px`;
      await Plotly.newPlot(element, data, { ...layout, template: buildTemplate() }, { responsive: true, displayModeBar: false });
      await new Promise((resolve) => setTimeout(resolve)); // Keep the page responsive between charts.
    }
  }

  function showCurrentPage() {
    const pages = queryAll("[data-page]");
    const section = document.getElementById(location.hash.slice(1));
    const currentPage = pages.find((page) => page.dataset.page === location.hash || page.contains(section)) ?? pages[0];
    for (const page of pages) page.hidden = page !== currentPage;
    for (const link of queryAll("[data-pages] a")) link.ariaCurrent = link.hash === currentPage.dataset.page ? "page" : null;
    // Reserve each chart's height before drawing, so that the scroll target does not shift.
    for (const element of queryAll("[data-chart]")) {
      if (element.offsetParent) element.style.height ||= `${readData(element).layout.height}px`;
    }
    section?.scrollIntoView();
    drawCharts();
  }

  document.addEventListener("click", ({ target }) => {
    if (!target.matches("[data-download]")) return;
    const link = document.createElement("a");
    link.href = URL.createObjectURL(new Blob([readData(target)], { type: "text/csv" }));
    link.download = `${target.dataset.download.toLowerCase().replace(/[^\p{L}\p{N}]+/gu, "-")}.csv`;
    link.click();
    setTimeout(() => URL.revokeObjectURL(link.href), 60000);
  });

  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => {
    for (const element of queryAll("[data-chart]")) element.dataset.chart = "";
    drawCharts();
  });
  addEventListener("hashchange", showCurrentPage);
  showCurrentPage();
})();
