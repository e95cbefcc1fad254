// Vega comes in a widget of its own, and is loaded once for the page.
function library(model) {
  const id = model.get("_library_id");
  async function load() {
    const source = (await model.widget_manager.get_model(id)).get("value");
    const url = URL.createObjectURL(new Blob([source], { type: "text/javascript" }));
    return (await import(url).finally(() => URL.revokeObjectURL(url))).default;
  }
  const loaded = (globalThis.toolkitLibraries ??= {});
  return (loaded[id] ??= load().catch((error) => {
    delete loaded[id];
    throw error;
  }));
}

function make(tag, properties) {
  return Object.assign(document.createElement(tag), properties);
}

// Python draws the file, as it does for `save`. Every view hears its answer, so a click carries a name.
function saveButtons(model) {
  const note = make("span", { textContent: "save as" });
  const bar = make("div", { className: "toolkit-save" });
  let awaited;

  function ask(kind) {
    awaited = `${Math.random()}`;
    note.textContent = "waiting for Python…";
    model.send({ kind, click: awaited });
  }

  function receive({ kind, click, error }, buffers) {
    if (!awaited || click !== awaited) return;
    note.textContent = error ?? "save as";
    if (error) return;
    const href = URL.createObjectURL(new Blob(buffers));
    make("a", { href, download: `chart.${kind}` }).click();
    URL.revokeObjectURL(href);
  }

  const button = (kind) => make("button", { textContent: kind.toUpperCase(), onclick: () => ask(kind) });
  bar.append(note, button("svg"), button("png"));
  return { bar, receive };
}

// One Vega view that lives as long as its specification does; new data is swapped into it in place.
function render({ model, el }) {
  let embedded, drawnSpec, busy = false, stale = false;
  const canvas = make("div", { className: "toolkit-chart" });
  const { bar, receive } = saveButtons(model);

  async function draw() {
    const { spec, datasets } = model.get("state");
    if (!spec) return;
    if (spec !== drawnSpec) {
      const vegaEmbed = await library(model);
      embedded?.finalize();
      embedded = await vegaEmbed(canvas, { ...JSON.parse(spec), datasets: JSON.parse(datasets) }, { actions: false, renderer: "svg" });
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
        canvas.textContent = `The chart could not be drawn: ${error}`;
      }
    }
    busy = false;
  }

  el.append(canvas, bar);
  model.on("msg:custom", receive);
  model.on("change:state", update);
  update();
  return () => {
    model.off("msg:custom", receive);
    model.off("change:state", update);
    embedded?.finalize();
  };
}

// JupyterLab forgets, when the page is reloaded, which outputs the kernel may update. So the saved picture is set here.
function initialize({ model }) {
  model.on("msg:custom", ({ outputs }) => {
    if (!outputs) return;
    for (const cell of model.widget_manager.context?.model.cells ?? []) {
      for (let place = 0; place < (cell.outputs?.length ?? 0); place++) {
        const old = cell.outputs.get(place);
        const fresh = outputs.find(({ metadata }) => metadata.toolkit_still === old.metadata.toolkit_still);
        const differs = fresh && Object.entries(fresh.data).some(([type, value]) => old.data[type] !== value);
        if (differs) cell.outputs.set(place, { output_type: "display_data", ...fresh });
      }
    }
  });
}

export default { initialize, render };
