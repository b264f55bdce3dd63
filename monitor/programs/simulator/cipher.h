/* A page that is encrypted as hardened programs' are, for timing. */
#pragma once

#define SEALED_PAGE_SIZE 4096

void seal_sample_page(const unsigned char plain[SEALED_PAGE_SIZE]);
void open_sample_page(unsigned char plain[SEALED_PAGE_SIZE]);
