/* `asc-verifier admit`: what a hardened program's runtime spawns. */
#pragma once

int admit_main(void);
