# The add-on that dh loads for dh-sequence-asc, or for `--with asc`.
use strict;
use warnings;

# Running after dh_strip keeps the debug symbols those of the original, which still match.
insert_after('dh_strip', 'dh_asc');

1;
