#include "cipher.h"

#include <sodium.h>
#include <stdlib.h>

static unsigned char key[crypto_aead_chacha20poly1305_ietf_KEYBYTES];
static const unsigned char nonce[crypto_aead_chacha20poly1305_ietf_NPUBBYTES];
static unsigned char sealed[SEALED_PAGE_SIZE + crypto_aead_chacha20poly1305_ietf_ABYTES];

void seal_sample_page(const unsigned char plain[SEALED_PAGE_SIZE]) {
    if (sodium_init() < 0)
        exit(EXIT_FAILURE);
    crypto_aead_chacha20poly1305_ietf_keygen(key);
    crypto_aead_chacha20poly1305_ietf_encrypt(sealed, NULL, plain, SEALED_PAGE_SIZE, NULL, 0, NULL,
                                              nonce, key);
}

void open_sample_page(unsigned char plain[SEALED_PAGE_SIZE]) {
    if (crypto_aead_chacha20poly1305_ietf_decrypt(plain, NULL, NULL, sealed, sizeof sealed, NULL, 0,
                                                  nonce, key) < 0)
        abort();
}
