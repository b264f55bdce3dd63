"""Strings that identify libc's internal functions, whose symbols are stripped or hidden."""

NSS_LOADER = "libnss_%s.so%s"
GCONV_LOADER = "gconv_init"
# glibc opens these by name: to unwind a cancelled thread, and for international host names.
UNWINDER = "libgcc_s.so.1"
LIBC_HELPERS = (UNWINDER, "libidn2.so.0")
# The loader's own `main`, which parses its command line, in glibc and in musl.
LOADER_MAIN = ("--library-path", "library-path")
# The body of glibc's public dlopen.
DLOPEN_BODY = "invalid mode parameter"
# The functions in glibc's loader that open, map and relocate a library.
LOADER_STEPS = (
    "invalid mode for dlopen()",
    "cannot open shared object file",
    "cannot make segment writable for relocation",
)

ALL = (NSS_LOADER, GCONV_LOADER, *LIBC_HELPERS, *LOADER_MAIN, DLOPEN_BODY, *LOADER_STEPS)
