# It may execute only wc, and whatever it does execute gets no more than wc's calls.
version: 1
children: [/usr/bin/wc]
