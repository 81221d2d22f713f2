import { multiply } from "./multiply.ts";

void multiply().then((text) => {
  postMessage(text);
});
