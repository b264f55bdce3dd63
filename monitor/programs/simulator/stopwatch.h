#pragma once

/* Nanoseconds for one of the `steps` that `work` takes, in the median of several rounds. */
double time_per_step(void (*work)(unsigned steps), unsigned steps);
