/* Times this machine, for the model's parameters. Each prints one line of JSON, in nanoseconds. */
#pragma once

/* An instruction, a cache miss, and copying and decrypting 1 KiB. */
void measure_processor(void);

/* One fault of a pager that decrypts the page, and evicts another. */
void measure_fault(void);
