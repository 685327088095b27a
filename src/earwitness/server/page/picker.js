// Recordings: dropped, chosen, or taken from the microphone.

import { clock, fileName, html, icon } from "./elements.js";
import { watch } from "./running.js";
import { silence } from "./sound.js";
import { DETECTIONS } from "./wording.js";

const UPLOAD = "M12 16V4M7 9l5-5 5 5M5 20h14";
const MICROPHONE = "M9 6a3 3 0 0 1 6 0v5a3 3 0 0 1-6 0zM5 11a7 7 0 0 0 14 0M12 18v3";
// The browser's clean-up of calls would change the very traces that the detector listens for.
const UNPROCESSED = { echoCancellation: false, noiseSuppression: false, autoGainControl: false };
const LONGEST_TAKE_SECONDS = 300;

export class Picker {
  file = null;
  #recorder = null;
  #takes = 0;
  #abandon = null; // ends the take that is being made, or asked for, without using it

  constructor({ field, title, hint, several = false }, about, changed, failed) {
    Object.assign(this, { field, title, several, about, changed, failed });
    const onchange = () => {
      if (input.files.length) this.take(...input.files);
      input.value = "";
    };
    const input = html("input", { type: "file", name: field, hidden: "", onchange });
    input.multiple = several;
    this.running = html("p", { class: "running", role: "status", hidden: "" });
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
      html("div", {}, html("h3", {}, title), this.caption, this.running),
      html("div", { class: "row" }, html("button", { class: "primary", onclick: () => input.click() }, icon(UPLOAD), several ? "Choose files" : "Choose a file"), this.button),
      input,
    );
  }

  take(...files) {
    this.#abandon?.();
    this.file = files[0];
    this.caption.replaceChildren(files.length > 1 ? `${files.length} files` : fileName(this.file));
    this.changed(files);
  }

  drop(event) {
    event.preventDefault();
    event.stopPropagation();
    this.element.classList.remove("over");
    const { files } = event.dataTransfer;
    if (files.length === 1 || (files.length && this.several)) this.take(...files);
    else this.failed("Drop one file at a time.");
  }

  stop() {
    if (this.#recorder?.state === "recording") this.#recorder.stop();
  }

  #sayRunning(event) {
    const { tone = "none", title = "listening" } = DETECTIONS[event?.verdict] ?? {};
    this.running.hidden = !event;
    this.running.className = `running ${tone}`;
    this.running.textContent = `So far: ${title.toLowerCase()}`;
  }

  async #record() {
    if (!navigator.mediaDevices) return this.failed("Browsers allow recording only over HTTPS, or on the server's own computer.");
    if (this.button.ariaBusy) return;
    silence();
    this.button.ariaBusy = "true";
    let wanted = true;
    this.#abandon = () => {
      wanted = false;
      this.stop();
    };
    const stream = await navigator.mediaDevices.getUserMedia({ audio: UNPROCESSED }).catch(() => null);
    this.button.ariaBusy = null;
    if (!stream) return this.failed("There is no microphone, or this page was not allowed to use it.");
    const release = () => stream.getTracks().forEach((track) => track.stop());
    if (!wanted) return release();

    const unwatch = this.about.detector ? watch(stream, (event) => this.#sayRunning(event)) : null;
    this.#sayRunning(unwatch && {});
    const [parts, start] = [[], performance.now()];
    const recorder = (this.#recorder = new MediaRecorder(stream, { audioBitsPerSecond: 128000 }));
    const tick = () => {
      const seconds = (performance.now() - start) / 1000;
      this.label.textContent = `Stop ${clock(seconds)}`;
      if (seconds > Math.min(LONGEST_TAKE_SECONDS, this.about.limits.audio_seconds - 2)) this.stop();
    };
    const timer = setInterval(tick, 250);
    recorder.ondataavailable = ({ data }) => parts.push(data);
    recorder.onstop = () => {
      clearInterval(timer);
      release();
      unwatch?.();
      this.#sayRunning(null);
      this.#recorder = null;
      this.button.classList.remove("recording");
      this.label.textContent = "Record";
      const suffix = parts[0]?.type.match(/\/(\w+)/)?.[1] ?? "webm";
      const name = `${this.several ? "" : `${this.field}-`}recording-${++this.#takes}.${suffix}`;
      if (wanted) this.take(Object.assign(new File(parts, name), { recorded: true }));
    };
    this.button.classList.add("recording");
    recorder.start();
    tick();
  }
}
