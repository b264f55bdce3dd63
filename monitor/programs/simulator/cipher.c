/* Encrypts one sample page under a throwaway key, so that its decryption can be timed. */
#include "cipher.h"

#include <sodium.h>
#include <stdlib.h>

static unsigned char key[crypto_aead_chacha20poly1305_ietf_KEYBYTES];
static const unsigned char nonce[crypto_aead_chacha20poly1305_ietf_NPUBBYTES];
static unsigned char ciphertext[SAMPLE_PAGE_SIZE + crypto_aead_chacha20poly1305_ietf_ABYTES];

void encrypt_sample_page(const unsigned char plain[SAMPLE_PAGE_SIZE]) {
    if (sodium_init() < 0)
        exit(EXIT_FAILURE);
    crypto_aead_chacha20poly1305_ietf_keygen(key);
    crypto_aead_chacha20poly1305_ietf_encrypt(ciphertext, NULL, plain, SAMPLE_PAGE_SIZE, NULL, 0,
                                              NULL, nonce, key);
}

void decrypt_sample_page(unsigned char plain[SAMPLE_PAGE_SIZE]) {
    if (crypto_aead_chacha20poly1305_ietf_decrypt(plain, NULL, NULL, ciphertext, sizeof ciphertext,
                                                  NULL, 0, nonce, key) < 0)
        abort();
}
