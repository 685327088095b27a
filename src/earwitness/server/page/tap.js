// Runs on the audio thread, and hands the microphone's samples to the page.

const PIECE = 8192;

registerProcessor(
  "tap",
  class extends AudioWorkletProcessor {
    #samples = [];

    process([[channel = []]]) {
      if (this.#samples.push(...channel) >= PIECE) this.port.postMessage(Float32Array.from(this.#samples.splice(0)));
      return true;
    }
  },
);
