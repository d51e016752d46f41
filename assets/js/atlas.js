// Starts whatever the page has. Every page works without this, less its live updates.

import { runClocks } from "./clocks.js";
import { enhanceComposer } from "./composer.js";
import { enhanceConvening } from "./convening.js";
import { find } from "./dom.js";
import { enhanceFeed } from "./feed.js";
import { enhanceForms } from "./forms.js";
import { highlight } from "./highlight.js";
import { applyPatches } from "./patches.js";
import { forwardWhenUnlocked, keepSecret } from "./secret.js";
import { follow } from "./stream.js";

const { base = "", stream = "" } = find(".frame", HTMLElement).dataset;

keepSecret(base);
forwardWhenUnlocked();
enhanceForms();
runClocks();
highlight(document);
if (document.getElementById("scroller")) enhanceFeed(find("#scroller", HTMLElement));
if (document.getElementById("composer")) enhanceComposer(find("#composer", HTMLFormElement));
if (document.getElementById("convening")) enhanceConvening(find("#convening", HTMLFormElement));
follow(base, stream, applyPatches);
