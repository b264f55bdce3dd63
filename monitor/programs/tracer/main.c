/* asc-tracer runs the helpers that stay with a hardened program, and recovers after their death. */
#include <sodium.h>
#include <stdio.h>

#include "admit.h"
#include "features/children/exec_list.h"
#include "features/epochs/epochs.h"
#include "features/loads/loads.h"
#include "features/paging/decryption_helper.h"
#include "features/paging/paging.h"
#include "features/rules/rules.h"
#include "features/scans/scans.h"
#include "features/signals/signals.h"
#include "features/variables/variables.h"
#include "probe.h"
#include "shared/undo/recover.h"
#include "shared/workers/workers.h"

/* tracer/feature.h says what the order means. */
static const struct feature *const features[] = {
    &epochs_feature,    /* It must see each call as the program made it, and its final result. */
    &variables_feature, /* A call waits for the variables' check before anything is scanned. */
    &loads_feature,
    &scans_feature,
    &paging_feature,
    &exec_list_feature,
    &signals_feature,
    &rules_feature, /* It is last, because it can't take a decision back. */
    NULL,
};

int main(int count, char **arguments) {
    if (sodium_init() < 0)
        return EXIT_FAILURE;
    if (count == 2 && strcmp(arguments[1], "admit") == 0)
        return admit_and_trace(features);
    if (count == 2 && strcmp(arguments[1], "open") == 0)
        return decryption_helper_main();
    if (count == 2 && strcmp(arguments[1], "work") == 0)
        return workers_main();
    if (count == 2 && strcmp(arguments[1], "probe") == 0)
        return probe_main();
    if (count == 3 && strcmp(arguments[1], "recover") == 0)
        return recover_main(arguments[2]);
    fputs("usage: asc-tracer admit | open | work | probe | recover STORE\n"
          "asc-verifier and the asc command run this themselves.\n",
          stderr);
    return 2;
}
