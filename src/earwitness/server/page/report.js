// Saving files. A report is made by the server, as the command line's is.

import { call } from "./api.js";
import { html } from "./elements.js";

export function save(blob, name) {
  const link = html("a", { href: URL.createObjectURL(blob), download: name });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

export async function saveReport(record, uploads) {
  const sha256 = uploads.map((upload) => upload.sha256);
  const response = await call("v1/report", { record: new File([JSON.stringify(record)], "record.json"), sha256 });
  save(await response.blob(), `earwitness-report-${sha256.at(-1).slice(0, 8)}.html`);
}
