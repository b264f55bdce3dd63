# The add-on that dh loads for dh-sequence-asc, or for `--with asc`.
use strict;
use warnings;

# The debug symbols are then the original's, and still match.
insert_after('dh_strip', 'dh_asc');

1;
