/* asc-verifier: checks a program's seal with the key, and compiles its filter. */
#include <fcntl.h>
#include <sodium.h>
#include <stdio.h>
#include <string.h>

#include "admit.h"
#include "handover.h"
#include "verify/page_key.h"
#include "verify/sealed.h"
#include "verify/tags.h"

static int check_file(const char *path, struct failure *failure) {
    SCOPED_FD root = open("/", O_PATH | O_DIRECTORY);
    SCOPED(sealed_free) struct sealed sealed = SEALED_INIT;
    SCOPED(elf_close) struct elf_file program;
    if (!elf_open(&program, AT_FDCWD, path)) {
        fail(failure, "can't read it: %m; name a hardened program");
        return ASC_VERIFY_STATUS_FAILED;
    }
    const struct seal_source source = {.root = root, .user = geteuid(), .check = store_check_tags};
    if (!sealed_load(&sealed, &program, &source, failure))
        return ASC_VERIFY_STATUS_FAILED;
    if (sealed_is_pending(&sealed)) {
        fail_as_pending(failure);
        return ASC_VERIFY_STATUS_UNSEALED;
    }
    /* The tracer and other users rely on key.pub, even where the tags have passed. */
    if (!store_check_signature(&sealed.store, &sealed.table, failure))
        return ASC_VERIFY_STATUS_FAILED;
    store_note_signature(&sealed.store, &sealed.table);
    /* Only a user who can read the key can test the box. The others' starts ask ascd. */
    if (sealed.table.header->key_box && faccessat(sealed.store.dirfd, "key", R_OK, 0) == 0 &&
        !page_key_unbox(&sealed.store, &sealed, (uint8_t[ASC_KEY_SIZE]){0}, failure))
        return ASC_VERIFY_STATUS_FAILED;
    /* Admission skips a static program's libraries, but a changed one still needs a refresh. */
    for (uint32_t i = 0; i < sealed.table.header->object_count; i++)
        if (sealed.table.objects[i].kind >= ASC_OBJECT_STARTUP &&
            !sealed_check_library(&sealed, i, root, failure))
            return ASC_VERIFY_STATUS_STALE;
    return ASC_VERIFY_STATUS_PASSED;
}

static int check_main(const char *path) {
    struct failure failure;
    int status = check_file(path, &failure);
    if (status != ASC_VERIFY_STATUS_PASSED)
        fprintf(stderr, "%s\n", failure.message);
    return status;
}

/* The decryption helper of an encrypted program is part of asc-tracer. */
static int open_main(void) {
    struct failure failure;
    hand_over_to_tracer("open", &failure);
    refuse_runtime(&failure);
    return EXIT_FAILURE;
}

/*
 * asc-tracer also has the worker for protected variables. If it can't be executed, the program
 * checks its own access log.
 */
static int work_main(void) {
    hand_over_to_tracer("work", &(struct failure){""});
    return EXIT_FAILURE;
}

int main(int count, char **arguments) {
    if (sodium_init() < 0)
        return EXIT_FAILURE;
    if (count == 2 && strcmp(arguments[1], "admit") == 0)
        return admit_main();
    if (count == 2 && strcmp(arguments[1], "open") == 0)
        return open_main();
    if (count == 2 && strcmp(arguments[1], "work") == 0)
        return work_main();
    if (count == 3 && strcmp(arguments[1], "check") == 0)
        return check_main(arguments[2]);
    fputs("usage: asc-verifier admit | open | work | check FILE\n"
          "Hardened programs and the asc command run this themselves.\n",
          stderr);
    return 2;
}
