/* The runtime's first C code. In a program with an address zone, it runs twice. */
#include "admit.h"
#include "loader/loader.h"
#include "service/service.h"
#include "support/ancestors.h"

/*
 * entry_x86_64.S calls this function, and jumps to the address that it returns. glibc's loader
 * passes an exit handler, and the kernel passes none.
 */
uintptr_t start(uintptr_t *initial_stack, uintptr_t exit_handler) {
    const struct process_start process = read_initial_stack(initial_stack);
    open_variables();
    ask_ancestors();
    if (is_service_copy())
        ensure_current(&process);
    if (!exit_handler && has_hidden_interpreter(&process))
        return start_loader(&process);
    finish_loading(&process);
    admit(&process);
    return (uintptr_t)&preamble + (uintptr_t)preamble.original_entry;
}
