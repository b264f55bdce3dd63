/* Runs an SQL script and prints the seconds taken. SQLite is linked in, so asc encrypts it too. */
#include <sqlite3.h>
#include <stdio.h>
#include <time.h>

static double seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

int main(int count, char **words) {
    sqlite3 *database;
    double start = seconds();
    if (count != 2 || sqlite3_open(":memory:", &database) != SQLITE_OK)
        return 2;
    if (sqlite3_exec(database, words[1], NULL, NULL, NULL) != SQLITE_OK) {
        fprintf(stderr, "%s\n", sqlite3_errmsg(database));
        return 1;
    }
    sqlite3_close(database);
    printf("%.9f\n", seconds() - start);
}
