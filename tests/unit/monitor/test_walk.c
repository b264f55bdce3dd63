/* Checks monitor/shared/paths/walk.c, with the working directory as the task's root. */
#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>

#include "shared/paths/walk.h"

static struct lookup_context lookup;
static struct destination found;

static bool leads_to(const char *path, const char *name, mode_t type) {
    return walk_path(&found, &lookup, path) == 0 && strcmp(found.name, name) == 0 &&
           found.type == type;
}

static void test_names(void) {
    assert(leads_to("/dir/file", "/dir/file", S_IFREG) && !found.is_indirect);
    assert(leads_to("dir//./file", "/dir/file", S_IFREG) && found.depends_on_task);
    assert(leads_to("/../../dir/..", "/", S_IFDIR) && found.final_dots == 2 && found.is_unstable);
    assert(leads_to("/dir/new", "/dir/new", 0));
    assert(walk_path(&found, &lookup, "/missing/new") == ENOENT);
    assert(walk_path(&found, &lookup, "/dir/file/below") == ENOTDIR);
}

static void test_symlinks(void) {
    assert(leads_to("/link/file", "/dir/file", S_IFREG) && found.is_indirect);
    assert(strcmp(found.links, "/link") == 0);
    assert(walk_path(&found, &lookup, "/loop") == ELOOP);
    lookup.last = KEEP_LAST;
    assert(leads_to("/link", "/link", S_IFLNK) && leads_to("/link/", "/dir", S_IFDIR));
    lookup.last = ENTRY_IN_DIRECTORY;
    assert(leads_to("/link/", "/link", S_IFLNK));
    lookup.last = FOLLOW_LAST;
}

static void test_resolve_flags(void) {
    lookup.resolve = RESOLVE_NO_SYMLINKS;
    assert(walk_path(&found, &lookup, "/link/file") == ELOOP);
    lookup.dirfd = open("dir", O_PATH);
    lookup.resolve = RESOLVE_BENEATH;
    assert(walk_path(&found, &lookup, "../dir/file") == EXDEV);
    lookup.resolve = RESOLVE_IN_ROOT;
    assert(leads_to("/../file", "/dir/file", S_IFREG));
    lookup.resolve = 0;
}

static void test_a_deleted_file(void) {
    lookup.dirfd = open("dir/file", O_WRONLY);
    assert(unlink("dir/file") == 0 && walk_to_descriptor(&found, &lookup) == 0);
    assert(found.naming == DELETED && strcmp(found.name, "/dir/file") == 0);
    assert(found.descriptor == lookup.dirfd && found.open_mode == S_IWUSR);
}

static void test_names_for_rules(void) {
    assert(strcmp(path_below("/a", "/a/b"), "b") == 0 && !path_below("/a", "/ab"));
    char name[PATH_MAX];
    name_for_rules(name, proc_path(getpid(), "maps").path, getpid());
    assert(strcmp(name, "/proc/self/maps") == 0);
    name_for_rules(name, "/proc/0/maps", getpid());
    assert(strcmp(name, "/proc/0/maps") == 0);
}

int main(void) {
    assert(mkdir("dir", 0700) == 0 && close(creat("dir/file", 0600)) == 0);
    assert(symlink("/dir", "link") == 0 && symlink("loop", "loop") == 0);
    lookup = (struct lookup_context){.tid = getpid(), .root = open(".", O_PATH), .dirfd = AT_FDCWD};
    test_names();
    test_symlinks();
    test_resolve_flags();
    test_a_deleted_file();
    test_names_for_rules();
}
