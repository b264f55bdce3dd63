/*
 * A sample page for timing, which is encrypted with the same cipher as a hardened program's pages.
 */
#pragma once

#define SAMPLE_PAGE_SIZE 4096

void encrypt_sample_page(const unsigned char plain[SAMPLE_PAGE_SIZE]);
void decrypt_sample_page(unsigned char plain[SAMPLE_PAGE_SIZE]);
