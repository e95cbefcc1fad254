// Draws the trace explorer's state. Names and messages are users' text, so all text goes in as text nodes.
const PIECE_BYTES = 4 * 2 ** 20;

function make(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

function swatch(colour, width) {
  const node = make("span", { className: "swatch" });
  Object.assign(node.style, { background: colour, width });
  return node;
}

function render({ model, el }) {
  const picker = make("input", { type: "file", hidden: true });
  const button = make("button", { onclick: () => picker.click() }, "Upload a trace…");
  const path = make("input", { type: "text", placeholder: "or type its path, and press Enter", ariaLabel: "path" });
  const menu = make("select", { ariaLabel: "GPU" });
  const about = make("div", { className: "about", role: "status" });
  const ranking = make("div", { className: "ranking" });
  const legend = make("div", { className: "legend" });
  const detail = make("div", { className: "detail" });
  el.classList.add("toolkit-trace");
  el.append(make("div", { className: "controls" }, picker, button, path, menu), about, ranking, legend, detail);
  let upload; // from the pick until Python answers with that file's state

  function say(name, notes, problem = "") {
    about.replaceChildren(
      make("div", { className: "file" }, name),
      ...notes.map((note) => make("div", {}, note)),
      ...(problem ? [make("div", { className: "problem" }, `Not diagnosed: ${problem}`)] : []),
    );
  }

  // Python may be busy or gone, so the last file is taken down here and at once.
  function wait(name, note) {
    say(name, [note]);
    for (const part of [ranking, legend, detail]) part.replaceChildren();
    el.classList.add("waiting");
  }

  function select(row) {
    model.send({ kind: "select", row });
  }

  function rowOf(kernel, row) {
    const bar = make("div", { className: "bar" }, swatch(kernel.colour, `${100 * kernel.length}%`));
    const share = make("div", {}, kernel.share, bar);
    const cells = [`${row + 1}`, kernel.name, share, kernel.launches, kernel.grid, kernel.occupancy, kernel.finding];
    const line = make("tr", { tabIndex: 0, onclick: () => select(row) }, ...cells.map((cell) => make("td", {}, cell)));
    line.onkeydown = (event) => {
      const next = { Enter: line, ArrowDown: line.nextSibling, ArrowUp: line.previousSibling }[event.key];
      if (!next) return;
      event.preventDefault();
      event.stopPropagation();
      next.focus();
      next.click();
    };
    return line;
  }

  function drawState() {
    const state = model.get("state");
    if (!state.gpus || (upload && state.upload !== upload.id)) return;
    upload = undefined;
    el.classList.remove("waiting");
    say(state.name, state.notes, state.problem);
    menu.replaceChildren(...state.gpus.map(([value, label]) => make("option", { value }, label)));
    menu.value = state.gpu;
    ranking.replaceChildren();
    legend.replaceChildren();
    if (state.rows.length) {
      const headings = ["", "kernel", `share of ${state.share_of}`, "launches", "blocks × threads", "occupancy", "first finding"];
      const head = make("tr", {}, ...headings.map((text) => make("th", {}, text)));
      const columns = ["rank", "kernel", "share", "launches", "grid", "occupancy", "finding"];
      const widths = make("colgroup", {}, ...columns.map((className) => make("col", { className })));
      ranking.append(make("table", {}, widths, make("thead", {}, head), make("tbody", {}, ...state.rows.map(rowOf))));
      ranking.scrollTop = 0;
      legend.append(...Object.entries(state.legend).map(([verdict, colour]) => make("span", {}, swatch(colour, "0.9em"), verdict)));
    }
    drawDetail();
  }

  function drawDetail() {
    const { row, name, sections } = model.get("detail");
    detail.replaceChildren();
    ranking.querySelector(".selected")?.classList.remove("selected");
    const line = ranking.querySelector("tbody")?.children[row];
    if (!line) return;
    line.classList.add("selected");
    const entries = sections.flatMap(([heading, lines]) => [
      make("div", { className: "heading" }, heading),
      make("div", {}, ...lines.map((text) => make("div", {}, text))),
    ]);
    detail.append(make("div", { className: "name" }, `${row + 1}. `, make("code", {}, name)), make("div", { className: "sections" }, ...entries));
  }

  async function sendPiece({ id, from }) {
    if (id !== upload?.id) return;
    const { file } = upload;
    wait(file.name, `Uploading: ${Math.floor((100 * from) / (file.size || 1))}%`);
    try {
      const piece = await file.slice(from, from + PIECE_BYTES).arrayBuffer();
      model.send({ kind: "piece", id }, undefined, [piece]);
    } catch (error) {
      model.send({ kind: "piece", id, error: `${error}` });
    }
  }

  picker.onchange = () => {
    const [file] = picker.files;
    if (!file) return;
    upload = { id: `${Math.random()}`, file };
    wait(file.name, "Waiting for Python, which must be running and idle…");
    model.send({ kind: "upload", id: upload.id, name: file.name, size: file.size });
    picker.value = path.value = ""; // so that the same file can be picked again
  };
  path.onkeydown = (event) => {
    if (event.key !== "Enter" || !path.value.trim()) return;
    upload = undefined;
    wait(path.value.trim(), "Waiting for Python, which must be running and idle…");
    model.send({ kind: "path", path: path.value.trim() });
  };
  menu.onchange = () => model.send({ kind: "gpu", name: menu.value });

  const handlers = { "change:state": drawState, "change:detail": drawDetail, "msg:custom": sendPiece };
  for (const [event, handler] of Object.entries(handlers)) model.on(event, handler);
  drawState();
  return () => Object.entries(handlers).forEach(([event, handler]) => model.off(event, handler));
}

export default { render };
