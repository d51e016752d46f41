// The unlock page's script.

import { tellPane } from "./pane.js";
import { forward, forwardWhenUnlocked } from "./secret.js";

forwardWhenUnlocked();
forward();
tellPane("locked");
