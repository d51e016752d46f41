// The unlock page's script.

import { forward, forwardWhenUnlocked } from "./secret.js";

forwardWhenUnlocked();
forward();
