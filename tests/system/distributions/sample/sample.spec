%asc_harden
%global asc_options --meta %{_sourcedir}/debian/sample.asc.yaml

Name: sample
Version: @VERSION@
Release: 1
Summary: A program to harden
License: None

%description
%package -n libversion
Summary: Its library
%description -n libversion

%install
make -C %{_sourcedir} install DESTDIR=%{buildroot}

%files
/usr/bin/sample

%files -n libversion
/usr/lib/libversion.so.1
