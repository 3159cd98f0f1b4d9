import { TextField } from "./field.js";

/** @import { ClientError } from "./contract.js" */

/** A text field whose client keeps its bar filled. No edit ever waits for the server. */
export class Keyboard extends TextField {
  /** @type {ClientError | null} */
  #error = null;
  #paused = false;

  /** What is wrong with the connection or the latest bar, if anything is. */
  get error() {
    return this.#error;
  }

  set error(error) {
    const isNews = error?.message !== this.#error?.message;
    this.#error = error;
    if (isNews) this.dispatchEvent(new Event("change"));
  }

  /** Set it while no bar can be seen. None is then asked for, or reported as shown. */
  get paused() {
    return this.#paused;
  }

  set paused(paused) {
    if (paused === this.#paused) return;
    this.#paused = paused;
    this.dispatchEvent(new Event("change"));
  }

  /** Whether the bar comes to answer the text within `timeout` ms. @returns {Promise<boolean>} */
  wait(timeout = 2000) {
    return new Promise((resolve) => {
      const finish = () => {
        clearTimeout(timer);
        this.removeEventListener("change", check);
        resolve(this.isCurrent);
      };
      const check = () => this.isCurrent && finish();
      const timer = setTimeout(finish, timeout);
      this.addEventListener("change", check);
      check();
    });
  }

  close() {
    this.dispatchEvent(new Event("close"));
  }
}
