// Talking to the server. Addresses are relative, so each carries the key that the page's own holds.

import { toast } from "./widgets.js";

const OFFLINE = "The app has stopped.";

/** The server's response. It throws the server's own words for any refusal. */
export async function request(method, path, body, signal) {
  const offline = document.getElementById("offline");
  const response = await fetch(`api/${path}`, { method, body, signal }).catch((error) => {
    if (signal?.aborted) throw error;
  });
  offline.hidden = Boolean(response) && response.status !== 403; // a new server has a new key
  if (!offline.hidden) throw new Error(OFFLINE);
  if (!response.ok) throw Object.assign(new Error((await response.json()).error), { status: response.status });
  return response;
}

export const get = async (path, query = {}) => (await request("GET", `${path}?${new URLSearchParams(query)}`)).json();
export const post = async (path, body = {}) => (await request("POST", path, JSON.stringify(body))).json();
export const remove = (path) => request("DELETE", path);

/**
 * Keep a page up to date until `signal` is aborted. `show` gets each state, and returns true while things are
 * moving; `gone` is called if what is asked for no longer exists. The function that is returned asks again at
 * once, or takes the state from the promise that it is given.
 */
export function follow(signal, ask, show, gone = () => {}) {
  let timer;
  let latest;
  async function update(answer = ask()) {
    const mine = (latest = {});
    clearTimeout(timer);
    const [state, error] = await answer.then((state) => [state], (error) => [null, error]);
    if (mine !== latest || signal.aborted) return;
    if (error?.status === 404) gone();
    else if (error?.status) toast(error.message);
    timer = setTimeout(() => signal.aborted || update(), state && show(state) ? 250 : 2000);
  }
  addEventListener("focus", () => update(post("refresh").then(ask)), { signal });
  update();
  return update;
}
