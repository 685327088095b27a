// The second tab: a known recording against one in question.

import { judged } from "./api.js";
import { verificationCard } from "./results.js";
import { Task } from "./task.js";

const INPUTS = [
  { field: "known", title: "Known voice", hint: "A recording that you trust" },
  { field: "questioned", title: "Voice in question", hint: "The recording to check against it" },
];

export class Comparing extends Task {
  #picked = null;

  constructor(about) {
    super("verify", about, INPUTS);
  }

  changed(_, picker) {
    this.#compare(picker.field === "known" ? null : this.#picked);
  }

  #compare(voice) {
    this.#picked = voice;
    const uploads = this.pickers.map(({ title, file }) => ({ title, file }));
    if (!uploads.every(({ file }) => file)) return;
    this.show(async (signal) => {
      this.requireSmall(uploads);
      const fields = { known: uploads[0].file, questioned: uploads[1].file, known_voice: voice, details: true };
      const record = await judged("v1/verify", fields, uploads, signal);
      return verificationCard(record, uploads, this.about, signal, (chosen) => this.#compare(chosen), voice);
    });
  }
}
