/* Checks which paths monitor/shared/paths/guess.c takes for their own names. */
#include <assert.h>

#include "shared/paths/guess.h"

static struct destination destination;

static bool is_guessed_as(const char *path, const char *name) {
    return guess_destination(&destination, path) && destination.is_guess &&
           strcmp(destination.name, name) == 0;
}

static void test_only_a_plain_absolute_path_is_guessed(void) {
    assert(is_guessed_as("/a/b", "/a/b"));
    assert(is_guessed_as("//a///.b/...", "/a/.b/..."));
    static const char *const others[] = {"", "a", "/", "/a/", "/a/.", "/./a", "/a/..", "/a/../b"};
    for (size_t i = 0; i < ASC_COUNT(others); i++)
        assert(!guess_destination(&destination, others[i]));
}

static void test_a_name_leaves_room_to_append(void) {
    static char path[PATH_MAX];
    memset(path, 'a', PATH_MAX - ROOM_TO_APPEND);
    path[0] = '/';
    assert(is_guessed_as(path, path));
    strcat(path, "a");
    assert(!guess_destination(&destination, path));
}

static void test_no_guess_goes_through_a_known_link(void) {
    guess_note_link("/a/link");
    assert(!guess_destination(&destination, "/a/link"));
    assert(!guess_destination(&destination, "/a//link/b"));
    assert(is_guessed_as("/a/links", "/a/links"));
}

int main(void) {
    test_only_a_plain_absolute_path_is_guessed();
    test_a_name_leaves_room_to_append();
    test_no_guess_goes_through_a_known_link();
}
