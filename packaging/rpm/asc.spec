# packaging/pack sets the ASC_ variables.
%global stage %{getenv:ASC_STAGE}
%global hooks %{getenv:ASC_PACKAGING}/rpm
%global watched /usr/bin /usr/sbin /usr/lib /usr/games /opt /bin /sbin /lib
# The private libraries come stripped and compiled, and are no use to other packages.
%global __os_install_post %{nil}
%global debug_package %{nil}
%global _build_id_links none
%global __provides_exclude_from ^/usr/lib/asc/
%global __requires_exclude -[0-9a-f]{8}\\.so|^libcapstone|^libkeystone
%global _binary_payload w3.zstdio

Name: asc
Version: %{getenv:ASC_VERSION}
Release: 1
Summary: Confines a program to the system calls that its own code makes
License: Unspecified
ExclusiveArch: x86_64
Requires: python(abi) = %{getenv:ASC_PYTHON}
Suggests: valgrind

%description
asc analyses a compiled program and its libraries, and gives it a sealed policy for each call site.
Hardened packages need it, and it seals their programs again whenever a library changes.

%install
cp -a "%{stage}/." %{buildroot}
install -D -m 755 -t %{buildroot}%{_rpmconfigdir} "%{hooks}/brp-asc" "%{hooks}/asc.req"
install -D -m 644 -t %{buildroot}%{_rpmconfigdir}/macros.d "%{hooks}/macros.asc"
install -D -m 644 -t %{buildroot}%{_rpmconfigdir}/fileattrs "%{hooks}/asc.attr"

# The scriptlets of hardened packages in the same transaction need the store's helper programs.
%post
if [ $1 = 1 ]; then
    /usr/lib/asc/ascd-hook enable report
else
    /usr/lib/asc/ascd-hook restart report
fi
ASC_HOME=/var/lib/asc /usr/bin/asc refresh || :

# That version shipped ascd disabled. After it, a disabled unit is the administrator's choice.
%triggerun -- asc < 0.2.0
/usr/lib/asc/ascd-hook enable

# A hardened service can't start without asc's units.
%preun
if [ $1 = 0 ]; then
    ASC_HOME=/var/lib/asc /usr/bin/asc service undo --all || :
    /usr/lib/asc/ascd-hook disable unload
fi

# This trigger runs after ldconfig's, which has a higher priority.
%transfiletriggerin -P 100 -- %{watched}
ASC_HOME=/var/lib/asc /usr/bin/asc refresh --discover - || :

# RPM 4.18 tries only the first prefix of such a trigger.
%transfiletriggerpostun -P 100 -- /usr
[ ! -x /usr/bin/asc ] || ASC_HOME=/var/lib/asc /usr/bin/asc refresh || :

%files
/usr/bin/*
/usr/sbin/*
/usr/include/*
/usr/lib/asc
/usr/lib/systemd/system/*
/usr/lib/systemd/system-preset/*
/usr/share/asc
/usr/share/bash-completion/completions/*
/usr/share/fish/vendor_completions.d/*
/usr/share/zsh/site-functions/*
%doc /usr/share/doc/asc
/usr/share/man/man*/*
%{_rpmconfigdir}/asc.req
%{_rpmconfigdir}/brp-asc
%{_rpmconfigdir}/fileattrs/asc.attr
%{_rpmconfigdir}/macros.d/macros.asc
