/*
 * Times this machine, for the model's parameters. Each function prints one line of JSON, with times
 * in nanoseconds.
 */
#pragma once

/* Times an instruction, a cache miss, and the copying and the decryption of 1 KiB. */
void measure_processor(void);

/* Times one fault of a pager that decrypts the page and evicts another. */
void measure_fault(void);
