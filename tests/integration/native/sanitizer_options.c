/* The verifier gets no environment. The leak checker can't attach to an undumpable process. */
const char *__asan_default_options(void) {
    return "detect_leaks=0:abort_on_error=1";
}
