// Shows the page that the address names: the takes, one take, or the study.

import { acceptDrops } from "./drops.js";
import { homePage } from "./home.js";
import { post } from "./server.js";
import { studyPage } from "./study.js";
import { takePage } from "./take.js";

const main = document.querySelector("main");
let leaving;

function route() {
  leaving?.abort();
  leaving = new AbortController();
  const [page, id] = location.hash.slice(1).split("/");
  document.querySelectorAll("nav a").forEach((link, i) => (link.ariaCurrent = (page === "study") === Boolean(i) ? "page" : null));
  document.title = "Separator";
  main.replaceChildren();
  scrollTo(0, 0);
  if (page === "take") takePage(main, leaving.signal, id);
  else (page === "study" ? studyPage : homePage)(main, leaving.signal);
}

addEventListener("hashchange", route);
acceptDrops(() => (location.hash ? (location.hash = "") : route()));
post("refresh").catch(() => {}).then(route);
