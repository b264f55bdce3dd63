/* `asc-verifier admit`: answers a hardened program's runtime, before that program's `main`. */
#pragma once

int admit_main(void);
