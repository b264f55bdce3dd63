/* Checks the full buffers of a process tree's traces, while its processes go on. */
#pragma once

int worker_main(void);
