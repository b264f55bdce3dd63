/* A timer for the measurements of this machine. */
#pragma once

/*
 * Returns the nanoseconds that `work` takes for each of its steps, in the median of several rounds.
 */
double time_per_step(void (*work)(unsigned steps), unsigned steps);
