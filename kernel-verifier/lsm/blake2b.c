/* Keyed BLAKE2b (RFC 7693) as an asc_mac. ascd checks one table at a time, so one state will do. */

#define BLOCK_SIZE 128

struct blake2b {
    uint8_t key[ASC_KEY_SIZE]; /* ascd writes only this field. */
    uint64_t hash[8], work[16], length, filled, source, left;
    /* The BPF verifier can't see that half of this stays unused. */
    uint64_t block[2 * BLOCK_SIZE / 8];
};

static const uint64_t initial[8] = {0x6a09e667f3bcc908, 0xbb67ae8584caa73b, 0x3c6ef372fe94f82b,
                                    0xa54ff53a5f1d36f1, 0x510e527fade682d1, 0x9b05688c2b3e6c1f,
                                    0x1f83d9abfb41bd6b, 0x5be0cd19137e2179};

/*
 * Each hexadecimal digit, from the left, is an index. `schedule` indexes the block for each round,
 * and `lanes` indexes `work` for each mix.
 */
static const uint64_t schedule[12] = {0x0123456789abcdef, 0xea489fd61c02b753, 0xb8c052fdae367194,
                                      0x7931dcbe265a40f8, 0x905724afe1bc683d, 0x2c6a0b834d75fe19,
                                      0xc51fed4a0763928b, 0xdb7ec13950f4862a, 0x6fe9b308c2d714a5,
                                      0xa2847615fb9e3cd0, 0x0123456789abcdef, 0xea489fd61c02b753};
static const uint64_t lanes[8] = {0x048c, 0x159d, 0x26ae, 0x37bf, 0x05af, 0x16bc, 0x278d, 0x349e};

#define rotate __builtin_rotateright64

VERIFIED_ONCE int compress(struct blake2b *state, bool is_last) {
    if (!state)
        return 0;
    uint64_t *work = state->work;
    for (size_t i = 0; i < 8; i++)
        work[i] = state->hash[i], work[i + 8] = initial[i];
    work[12] ^= state->length;
    work[14] ^= -(uint64_t)is_last;
    for (size_t mix = 0; mix < 12 * 8; mix++) {
        uint64_t lane = lanes[mix % 8], words = schedule[mix / 8] >> (56 - mix % 8 * 8);
        uint64_t *a = &work[lane >> 12], *b = &work[lane >> 8 & 15];
        uint64_t *c = &work[lane >> 4 & 15], *d = &work[lane & 15];
        *d = rotate(*d ^ (*a += *b + state->block[words >> 4 & 15]), 32);
        *b = rotate(*b ^ (*c += *d), 24);
        *d = rotate(*d ^ (*a += *b + state->block[words & 15]), 16);
        *b = rotate(*b ^ (*c += *d), 63);
    }
    for (size_t i = 0; i < 8; i++)
        state->hash[i] ^= work[i] ^ work[i + 8];
    __builtin_memset(state->block, 0, BLOCK_SIZE);
    return state->filled = 0;
}

static long absorb(uint32_t step, struct blake2b **pointer) {
    struct blake2b *state = *pointer;
    if (!state->left)
        return ASC_DONE;
    if (state->filled == BLOCK_SIZE)
        compress(state, false);
    uint64_t at = state->filled % BLOCK_SIZE, size = state->left;
    size = size < BLOCK_SIZE - at ? size : BLOCK_SIZE - at;
    barrier_var(size);
    bpf_probe_read_kernel((char *)state->block + at, (size - 1) % BLOCK_SIZE + 1,
                          (void *)state->source);
    state->filled += size, state->length += size, state->source += size, state->left -= size;
    return ASC_NEXT;
}

static void blake2b(const void *key, const struct asc_bytes *parts, size_t count,
                    uint8_t tag[ASC_TAG_SIZE]) {
    struct blake2b *state = (struct blake2b *)key;
    __builtin_memcpy(state->hash, initial, sizeof initial);
    state->hash[0] ^= 0x01010000 | ASC_KEY_SIZE << 8 | ASC_TAG_SIZE;
    /* The key is the first block, and `compress` has left the rest of it zero. */
    __builtin_memcpy(state->block, state->key, ASC_KEY_SIZE);
    state->length = state->filled = BLOCK_SIZE;
    for (size_t i = 0; i < count; i++) {
        state->source = (uint64_t)parts[i].start, state->left = parts[i].size;
        bpf_loop(ASC_LSM_MEMORY_SIZE / BLOCK_SIZE, absorb, &state, 0);
    }
    compress(state, true);
    __builtin_memcpy(tag, state->hash, ASC_TAG_SIZE);
}
