/** A change is delivered once no old pod is left. These tests ask the containers, and compare what reroll reports. */
import { OLD_PODS } from "./delivery/old_pods.ts";
import { OTHER_WRITERS } from "./delivery/other_writers.ts";
import { POLICIES } from "./delivery/policies.ts";
import { testBehaviours } from "./support/behaviours.ts";

// The slowest come first.
testBehaviours("delivery to real pods", { ...POLICIES, ...OTHER_WRITERS, ...OLD_PODS });
