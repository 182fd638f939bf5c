// Each function returns what is wrong with the open page. test_layout.py calls them by name.
() => {
  const all = (selector) => [...document.querySelectorAll(`article :is(${selector})`)];
  const shown = (selector) => all(selector).filter((element) => element.checkVisibility());
  const box = (element) => element.getBoundingClientRect();
  const style = getComputedStyle;
  const source = new Map(
    [...(window.MathJax?.startup?.document?.math ?? [])].map((item) => [item.typesetRoot, item.math]),
  );
  const name = (element) => {
    const formula = element.matches(".math") && element.querySelector("mjx-container");
    const text = source.get(formula || element) ?? (element.alt || element.textContent);
    return `<${element.localName}> ${text.replace(/\s+/g, " ").trim().slice(0, 90)}`;
  };
  const equations = () => all("div.math mjx-container");
  const isCut = (formula) => box(formula).width > formula.closest(".math").clientWidth + 2;
  const scrolls = (element) => element.scrollWidth > element.clientWidth + 2;
  const brightness = (colour) => Math.max(...colour.match(/[\d.]+/g).slice(0, 3).map(Number));

  function columns(pre) {
    const ruler = pre.appendChild(document.createElement("span"));
    Object.assign(ruler.style, { position: "fixed", whiteSpace: "pre" });
    ruler.textContent = "0".repeat(100);
    const letter = box(ruler).width / 100;
    ruler.remove();
    const { paddingLeft, paddingRight } = style(pre);
    return (pre.clientWidth - parseFloat(paddingLeft) - parseFloat(paddingRight)) / letter;
  }

  // Open the solutions and the folded code.
  all(".toggle-hidden").forEach((element) => element.classList.remove("toggle-hidden"));
  all("details").forEach((element) => (element.open = true));

  window.survey = {
    broken: () =>
      all(".math:not(:has(mjx-container)), mjx-merror, mjx-mtext[style*=red], .output.stderr, .output.traceback, img:not([alt])").map(name),

    rawMarkup() {
      const copy = document.querySelector("article").cloneNode(true);
      copy.querySelectorAll("pre, code, .math, style, script").forEach((node) => node.remove());
      return copy.textContent.match(/.{0,30}(\$|\\[a-z]{3}|\{[a-z:]+\}`|\{eval\}|np\.float|\bnan\b).{0,30}/g) ?? [];
    },

    pythonNumbers: () => all("span.text_plain").filter((value) => /\de[+-]\d/.test(value.textContent)).map(name),

    strayPunctuation: () =>
      shown("span.math")
        .filter((formula) => {
          const after = formula.nextSibling;
          if (after?.nodeType !== Node.TEXT_NODE || !/^[.,;:)]/.test(after.data)) return false;
          const mark = new Range();
          mark.setStart(after, 0);
          mark.setEnd(after, 1);
          return box(mark).right <= box(formula).right;
        })
        .map(name),

    wider() {
      if (document.documentElement.scrollWidth <= innerWidth) return [];
      return ["the page", ...all("p, figure, dl").filter(scrolls).map(name)];
    },

    // Cells must hold 79 columns. Other code may wrap, as an example deep in the API page does.
    narrowCode: () =>
      shown("pre").filter((pre) => scrolls(pre) || (pre.closest(".cell") && columns(pre) < 79)).map(name),

    equations: () => equations().map(name),
    cutEquations: () => equations().filter(isCut).map(name),

    wrongCues: () =>
      all(".math mjx-container")
        .filter((formula) => {
          const frame = formula.parentNode;
          const cued = style(frame).maskImage !== "none";
          if (!isCut(formula)) return cued;
          const atStart = Math.abs(box(formula).left - box(frame).left) < 1;
          frame.scrollLeft = frame.scrollWidth;
          const reachesEnd = box(formula).right <= box(frame).right + 1;
          frame.scrollLeft = 0;
          return !(cued && atStart && reachesEnd);
        })
        .map(name),

    coveredEquations: () =>
      all("div.math:has(.eqno)")
        .filter((equation) => {
          const [formula, number] = [...equation.children].map(box);
          const apart = number.left >= formula.right - 1 || number.top >= formula.bottom - 1;
          return !apart || number.right > innerWidth;
        })
        .map(name),

    // The bar of ⊤ is drawn up to a pixel above the sign's own box.
    clippedTransposes: () =>
      all(".mjx-c22A4")
        .filter((sign) => {
          const frames = [sign.closest("mjx-container"), sign.closest(".formula, .math"), sign.closest(".math")];
          return frames.some((frame) => style(frame).overflowY !== "visible" && box(sign).top < box(frame).top + 1);
        })
        .map((sign) => name(sign.closest(".math"))),

    lostKeys: () =>
      shown("table:has(tbody tr)")
        .filter((table) => {
          const frame = table.parentNode.closest(".pst-scrollable-table-container, .output");
          if (!frame || !scrolls(frame)) return box(table).right > innerWidth;
          frame.scrollLeft = frame.scrollWidth;
          const key = box(table.querySelector("tbody tr > *"));
          frame.scrollLeft = 0;
          return key.left < box(frame).left - 1 || key.width > 0.7 * frame.clientWidth;
        })
        .map(name),

    hiddenVerdicts: () =>
      all(".verdict").filter((badge) => !box(badge).width || box(badge).right > innerWidth).map((badge) => name(badge.closest("tr, .claim"))),

    wrappedColumns: () =>
      shown(".cell_output pre").filter((pre) => /\S {2,}\S/.test(pre.textContent) && style(pre).whiteSpace !== "pre").map(name),

    notEnlarged: () =>
      shown("figure img, .cell_output img")
        .filter((image) => {
          if (image.closest("a[href]")) return false; // which opens the file itself
          image.click();
          const large = document.querySelector("dialog[open] img");
          const enlarged = large?.src === image.src && box(large).width > 2 * box(image).width;
          large?.closest("dialog").close();
          return !enlarged;
        })
        .map(name),

    darkFigures: () =>
      shown("img").filter((image) => style(image).backgroundColor !== "rgb(255, 255, 255)" || /contrast|invert/.test(style(image).filter)).map(name),

    clippedOnPaper: () =>
      shown("mjx-container, pre, table, img, .sig, .eqno")
        .filter((element) => box(element).right > innerWidth + 1 || (element.matches(".formula > *") && isCut(element)))
        .map(name),

    paleOnPaper: () => [
      ...shown("section > p:not(.admonition-title), figcaption p, .formula").filter((text) => brightness(style(text).color) > 0),
      ...shown("pre, td, .admonition-title").filter((text) => brightness(style(text).color) > 110),
      ...shown(".admonition, pre").filter((element) => /^rgb\(/.test(style(element).backgroundColor) && brightness(style(element).backgroundColor) < 200),
    ].map(name),
  };
};
