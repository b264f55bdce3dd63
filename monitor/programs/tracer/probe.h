/* `asc-tracer probe`: tries what admission needs, and prints "name errno" for each. */
#pragma once

int probe_main(void);
