// A result as one HTML file, with no script, no audio and no need of the server.

import { html } from "./elements.js";

const POLICY = "default-src 'none'; style-src 'unsafe-inline'";

export function save(blob, name) {
  const link = html("a", { href: URL.createObjectURL(blob), download: name });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

export function saveReport(card, record, sha256) {
  const copy = card.cloneNode(true);
  for (const element of copy.querySelectorAll(".live, .time")) element.remove();
  for (const element of copy.querySelectorAll(".wave, button")) {
    element.replaceWith(html("div", { class: element.className }, [...element.childNodes]));
  }
  const body = html(
    "body",
    { class: "report" },
    html("header", {}, html("h1", {}, "earwitness report")),
    html("main", {}, copy, html("h2", {}, "The full record"), html("pre", {}, JSON.stringify(record, null, 2))),
  );
  const styles = Array.from(document.styleSheets[0].cssRules, (rule) => rule.cssText).join("\n");
  const page = `<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="${POLICY}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>earwitness report</title>
<style>${styles}</style>
</head>
${body.outerHTML}
</html>
`;
  save(new Blob([page], { type: "text/html" }), `earwitness-report-${sha256.slice(0, 8)}.html`);
}
