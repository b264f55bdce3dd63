/*
 * offer STORE (KEY TABLE)...: hands tables to the kernel with no check in user space, and prints
 * its answer to each. After a rejection, it also tries to come under that policy all the same.
 */
#include <bpf/bpf.h>

#include "programs/ascd/policies.h"

static size_t read_file(const char *path, void *bytes, size_t size) {
    SCOPED_FD file = open(path, O_RDONLY);
    return (size_t)read(file, bytes, size);
}

int main(int count, char **arguments) {
    static uint64_t table[1 << 17];
    struct kernel kernel;
    struct failure failure;
    CHECK(kernel_open(&kernel, arguments[1], 0, &failure));
    for (int i = 2; i < count; i += 2) {
        uint8_t key[ASC_KEY_SIZE];
        struct asc_lsm_image image = {0};
        CHECK(read_file(arguments[i], key, sizeof key) && kernel_set_key(&kernel, key));
        size_t size = read_file(arguments[i + 1], table, sizeof table);
        int error = policies_add(&kernel, table, size, &image.policy);
        puts(error ? strerrorname_np(error) : "taken");
        CHECK(!error || (!bpf_map_update_elem(kernel.tickets, &(uint64_t){7}, &image, BPF_ANY) &&
                         prctl(ASC_REDEEM, 7, 0, 0, 0) < 0 && errno == EKEYREJECTED));
    }
    bpf_map_delete_elem(kernel.tickets, &(uint64_t){7});
}
