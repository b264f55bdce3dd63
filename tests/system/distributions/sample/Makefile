LIBDIR = /usr/lib
FLAGS = -O2 -g -w -ffile-prefix-map=$(CURDIR)=. -include prelude.h

sample: sample.c libversion.so.1
	$(CC) $(FLAGS) -o $@ $^

libversion.so.1: version.c
	$(CC) $(FLAGS) -shared -fPIC -Wl,-soname,$@ -o $@ $^

install: sample
	install -D -t $(DESTDIR)/usr/bin sample
	install -D -t $(DESTDIR)$(LIBDIR) libversion.so.1
