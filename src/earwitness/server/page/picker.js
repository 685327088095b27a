// One recording: dropped, chosen, or taken from the microphone.

import { clock, fileName, html, icon } from "./elements.js";
import { silence } from "./sound.js";

const UPLOAD = "M12 16V4M7 9l5-5 5 5M5 20h14";
const MICROPHONE = "M9 6a3 3 0 0 1 6 0v5a3 3 0 0 1-6 0zM5 11a7 7 0 0 0 14 0M12 18v3";
// The browser's clean-up of calls would change the very traces that the detector listens for.
const UNPROCESSED = { echoCancellation: false, noiseSuppression: false, autoGainControl: false };
const LONGEST_TAKE_SECONDS = 300;

export class Picker {
  file = null;
  #recorder = null;

  constructor({ field, title, hint }, limits, changed, failed) {
    Object.assign(this, { field, title, limits, changed, failed });
    const onchange = () => {
      if (input.files.length) this.take(input.files[0]);
      input.value = "";
    };
    const input = html("input", { type: "file", name: field, hidden: "", onchange });
    this.caption = html("p", { class: "quiet" }, hint);
    this.label = html("span", {}, "Record");
    this.button = html("button", { onclick: () => (this.#recorder ? this.stop() : this.#record()) }, icon(MICROPHONE), this.label);
    this.element = html(
      "div",
      {
        class: "picker",
        role: "group",
        "aria-label": title,
        ondragover: () => this.element.classList.add("over"),
        ondragleave: () => this.element.classList.remove("over"),
        ondrop: (event) => this.drop(event),
      },
      html("div", {}, html("h3", {}, title), this.caption),
      html("div", { class: "row" }, html("button", { class: "primary", onclick: () => input.click() }, icon(UPLOAD), "Choose a file"), this.button),
      input,
    );
  }

  take(file) {
    this.file = file;
    this.caption.replaceChildren(fileName(file));
    this.changed();
  }

  drop(event) {
    event.preventDefault();
    event.stopPropagation();
    this.element.classList.remove("over");
    const { files } = event.dataTransfer;
    if (files.length === 1) this.take(files[0]);
    else this.failed("Drop one file at a time.");
  }

  stop() {
    this.#recorder?.stop();
  }

  async #record() {
    if (!navigator.mediaDevices) return this.failed("Browsers allow recording only over HTTPS, or on the server's own computer.");
    if (this.button.ariaBusy) return;
    silence();
    this.button.ariaBusy = "true";
    const stream = await navigator.mediaDevices.getUserMedia({ audio: UNPROCESSED }).catch(() => null);
    this.button.ariaBusy = null;
    if (!stream) return this.failed("There is no microphone, or this page was not allowed to use it.");

    const [parts, start] = [[], performance.now()];
    const recorder = (this.#recorder = new MediaRecorder(stream, { audioBitsPerSecond: 128000 }));
    const tick = () => {
      const seconds = (performance.now() - start) / 1000;
      this.label.textContent = `Stop ${clock(seconds)}`;
      if (seconds > Math.min(LONGEST_TAKE_SECONDS, this.limits.audio_seconds - 2)) this.stop();
    };
    const timer = setInterval(tick, 250);
    recorder.ondataavailable = ({ data }) => parts.push(data);
    recorder.onstop = () => {
      clearInterval(timer);
      for (const track of stream.getTracks()) track.stop();
      this.#recorder = null;
      this.button.classList.remove("recording");
      this.label.textContent = "Record";
      const suffix = parts[0]?.type.match(/\/(\w+)/)?.[1] ?? "webm";
      this.take(Object.assign(new File(parts, `recording.${suffix}`), { recorded: true }));
    };
    this.button.classList.add("recording");
    recorder.start();
    tick();
  }
}
