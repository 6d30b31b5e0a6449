// Models write the diagrams, so each is shown as an image: a browser runs, links and loads nothing from one.
(async () => {
  const PATIENCE_MS = 60_000; // includes fetching the library
  const SMALLEST_SCALE = 0.55; // below this a diagram scrolls instead

  const { worker: script, library } = document.currentScript.dataset;
  let worker;

  function draw(source) {
    return new Promise((resolve) => {
      const finish = (outcome) => {
        clearTimeout(timer);
        resolve(outcome);
      };
      const giveUp = () => {
        worker.terminate();
        worker = null;
        finish({ fault: "" });
      };
      const timer = setTimeout(giveUp, PATIENCE_MS);
      worker ??= new Worker(script);
      worker.onmessage = ({ data }) => finish(data);
      worker.onerror = giveUp;
      worker.postMessage({ library, source });
    });
  }

  function image({ scheme, svg, width, height }, alt) {
    const src = `data:image/svg+xml,${encodeURIComponent(svg.toWellFormed())}`;
    const made = Object.assign(new Image(width, height), { src, alt, className: `in-${scheme}` });
    made.style.minWidth = `${width * SMALLEST_SCALE}px`;
    return made;
  }

  for (const figure of document.querySelectorAll(".diagram")) {
    const { pictures, fault } = await draw(figure.querySelector("pre").textContent);
    const shown = figure.querySelector(pictures ? ".picture" : ".undrawn");
    if (pictures) shown.append(...pictures.map((each) => image(each, figure.dataset.name)));
    else shown.lastElementChild.textContent = fault;
    shown.hidden = false;
    figure.querySelector("details").open = !pictures;
  }
  worker?.terminate();
})();
