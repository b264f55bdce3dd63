"""Marker strings, which identify libc's internal functions when their symbols are stripped."""

NSS_LOADER = "libnss_%s.so%s"
GCONV_LOADER = "gconv_init"
# glibc opens these by name: to unwind a cancelled thread, and for international host names.
UNWINDER = "libgcc_s.so.1"
LIBC_HELPERS = (UNWINDER, "libidn2.so.0")
# These mark the loader's `main`, which parses its command line, in glibc and in musl.
LOADER_MAIN = ("--library-path", "library-path")
# This marks the body of glibc's public dlopen.
DLOPEN_BODY = "invalid mode parameter"
# These mark the functions in glibc's loader that open, map and relocate a library.
LOADER_STEPS = (
    "invalid mode for dlopen()",
    "cannot open shared object file",
    "cannot make segment writable for relocation",
)

ALL = (NSS_LOADER, GCONV_LOADER, *LIBC_HELPERS, *LOADER_MAIN, DLOPEN_BODY, *LOADER_STEPS)
