// A worker that turns Mermaid into SVG. It has no page to touch, and can be stopped if a diagram takes too long.
onmessage = async ({ data: { library, source } }) => {
  try {
    if (!self.mermaid) importScripts(library);
    const pictures = [];
    for (const [scheme, theme] of [["light", "redux"], ["dark", "redux-dark"]]) {
      mermaid.initialize({ theme, look: "neo", sequence: { mirrorActors: false }, suppressErrorRendering: true });
      const { svg, width, height } = await mermaid.render("diagram", source);
      pictures.push({ scheme, svg, width, height });
    }
    postMessage({ pictures });
  } catch (error) {
    postMessage({ fault: String(error.message).split("\n")[0] });
  }
};
