// One Vega view that lives as long as its specification does; new data is swapped into it in place.
function render({ model, el }) {
  let embedded, drawnSpec, busy = false, stale = false;

  async function draw() {
    const { spec, datasets } = model.get("state");
    if (!spec) return;
    if (spec !== drawnSpec) {
      embedded?.finalize();
      embedded = await vegaEmbed(el, { ...JSON.parse(spec), datasets: JSON.parse(datasets) }, { actions: false, renderer: "svg" });
      drawnSpec = spec;
    } else {
      for (const [name, rows] of Object.entries(JSON.parse(datasets))) embedded.view.data(name, rows);
      await embedded.view.resize().runAsync();
    }
  }

  // The latest state wins: those that arrive during a draw are skipped.
  async function update() {
    stale = true;
    if (busy) return;
    busy = true;
    while (stale) {
      stale = false;
      try {
        await draw();
      } catch (error) {
        drawnSpec = undefined;
        el.textContent = `The chart could not be drawn: ${error}`;
      }
    }
    busy = false;
  }

  el.classList.add("toolkit-chart");
  el.style.color = "var(--jp-ui-font-color1, currentColor)";
  el.style.overflowX = "auto";
  model.on("change:state", update);
  update();
  return () => {
    model.off("change:state", update);
    embedded?.finalize();
  };
}

export default { render };
