// Draws the charts with Plotly, in the page's colours. A select of class "filter" picks a part.
(() => {
  const charts = JSON.parse(document.getElementById("chart-data").textContent);
  const dark = matchMedia("(prefers-color-scheme: dark)");
  const filters = [...document.querySelectorAll("select.filter")];
  const css = (name) => getComputedStyle(document.documentElement).getPropertyValue(name).trim();
  // Plotly reads tags and entities in its labels.
  const text = (words) => words.replace(/&/g, "&amp;").replace(/</g, "&lt;").replace(/>/g, "&gt;");
  const short = (words, most) => {
    const letters = [...words];
    return text(letters.length > most ? letters.slice(0, most - 1).join("") + "…" : words);
  };
  const places = (list) => list.map((_, place) => place);
  // Bars stand at numbers and only wear their names, so that two names can never merge.
  const named = (names, most = 18) => ({
    tickvals: places(names),
    ticktext: names.map((name) => short(name, most)),
    showgrid: false,
  });

  function bars(chart, values) {
    const lying = chart.kind === "rows";
    const [along, across] = lying ? ["y", "x"] : ["x", "y"];
    const traces = values.map((counts, number) => ({
      type: "bar",
      name: text(chart.series[number]),
      orientation: lying ? "h" : "v",
      [along]: places(counts),
      [across]: counts,
      hovertext: counts.map((count, place) => {
        const amount = count.toLocaleString("en", { maximumSignificantDigits: count % 1 ? 3 : 21 });
        return text(`${chart.labels[place]}: ${amount} ${chart.series[number]}`);
      }),
      hoverinfo: "text",
      marker: { color: css(number ? "--warn" : "--bar") },
    }));
    const names = named(chart.labels);
    if (chart.edges.length) {
      names.tickvals = places(chart.edges).map((place) => place + 0.5);
      names.ticktext = chart.edges.map((edge) => String(edge).replace(/^0\./, "."));
    } else if (!lying) {
      const every = Math.ceil(chart.labels.length * (chart.labels.at(-1).length + 1) / 36);
      for (const key of ["tickvals", "ticktext"]) {
        names[key] = names[key].filter((_, place) => place % every === 0);
      }
    }
    const few = values.flat().every((count) => Number.isInteger(count) && count < 5);
    return [traces, {
      [`${along}axis`]: { ...names, tickangle: 0, autorange: lying ? "reversed" : true },
      [`${across}axis`]: { rangemode: "tozero", ...(few && { dtick: 1 }) },
      height: lying ? Math.max(190, 60 + 20 * chart.labels.length) : 190,
      showlegend: traces.length > 1,
    }];
  }

  function cells(chart, values) {
    const isMap = chart.kind === "map";
    const place = (row, column) => `${chart.series[row]}, ${chart.labels[column]}: `;
    const trace = {
      type: "heatmap",
      z: values,
      zmin: 0,
      zmax: values.flat().reduce((a, b) => Math.max(a, b), 1),
      colorscale: [[0, css("--paper")], [1e-9, css("--faint")], [1, css("--bar")]],
      showscale: isMap,
      colorbar: { thickness: 8, outlinewidth: 0, xpad: 4 },
      xgap: isMap ? 1 : 2,
      ygap: isMap ? 1 : 2,
      hovertext: values.map((line, row) =>
        line.map((count, column) => text(isMap ? "" : place(row, column)) + count.toLocaleString("en"))),
      hoverinfo: "text",
      ...(!isMap && { texttemplate: "%{z:,}", textfont: { size: 11 } }),
    };
    return [[trace], {
      xaxis: isMap ? { visible: false } : { ...named(chart.labels, 24), autotickangles: [0, -40, -90] },
      yaxis: { ...(isMap ? { visible: false } : named(chart.series)), autorange: "reversed" },
      height: isMap ? 190 : Math.max(190, 80 + 24 * values.length),
    }];
  }

  function draw(chart) {
    const part = filters.length && chart.parts[filters[0].value];
    const shape = chart.kind === "rows" || chart.kind === "columns" ? bars : cells;
    const [traces, own] = shape(chart, part || chart.values);
    const axis = { automargin: true, ticks: "", fixedrange: true, zeroline: false, gridcolor: css("--line") };
    const plot = document.getElementById(`chart-${chart.name}`);
    plot.style.height = `${own.height}px`;
    return Plotly.react(plot, traces, {
      ...own,
      xaxis: { ...axis, ...own.xaxis },
      yaxis: { ...axis, ticklabelstandoff: 4, ...own.yaxis },
      barmode: "stack",
      bargap: 0.15,
      margin: { l: 4, r: 4, t: 10, b: 10 },
      legend: { orientation: "h", traceorder: "normal", x: 1, xanchor: "right", y: 1, yanchor: "bottom" },
      font: { family: "system-ui, sans-serif", size: 11, color: css("--soft") },
      paper_bgcolor: "transparent",
      plot_bgcolor: "transparent",
    }, { displayModeBar: false, responsive: true });
  }

  for (const filter of filters) {
    filter.addEventListener("input", () => {
      for (const other of filters) other.value = filter.value;
      charts.filter((chart) => chart.parts.length).forEach(draw);
    });
  }
  dark.addEventListener("change", () => charts.forEach(draw));
  charts.forEach(draw);
})();
